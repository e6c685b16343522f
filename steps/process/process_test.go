package process

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow"
)

// TestMain lets the test binary stand in for a jobflow that is about to be killed,
// and for a daemon that leaves its group.
func TestMain(m *testing.M) {
	switch os.Getenv("PROCESS_TEST_ROLE") {
	case "jobflow":
		p, err := Start(context.Background(), Spec{Command: shell("sleep 60 & echo $!; wait"), Dir: "/", Env: os.Environ()})
		if err != nil {
			os.Exit(1)
		}
		_, _ = io.Copy(os.Stdout, p)
	case "daemon":
		cmd := exec.Command("sleep", "60")
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if cmd.Start() != nil {
			os.Exit(1)
		}
		fmt.Println(cmd.Process.Pid)
	default:
		m.Run()
	}
}

func shell(line string) flow.Command   { return flow.Command{Shell: line} }
func list(args ...string) flow.Command { return flow.Command{Args: args} }

func specOf(t testing.TB, command flow.Command) Spec {
	return Spec{Name: "mapper", Command: command, Dir: t.TempDir(), Env: os.Environ()}
}

func writeFile(t *testing.T, dir, name, text string, mode os.FileMode) {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode)); err != nil {
		t.Fatal(err)
	}
}

func start(ctx context.Context, t testing.TB, spec Spec) *Process {
	t.Helper()
	p, err := Start(ctx, spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.cancel(nil)
		<-p.done
		p.streams.close()
	})
	return p
}

// filter feeds input to a command and returns what it printed, and the feeder's error.
func filter(t *testing.T, spec Spec, input []byte) (string, error) {
	t.Helper()
	spec.Feed = true
	p := start(t.Context(), t, spec)
	fed := make(chan error)
	go func() {
		_, err := p.Write(input)
		p.CloseInput()
		fed <- err
	}()
	output, readErr := io.ReadAll(p)
	if _, err := p.Wait(); err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	return string(output), <-fed
}

func readPid(t *testing.T, from io.Reader) int {
	t.Helper()
	line, _ := bufio.NewReader(from).ReadString('\n')
	pid, err := strconv.Atoi(strings.TrimSpace(line))
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

func awaitDeath(t *testing.T, pid int) {
	t.Helper()
	for range 1000 {
		// Where nothing reaps orphans, a dead one stays as a zombie.
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if syscall.Kill(pid, 0) != nil || bytes.Contains(stat, []byte(") Z ")) {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Errorf("process %d is still running", pid)
}

func TestPipesCarryEveryByte(t *testing.T) {
	input := bytes.Repeat([]byte("0123456789abcde\n"), 300_000)
	for _, bulk := range []bool{false, true} {
		spec := specOf(t, shell("cat"))
		spec.Bulk = bulk
		if output, err := filter(t, spec, input); err != nil || output != string(input) {
			t.Errorf("bulk %v: %d of %d bytes, %v", bulk, len(output), len(input), err)
		}
		spec.Command = shell("head -n 1")
		if output, err := filter(t, spec, input); !errors.Is(err, ErrInputClosed) || output != string(input[:16]) {
			t.Errorf("bulk %v: head gave %q, %v", bulk, output, err)
		}
	}
}

func TestCommandsAreFoundAndRun(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "cat", "#!/bin/sh\necho local\n", 0o755)
	writeFile(t, dir, "bin/tool", "#!/bin/sh\necho \"$#:$1\"\n", 0o755)
	writeFile(t, dir, "bare.sh", "echo bare\n", 0o755)
	for _, c := range []struct {
		command flow.Command
		want    string
	}{
		{list("cat"), "local\n"},
		{shell("cat"), "in\n"},
		{list("tool", "$HOME *"), "1:$HOME *\n"},
		{shell(`tool 'a  b'"c" '' # note`), "2:a  bc\n"},
		{shell("tool $WHO"), "1:later\n"},
		{shell("tool b*.sh"), "1:bare.sh\n"},
		{shell("WHO=x printenv WHO"), "x\n"},
		{shell("printenv PWD\n"), dir + "\n"},
		{shell("tool a\ntool b"), "1:a\n1:b\n"},
		{shell("exported"), "function\n"},
		{list("bare.sh"), "bare\n"},
		{shell("./bare.sh"), "bare\n"},
		{shell("cat > >(sleep 0.1; tr a-z A-Z)"), "IN\n"},
	} {
		env := append(os.Environ(), "PATH=bin:"+os.Getenv("PATH"), "WHO=earlier", "WHO=later", "BASH_FUNC_exported%%=() { echo function; }")
		if got, _ := filter(t, Spec{Command: c.command, Dir: dir, Env: env}, []byte("in\n")); got != c.want {
			t.Errorf("%+v printed %q, want %q", c.command, got, c.want)
		}
	}
}

func TestCancellationEndsTheGroup(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{
		"TERM": "trap 'echo cleaned >&2; exit 0' TERM; sleep 60 & echo $!; wait",
		"KILL": "trap '' TERM; echo cleaned >&2; sleep 60 & echo $!; wait",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var log bytes.Buffer
			spec := specOf(t, shell(line))
			spec.Log = &log
			p := start(ctx, t, spec)
			child := readPid(t, p)
			cancel()
			if _, err := p.Wait(); !errors.Is(err, context.Canceled) || !strings.Contains(log.String(), "cleaned") {
				t.Errorf("got %v and log %q", err, &log)
			}
			awaitDeath(t, child)
		})
	}
}

func TestChildrenLeftBehindAreEnded(t *testing.T) {
	t.Parallel()
	for line, noted := range map[string]bool{"sleep 60 >/dev/null & echo $!": true, "sleep 60 >/dev/null 2>&1 & echo $!": false} {
		var log bytes.Buffer
		spec := specOf(t, shell(line))
		spec.Log = &log
		output, _ := filter(t, spec, nil)
		awaitDeath(t, readPid(t, strings.NewReader(output)))
		if strings.Contains(log.String(), "left running") != noted {
			t.Errorf("%s logged %q", line, &log)
		}
	}
}

func TestAChildThatCouldStillPrintIsAwaitedOrFailsTheTask(t *testing.T) {
	t.Parallel()
	finite := start(t.Context(), t, specOf(t, shell("{ sleep 2.5; printf %25s; } &")))
	endless := start(t.Context(), t, specOf(t, shell("nice awk 'BEGIN { for (i = 0; i < 1e10; i++); print i }' &")))
	helper := start(t.Context(), t, specOf(t, shell("sleep 60 &")))
	go func() { _, _ = io.Copy(io.Discard, helper) }()
	output, _ := io.ReadAll(finite)
	if _, err := finite.Wait(); err != nil || len(output) != 25 {
		t.Errorf("got %d bytes, %v", len(output), err)
	}
	_, _ = io.Copy(io.Discard, endless)
	if _, err := endless.Wait(); !strings.Contains(fmt.Sprint(err), "its output may be incomplete") {
		t.Errorf("got %v", err)
	}
	if _, err := helper.Wait(); err != nil {
		t.Errorf("a child that only sleeps gave %v", err)
	}
}

func TestDaemonHoldingThePipesCannotHangATask(t *testing.T) {
	t.Parallel()
	for _, bulk := range []bool{false, true} {
		t.Run(fmt.Sprint("bulk ", bulk), func(t *testing.T) {
			t.Parallel()
			spec := specOf(t, list(os.Args[0]))
			spec.Env, spec.Bulk = append(spec.Env, "PROCESS_TEST_ROLE=daemon", "GORACE=atexit_sleep_ms=0"), bulk
			output, err := filter(t, spec, make([]byte, 4<<20))
			if killErr := syscall.Kill(readPid(t, strings.NewReader(output)), syscall.SIGKILL); killErr != nil || !errors.Is(err, ErrInputClosed) {
				t.Errorf("the daemon: %v; the feeder: %v", killErr, err)
			}
		})
	}
}

func TestGroupsEndWhenJobflowIsKilled(t *testing.T) {
	jobflow := exec.Command(os.Args[0])
	jobflow.Env = append(os.Environ(), "PROCESS_TEST_ROLE=jobflow")
	output, err := jobflow.StdoutPipe()
	if err = errors.Join(err, jobflow.Start()); err != nil {
		t.Fatal(err)
	}
	grandchild := readPid(t, output)
	if err := jobflow.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = jobflow.Wait()
	awaitDeath(t, grandchild)
}

func TestProgressPutsOffTheTimeout(t *testing.T) {
	t.Parallel()
	spec := specOf(t, shell("for i in {1..15}; do echo reporter:status:alive >&2; sleep 0.1; done"))
	spec.Stdout, spec.Timeout = io.Discard, time.Second
	if _, err := Run(t.Context(), spec); err != nil {
		t.Error(err)
	}
}

func TestProgramStillOpenForWritingIsRetried(t *testing.T) {
	spec := specOf(t, list("./fresh"))
	writeFile(t, spec.Dir, "fresh", "#!/bin/sh\necho ran\n", 0o755)
	held, err := os.OpenFile(filepath.Join(spec.Dir, "fresh"), os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	time.AfterFunc(20*time.Millisecond, func() { _ = held.Close() })
	if got, _ := filter(t, spec, nil); got != "ran\n" {
		t.Errorf("printed %q", got)
	}
}

func BenchmarkRun(b *testing.B) {
	for _, line := range []string{"true", "cat"} {
		b.Run(line, func(b *testing.B) {
			spec := specOf(b, shell(line))
			spec.Stdout = io.Discard
			for b.Loop() {
				if _, err := Run(b.Context(), spec); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkPipes(b *testing.B) {
	block := bytes.Repeat([]byte("some words of a line of text, as a mapper might be given them..\n"), 4096)
	const blocks = 256
	for _, line := range []string{"cat", "awk 1"} {
		for _, bulk := range []bool{false, true} {
			b.Run(fmt.Sprint(line, " bulk ", bulk), func(b *testing.B) {
				b.SetBytes(int64(blocks * len(block)))
				spec := specOf(b, shell(line))
				spec.Feed, spec.Bulk = true, bulk
				into := make([]byte, len(block))
				for b.Loop() {
					p := start(b.Context(), b, spec)
					go func() {
						defer p.CloseInput()
						for range blocks {
							_, _ = p.Write(block)
						}
					}()
					for err := error(nil); err == nil; {
						_, err = p.Read(into)
					}
					if _, err := p.Wait(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
