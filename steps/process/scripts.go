package process

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow"
)

// CheckScripts refuses commands that are to run among the staged names, but whose
// program or script is a file beside the flow, in dir, that is not staged.
func CheckScripts(dir string, commands []flow.Command, staged []string) error {
	var problems []error
	var seen []string
	for _, command := range commands {
		for _, name := range certainFiles(dir, command) {
			top, _, _ := strings.Cut(path.Clean(name), "/")
			if slices.Contains(staged, top) || slices.Contains(seen, name) || !isBeside(dir, name) {
				continue
			}
			seen = append(seen, name)
			problems = append(problems, fmt.Errorf("%s is beside the flow, but tasks run in a folder that holds only the staged files: %s",
				name, stagingAdvice(name)))
		}
	}
	return errors.Join(problems...)
}

// certainFiles lists the files that a command is sure to want in its working folder.
func certainFiles(dir string, command flow.Command) []string {
	var names []string
	for _, c := range calls(command) {
		if !c.first {
			break
		}
		// A bare name may be a built-in reducer, or a program that only the workers have.
		program := c.words[0]
		if strings.Contains(program, "/") ||
			(path.Ext(program) != "" || isRunnable(inFolder(dir, program))) && !isShellName(program) && LookPath(program, "/", os.Environ()) == "" {
			names = append(names, program)
		}
		if script := c.script(); script != "" {
			names = append(names, script)
		}
	}
	return names
}

func isBeside(dir, name string) bool {
	return dir != "" && !filepath.IsAbs(name) && isFile(filepath.Join(dir, name))
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func stagingAdvice(name string) string {
	name = path.Clean(name)
	top, _, nested := strings.Cut(name, "/")
	switch {
	case !nested:
		return fmt.Sprintf("add `files: [%s]` (for jobflow streaming, -files %[1]s)", name)
	case top == "..":
		return fmt.Sprintf("add `files: [%s]` and call it ./%s", name, path.Base(name))
	}
	return fmt.Sprintf("add `files: [%s/]`, or stage the file alone and call it ./%s", top, path.Base(name))
}

// fault is something wrong with a command's files.
type fault struct {
	// what, if set, replaces the exit code as the account of the failure.
	what, hint string
}

// inspect looks at the files of a failed command for one of the usual mistakes.
func inspect(spec *Spec, stderr string, started bool) fault {
	for _, c := range calls(spec.Command) {
		// A later call may never have been reached, unless standard error names it.
		suspect := func(name string) bool { return c.first || strings.Contains(stderr, path.Base(name)) }
		if program := c.words[0]; suspect(program) {
			if f, found := inspectProgram(spec, program); found {
				return f
			}
		}
		if script := c.script(); started && script != "" && suspect(script) {
			if f, found := inspectScript(spec, c.words[0], script); found {
				return f
			}
		}
	}
	return fault{}
}

func inspectProgram(spec *Spec, name string) (fault, bool) {
	file, bare := inFolder(spec.Dir, name), !strings.Contains(name, "/")
	isList := len(spec.Command.Args) > 0
	if bare && (!isList || !isRunnable(file)) {
		if !isList && isShellName(name) {
			return fault{}, false
		}
		if onPath := LookPath(name, spec.Dir, spec.Env); onPath != "" {
			return inspectHead(spec, name, readHead(onPath))
		}
	}
	switch {
	case !isFile(file):
		return unstaged(spec, name)
	case bare && !isList:
		return fault{hint: fmt.Sprintf("the shell does not look in the working folder: write ./%s", name)}, true
	case !isRunnable(file):
		return fault{name + " is not executable", fmt.Sprintf("run `chmod +x %s`, or put its interpreter before it", name)}, true
	}
	return inspectHead(spec, name, readHead(file))
}

func inspectScript(spec *Spec, interpreter, name string) (fault, bool) {
	file := inFolder(spec.Dir, name)
	if !isFile(file) {
		return unstaged(spec, name)
	}
	// Most other interpreters accept both.
	if strings.HasSuffix(interpreter, "sh") || strings.HasSuffix(interpreter, "awk") {
		return inspectEncoding(name, readHead(file))
	}
	return fault{}, false
}

func unstaged(spec *Spec, name string) (fault, bool) {
	if !isBeside(spec.FlowDir, name) || isFile(inFolder(spec.Dir, name)) {
		return fault{}, false
	}
	return fault{hint: fmt.Sprintf("%s is beside the flow but is not staged: %s", name, stagingAdvice(name))}, true
}

func inspectHead(spec *Spec, name string, head []byte) (fault, bool) {
	if !isText(head) {
		return fault{}, false
	}
	if f, found := inspectEncoding(name, head); found {
		return f, true
	}
	line, _, _ := strings.Cut(string(head), "\n")
	line, hasShebang := strings.CutPrefix(line, "#!")
	words := strings.Fields(line)
	if !hasShebang || len(words) == 0 {
		return fault{hint: name + " has no #! line, so it ran as a shell script: start it with one, such as #!/usr/bin/env python3"}, true
	}
	interpreter := words[0]
	if path.Base(interpreter) == "env" && len(words) > 1 && !strings.HasPrefix(words[1], "-") {
		interpreter = words[1]
	}
	if isRunnable(LookPath(interpreter, spec.Dir, spec.Env)) {
		return fault{}, false
	}
	return fault{
		fmt.Sprintf("the interpreter %s, which %s names, is missing", interpreter, name),
		"correct the script's #! line, or install the interpreter in a bootstrap action",
	}, true
}

func inspectEncoding(name string, head []byte) (fault, bool) {
	line, _, _ := bytes.Cut(head, []byte("\n"))
	switch {
	case bytes.HasPrefix(line, []byte("\ufeff")):
		return fault{hint: name + " starts with a byte-order mark (BOM): save it as UTF-8 without one"}, true
	case bytes.HasSuffix(line, []byte("\r")):
		return fault{hint: name + " has Windows line endings (CRLF): save it with LF, or run dos2unix on it"}, true
	}
	return fault{}, false
}

// readHead returns the start of a file, or nothing if it cannot be read.
func readHead(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 512))
	return head
}

func isText(head []byte) bool { return len(head) > 0 && bytes.IndexByte(head, 0) < 0 }
