package process

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// busyLimit bounds the retries of a program that is still open for writing.
const busyLimit = time.Second

// shellNames are bash's builtins and keywords, some of which are also programs that behave differently.
const shellNames = " . : [ alias bg bind break builtin caller case cd command compgen complete compopt continue coproc" +
	" declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for function getopts" +
	" hash help history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return" +
	" select set shift shopt source suspend test then time times trap true type typeset ulimit umask unalias unset" +
	" until wait while "

func isShellName(word string) bool { return strings.Contains(shellNames, " "+word+" ") }

// findBash looks on jobflow's own PATH: a step's need not hold the shell.
var findBash = sync.OnceValue(func() string { return LookPath("bash", "/", os.Environ()) })

func startCommand(spec *Spec, pipes *streams) (*exec.Cmd, error) {
	if args := spec.Command.Args; len(args) > 0 {
		return startList(spec, pipes, args)
	}
	if words := plainWords(spec.Command.Shell); len(words) > 0 && !needsBash(spec.Env, words[0]) {
		// Whatever keeps this from starting, bash deals with in its own way below.
		if cmd, err := startProgram(spec, pipes, spec.lookPath(words[0]), words); err == nil {
			return cmd, nil
		}
	}
	cmd, err := startProgram(spec, pipes, findBash(), []string{"bash", "-eo", "pipefail", "-c", spec.Command.Shell})
	if err != nil {
		return nil, notStarted(spec, "bash", err)
	}
	return cmd, nil
}

func startList(spec *Spec, pipes *streams, args []string) (*exec.Cmd, error) {
	program := inFolder(spec.Dir, args[0])
	if !isRunnable(program) {
		program = spec.lookPath(args[0])
	}
	cmd, err := startProgram(spec, pipes, program, args)
	if errors.Is(err, syscall.ENOEXEC) && isText(readHead(program)) {
		// As under Hadoop, a script with no #! line is a shell script.
		cmd, err = startProgram(spec, pipes, "/bin/sh", append([]string{"sh", program}, args[1:]...))
	}
	if err != nil {
		return nil, notStarted(spec, args[0], err)
	}
	return cmd, nil
}

func startProgram(spec *Spec, pipes *streams, program string, args []string) (*exec.Cmd, error) {
	if program == "" {
		return nil, exec.ErrNotFound
	}
	env := append(slices.Clip(spec.Env), "PWD="+spec.Dir)
	for pause := time.Millisecond; ; pause *= 2 {
		// A session is a group with no terminal: a password prompt fails, where it would hang.
		cmd := &exec.Cmd{Path: program, Args: args, Dir: spec.Dir, Env: env, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
		pipes.attach(cmd)
		// A program just written stays busy while another task's fork holds its descriptor.
		if err := cmd.Start(); !errors.Is(err, syscall.ETXTBSY) || pause > busyLimit {
			return cmd, err
		}
		time.Sleep(pause)
	}
}

func needsBash(env []string, program string) bool {
	return isShellName(program) || strings.Contains(program, "=") ||
		Getenv(env, "BASH_ENV") != "" || Getenv(env, "BASH_FUNC_"+program+"%%") != ""
}

func (s *Spec) lookPath(name string) string {
	if s.Found == nil {
		return LookPath(name, s.Dir, s.Env)
	}
	if s.Found[name] == "" {
		s.Found[name] = LookPath(name, s.Dir, s.Env)
	}
	return s.Found[name]
}

// LookPath finds a program as a shell would that runs in dir with env. It returns
// "" if there is none. A name with a slash is returned whether it exists or not.
func LookPath(name, dir string, env []string) string {
	if strings.Contains(name, "/") {
		return inFolder(dir, name)
	}
	for _, folder := range filepath.SplitList(Getenv(env, "PATH")) {
		if program := inFolder(dir, filepath.Join(folder, name)); isRunnable(program) {
			return program
		}
	}
	return ""
}

func inFolder(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func isRunnable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// Getenv returns the value that a program started with env sees.
func Getenv(env []string, name string) string {
	prefix := name + "="
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, prefix); ok {
			return value
		}
	}
	return ""
}
