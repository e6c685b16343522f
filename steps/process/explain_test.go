package process

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

func TestFailuresExplainThemselves(t *testing.T) {
	dir, flowDir := t.TempDir(), t.TempDir()
	writeFile(t, dir, "plain.sh", "#!/bin/sh\n", 0o644)
	writeFile(t, dir, "good.sh", "#!/bin/sh\n", 0o755)
	writeFile(t, dir, "crlf.sh", "#!/bin/sh\r\nexit 3\r\n", 0o755)
	writeFile(t, dir, "bom.py", "\ufeff#!/usr/bin/env python3\nprint(1)\n", 0o755)
	writeFile(t, dir, "bare.py", "print(1)\n", 0o755)
	writeFile(t, dir, "lost.py", "#!/no/such/python\n", 0o755)
	writeFile(t, dir, "env.py", "#!/usr/bin/env python9\n", 0o755)
	writeFile(t, dir, "foreign", "\x7fELF\x00\x00\x00\x00", 0o755)
	for _, name := range []string{"map.awk", "stop.txt", "helper.py", "bin/tool"} {
		writeFile(t, flowDir, name, "", 0o755)
	}
	noModule := func(name string) flow.Command {
		return shell(`echo "ModuleNotFoundError: No module named '` + name + `'" >&2; exit 1`)
	}
	for _, c := range []struct {
		command       flow.Command
		message, hint string
	}{
		{shell("exit 3"), "mapper exited with code 3", ""},
		{shell("false | cat\necho unreached"), "exited with code 1", ""},
		{shell("kill -SEGV $$"), "was ended by SIGSEGV", ""},
		{shell("sh -c 'kill -ABRT $$' | cat"), "code 134, which stands for SIGABRT", ""},
		{shell("kill -KILL $$"), "out of memory", "--slots"},
		{shell("echo MemoryError >&2; exit 1"), "ran out of memory", "--slots"},
		{shell("cat | grep x"), "code 1", "ok_exit: [0, 1]"},
		{list("grep", "x"), "code 1", "ok_exit: [0, 1]"},
		{shell("yes | head -n 1"), "SIGPIPE", "ok_exit: [0, 141]"},
		{shell("sotr -u"), `the command "sotr" was not found`, "PATH"},
		{list("sotr"), `the command "sotr" was not found`, "PATH"},
		{list("sort -u"), "was not found", "items of their own"},
		{shell("./lost.py"), "the interpreter /no/such/python, which ./lost.py names, is missing", "#!"},
		{list("lost.py"), "the interpreter /no/such/python", "#!"},
		{list("env.py"), "the interpreter python9", "#!"},
		{shell("./plain.sh"), "./plain.sh is not executable", "chmod +x"},
		{list("plain.sh"), "plain.sh is not executable", "chmod +x"},
		{shell("good.sh"), "was not found", "write ./good.sh"},
		{shell("./crlf.sh"), "code 12", "CRLF"},
		{list("./crlf.sh"), "could not start", "CRLF"},
		{shell("bash crlf.sh"), "exited", "CRLF"},
		{shell("./bom.py"), "exited", "BOM"},
		{list("bare.py"), "exited", "no #! line"},
		{list("foreign"), "not a program for this kind of machine", "build it"},
		{shell("awk -f map.awk"), "exited", "add `files: [map.awk]`"},
		{list("bin/tool"), "was not found", "add `files: [bin/]`"},
		{shell("cat stop.txt"), "code 1", "add `files: [stop.txt]`"},
		{noModule("helper"), "code 1", "add `files: [helper.py]`"},
		{noModule("numpy.linalg"), "code 1", "no module numpy here"},
		{list("cat", strings.Repeat("x", 3<<20)), "too long", "in a file"},
	} {
		spec := specOf(t, c.command)
		spec.Dir, spec.FlowDir, spec.Stdout = dir, flowDir, io.Discard
		_, err := Run(t.Context(), spec)
		failure, ok := errors.AsType[*task.Failure](err)
		if !ok || failure.Class != task.Program || !strings.Contains(failure.Message, c.message) ||
			!strings.Contains(failure.Hint, c.hint) || c.hint == "" && failure.Hint != "" {
			t.Errorf("%.60s: got %#v, want %q and %q", c.command, err, c.message, c.hint)
		}
	}
}

func TestSilenceTimesOut(t *testing.T) {
	spec := specOf(t, shell("sleep 60"))
	spec.Stdout, spec.Timeout, spec.AnyExit = io.Discard, 50*time.Millisecond, true
	if _, err := Run(t.Context(), spec); err == nil || err.Error() != "mapper timed out: it read and wrote nothing for 50ms" {
		t.Errorf("got %v", err)
	}
}

func TestExitCodesThatCountAsSuccess(t *testing.T) {
	for _, c := range []struct {
		line    string
		okExit  []int
		anyExit bool
		want    bool
	}{
		{"exit 1", []int{0, 1}, false, true},
		{"exit 2", []int{0, 1}, false, false},
		{"exit 0", []int{1}, false, false},
		{"yes | head -n 1", []int{0, 141}, false, true},
		{"exit 9", nil, true, true},
		{"kill -KILL $$", nil, true, false},
	} {
		spec := specOf(t, shell(c.line))
		spec.Stdout, spec.OKExit, spec.AnyExit = io.Discard, c.okExit, c.anyExit
		if _, err := Run(t.Context(), spec); (err == nil) != c.want {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestCheckScripts(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"map.py", "staged.py", "map.awk", "lib/x.py", "bin/y.py", "count", "sort"} {
		writeFile(t, dir, name, "", 0o644)
	}
	for _, c := range []struct {
		command flow.Command
		want    string
	}{
		{shell("python3 map.py"), "files: [map.py]"},
		{shell("LC_ALL=C /usr/bin/python3.12 -u ./map.py $X"), "files: [map.py]"},
		{shell("sort | awk -F, -f 'map.awk'"), "files: [map.awk]"},
		{shell("./map.py"), "files: [map.py]"},
		{list("map.py"), "files: [map.py]"},
		{list("python3", "bin/y.py"), "files: [bin/]"},
		{shell("python3 staged.py map.py"), ""},
		{shell("python3 lib/x.py"), ""},
		{shell("python3 absent.py"), ""},
		{shell("python3 -m map.py"), ""},
		{shell("python3 " + dir + "/map.py"), ""},
		{shell("cd lib && python3 map.py"), ""},
		{shell("cp lib/x.py map.py\npython3 map.py"), ""},
		{shell("cat || python3 map.py"), ""},
		{shell(`echo "a \" | python3 map.py"`), ""},
		{shell("cat <<END\npython3 map.py\nEND"), ""},
		{shell("cat # | python3 map.py"), ""},
		{shell("count"), ""},
		{shell("sort"), ""},
		{flow.Command{}, ""},
	} {
		err := CheckScripts(dir, []flow.Command{c.command}, []string{"staged.py", "lib"})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.command, err, c.want)
		}
	}
}

// FuzzWords holds that a line which skips bash has nothing outside quotes that bash would act on.
func FuzzWords(f *testing.F) {
	for _, line := range []string{"cat", `a 'b c' "d" | e`, "x=1 y; z \\", "a #b\nc", "~/x $(y)"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		for _, c := range calls(shell(line)) {
			_ = c.script()
		}
		if !strings.ContainsAny(line, `'"#`) && plainWords(line) != nil && strings.ContainsAny(line, "$`*?[{~|&;<>()\\!") {
			t.Errorf("%q would skip bash", line)
		}
	})
}
