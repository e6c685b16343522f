package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/jobflow/jobflow/flow/task"
)

const (
	// A shell reports a child's death as signalBase plus the signal's number.
	signalBase     = 128
	exitBrokenPipe = signalBase + int(unix.SIGPIPE)
	exitKilled     = signalBase + int(unix.SIGKILL)
	exitNotFound   = 127

	installHint = "check its spelling and PATH, install it in a bootstrap action, or ship it in `files`"
	memoryHint  = "make it hold less in memory, or run fewer tasks at once with --slots"
)

// judge returns nil for an exit that spec accepts, and otherwise explains it.
func judge(spec *Spec, status syscall.WaitStatus, stderr string) error {
	code := status.ExitStatus()
	if status.Signaled() {
		code = signalBase + int(status.Signal())
	}
	if slices.Contains(spec.OKExit, code) || code == 0 && len(spec.OKExit) == 0 ||
		spec.AnyExit && (status.Exited() || code == exitBrokenPipe) {
		return nil
	}
	what, hint := account(spec, code, status.Signaled(), stderr)
	return &task.Failure{Class: task.Program, Message: spec.Name + " " + what, Hint: hint, Stderr: stderr}
}

func account(spec *Spec, code int, signaled bool, stderr string) (what, hint string) {
	what = fmt.Sprintf("exited with code %d", code)
	if code > signalBase && unix.SignalName(unix.Signal(code-signalBase)) != "" {
		signal := unix.Signal(code - signalBase)
		what += fmt.Sprintf(", which stands for %s (%s)", unix.SignalName(signal), signal)
		if signaled {
			what = fmt.Sprintf("was ended by %s (%s)", unix.SignalName(signal), signal)
		}
	}
	switch {
	case code == exitKilled:
		return "was killed (SIGKILL), most likely by the system for running out of memory", memoryHint
	case saysOutOfMemory(stderr):
		return "ran out of memory and " + what, memoryHint
	case code == exitBrokenPipe:
		return what, "a program stopped reading early, as head does in `sort | head`: if that is meant, set `ok_exit: [0, 141]`"
	case signaled:
		return what, ""
	}
	found := inspect(spec, stderr, true)
	if found.what != "" {
		return fmt.Sprintf("could not start (exit code %d): %s", code, found.what), found.hint
	}
	if name := missingCommand(stderr); code == exitNotFound && name != "" {
		return fmt.Sprintf("%s: the command %q was not found", what, name), cmp.Or(found.hint, installHint)
	}
	return what, cmp.Or(found.hint, missingModuleHint(spec, stderr), missingFileHint(spec, stderr), grepHint(spec, code))
}

func stalled(spec *Spec, stderr string) error {
	return &task.Failure{
		Class:   task.Program,
		Message: fmt.Sprintf("%s timed out: it read and wrote nothing for %s", spec.Name, spec.Timeout),
		Hint:    "print a reporter:status: line to standard error now and then, or raise mapreduce.task.timeout (milliseconds; 0 disables it)",
		Stderr:  stderr,
	}
}

func cutShort(spec *Spec, stderr string) error {
	return &task.Failure{
		Class:   task.Program,
		Message: spec.Name + " exited while a process that it started could still print, so its output may be incomplete",
		Hint:    "end the command with `wait`, or redirect the background process's output",
		Stderr:  stderr,
	}
}

func notStarted(spec *Spec, program string, err error) error {
	if _, dirErr := os.Stat(spec.Dir); dirErr != nil {
		return fmt.Errorf("%s could not start in its working folder: %w", spec.Name, dirErr)
	}
	found := inspect(spec, "", false)
	what, hint := fmt.Sprint(err), ""
	switch {
	case errors.Is(err, syscall.E2BIG):
		what, found = "its arguments and environment are too long", fault{hint: "pass large values in a file"}
	case errors.Is(err, syscall.ENOEXEC):
		what, hint = program+" is not a program for this kind of machine", "build it for the system and processor that run the tasks"
	case errors.Is(err, fs.ErrNotExist) && isFile(inFolder(spec.Dir, program)):
		what = fmt.Sprintf("the interpreter that %s names is missing", program)
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		what, hint = fmt.Sprintf("the command %q was not found", program), installHint
		if strings.Contains(program, " ") {
			hint = "in a list, the program and each argument are items of their own"
		}
	}
	return &task.Failure{
		Class:   task.Program,
		Message: fmt.Sprintf("%s could not start: %s", spec.Name, cmp.Or(found.what, what)),
		Hint:    cmp.Or(found.hint, hint),
	}
}

func saysOutOfMemory(stderr string) bool {
	stderr = strings.ToLower(stderr)
	return slices.ContainsFunc([]string{"memoryerror", "out of memory", "cannot allocate", "bad_alloc", "memory exhausted"},
		func(sign string) bool { return strings.Contains(stderr, sign) })
}

// missingCommand returns the name in a shell's last complaint, "bash: line 1: NAME: command not found".
func missingCommand(stderr string) string {
	line := stderr[strings.LastIndexByte(stderr, '\n')+1:]
	for _, complaint := range []string{": command not found", ": not found", ": No such file or directory"} {
		if before, ok := strings.CutSuffix(line, complaint); ok {
			parts := strings.Split(before, ": ")
			return parts[len(parts)-1]
		}
	}
	return ""
}

func missingModuleHint(spec *Spec, stderr string) string {
	_, after, _ := strings.Cut(stderr, "No module named ")
	names := strings.FieldsFunc(after, func(r rune) bool { return strings.ContainsRune("'. \n", r) })
	if len(names) == 0 {
		return ""
	}
	module := names[0]
	if f, found := unstaged(spec, module+".py"); found {
		return f.hint
	}
	if _, found := unstaged(spec, module+"/__init__.py"); found {
		return fmt.Sprintf("%s is beside the flow but is not staged: add `files: [%[1]s/]`", module)
	}
	return fmt.Sprintf("Python has no module %s here: install it in a bootstrap action, or ship it in `files` or `archives`", module)
}

// missingFileHint looks for a file that the program itself failed to open.
func missingFileHint(spec *Spec, stderr string) string {
	for line := range strings.Lines(stderr) {
		if !strings.Contains(strings.ToLower(line), "no such file") {
			continue
		}
		for name := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" '\"`:,()‘’\n", r) }) {
			if f, found := unstaged(spec, name); found {
				return f.hint
			}
		}
	}
	return ""
}

func grepHint(spec *Spec, code int) string {
	isGrep := func(c call) bool { return strings.HasSuffix(c.words[0], "grep") || path.Base(c.words[0]) == "rg" }
	if code == 1 && slices.ContainsFunc(calls(spec.Command), isGrep) {
		return "grep exits with 1 when nothing matches: if that is fine, set `ok_exit: [0, 1]`"
	}
	return ""
}
