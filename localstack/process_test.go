package localstack

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jobflow/jobflow/flow/history"
)

// process is a jobflow that a test has started. It is killed when the test ends.
type process struct {
	site    *site
	command *exec.Cmd
	// dir holds what it prints, and its own JOBFLOW_CACHE.
	dir  string
	done chan struct{}
}

// start starts jobflow in the site's folder, as if on a machine of its own.
func (s *site) start(args ...string) *process {
	s.Helper()
	p := &process{site: s, command: exec.Command(binary), dir: s.TempDir(), done: make(chan struct{})}
	for _, arg := range args {
		p.command.Args = append(p.command.Args, s.expand(arg))
	}
	create := func(name string) *os.File {
		file, err := os.Create(filepath.Join(p.dir, name))
		s.check(err)
		return file
	}
	stdout, stderr := create("stdout"), create("stderr")
	defer stdout.Close()
	defer stderr.Close()
	p.command.Dir, p.command.Stdout, p.command.Stderr = s.dir, stdout, stderr
	path := filepath.Dir(binary) + string(filepath.ListSeparator) + os.Getenv("PATH")
	p.command.Env = slices.Concat(os.Environ(), []string{"JOBFLOW_CACHE=" + filepath.Join(p.dir, "cache"), "PATH=" + path}, s.env)
	s.check(p.command.Start())
	go func() {
		defer close(p.done)
		_ = p.command.Wait() // wait gives the status.
	}()
	s.Cleanup(func() {
		p.kill()
		if s.Failed() {
			s.Logf("jobflow %s (process %d):\n%.3000s", strings.Join(args, " "), p.command.Process.Pid, p.stderr())
		}
		// The cache's folders are read-only.
		_ = exec.Command("chmod", "-R", "u+w", p.dir).Run()
	})
	return p
}

// exits runs jobflow to its end and checks its exit status.
func (s *site) exits(status int, args ...string) *process {
	s.Helper()
	return s.start(args...).exits(status)
}

// run runs a flow that must succeed, and returns what it reported.
func (s *site) run(args ...string) *history.Run {
	s.Helper()
	return s.exits(0, append([]string{"run", "--json"}, args...)...).run()
}

// workers starts that many workers, and returns once all are waiting for tasks.
func (s *site) workers(count int, args ...string) []*process {
	s.Helper()
	workers := make([]*process, count)
	for i := range workers {
		workers[i] = s.start(append([]string{"worker"}, args...)...)
	}
	for _, worker := range workers {
		worker.says("waiting for tasks")
	}
	return workers
}

// worker starts one worker.
func (s *site) worker(args ...string) *process {
	s.Helper()
	return s.workers(1, args...)[0]
}

func (p *process) printed(name string) string {
	data, _ := os.ReadFile(filepath.Join(p.dir, name))
	return string(data)
}

func (p *process) stdout() string { return p.printed("stdout") }
func (p *process) stderr() string { return p.printed("stderr") }

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// says waits until the process has printed some text on standard error.
func (p *process) says(text string) {
	p.site.Helper()
	p.site.await("jobflow says "+text, func() bool { return p.ended() || strings.Contains(p.stderr(), text) })
	if !strings.Contains(p.stderr(), text) {
		p.site.Fatalf("%v ended without saying %q", p.command.Args, text)
	}
}

// exits waits for the process to end, and checks its exit status.
func (p *process) exits(status int) *process {
	p.site.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.site.Fatalf("%v has not ended", p.command.Args)
	}
	if got := p.command.ProcessState.ExitCode(); got != status {
		p.site.Fatalf("%v: exit status %d, want %d", p.command.Args, got, status)
	}
	return p
}

// signal does nothing to a process that has ended.
func (p *process) signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

func (p *process) freeze() { p.signal(syscall.SIGSTOP) }
func (p *process) thaw()   { p.signal(syscall.SIGCONT) }

// stop ends a worker or server as its operator would.
func (p *process) stop() {
	p.site.Helper()
	p.signal(syscall.SIGTERM)
	p.exits(0)
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.done
}

// decode reads the JSON that a process has printed.
func decode[T any](p *process) (value T) {
	p.site.Helper()
	if err := json.Unmarshal([]byte(p.stdout()), &value); err != nil {
		p.site.Fatalf("%v: %v in %.500q", p.command.Args, err, p.stdout())
	}
	return value
}

// run returns the run that the process printed under --json.
func (p *process) run() *history.Run {
	p.site.Helper()
	return decode[*history.Run](p)
}
