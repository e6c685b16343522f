// Package process runs a user's command in a process group of its own, and
// explains how it ended.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/jobflow/jobflow/flow"
)

// grace is how long processes have to end by themselves: between TERM and KILL,
// and after the command that started them has exited.
const grace = 2 * time.Second

// printingGraces is how many graces a straggler gets while it could print records.
const printingGraces = 3

var errStalled = errors.New("no progress")

// Spec says what to run and how to judge it.
type Spec struct {
	// Name is what messages call the command, such as "mapper".
	Name    string
	Command flow.Command
	// Dir is the working folder, and Env the whole environment; later entries win.
	Dir string
	Env []string
	// FlowDir is the flow's folder, where a file that was not staged may be found.
	FlowDir string
	// Found, if set, remembers where programs are for the next command with the same Dir and PATH.
	Found map[string]string

	// Feed connects standard input to Process.Write. Otherwise it is empty.
	Feed bool
	// Stdout takes standard output. If it is nil, the caller drains Process.Read.
	Stdout io.Writer
	// Bulk tunes the pipes for megabytes of data, at some cost in latency.
	Bulk bool

	// Origin, if set, returns a local file and the offset at which it holds the data of a
	// Write, or nil. The command is then lent the file's pages, which spares a copy.
	Origin func(data []byte) (file syscall.Conn, offset int64)

	// Log takes standard error, in whole lines, less the reporter lines. It may be nil.
	Log io.Writer
	// LogStdout joins standard output to standard error, as 2>&1 does.
	LogStdout bool
	// Chatter, if set, matches log lines that would only hide the cause of a failure.
	Chatter *regexp.Regexp
	// Status takes the text of each status line. It may be nil.
	Status func(text string)
	// ReporterPrefix starts counter and status lines; empty means "reporter:".
	ReporterPrefix string

	// Timeout ends a command that for this long has read nothing and written
	// nothing, on either stream. Zero disables it.
	Timeout time.Duration
	// OKExit lists the exit codes that count as success; empty means 0.
	OKExit []int
	// AnyExit makes every exit code a success. Being killed is still a failure.
	AnyExit bool
}

// Process is a started command. One goroutine may feed it while another drains it.
// Every Process needs a call of Wait.
type Process struct {
	spec    Spec
	cmd     *exec.Cmd
	streams streams
	stderr  *report
	cancel  context.CancelCauseFunc
	started time.Time
	// progress is the time of the last progress, as a duration since started.
	progress atomic.Int64
	done     chan struct{}
	err      error
}

// Run runs a command that needs neither feeding nor draining, and waits for it.
func Run(ctx context.Context, spec Spec) (flow.Counters, error) {
	p, err := Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	return p.Wait()
}

// Start starts a command. Cancelling ctx sends its group TERM, and later KILL.
// A command that cannot be started is a *task.Failure.
func Start(ctx context.Context, spec Spec) (*Process, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	p := &Process{spec: spec, started: time.Now(), done: make(chan struct{})}
	release, err := p.launch()
	if err != nil {
		p.streams.close()
		return nil, err
	}
	ctx, p.cancel = context.WithCancelCause(ctx)
	p.stderr = newReport(&p.spec, p.cancel)
	go p.supervise(ctx, release)
	return p, nil
}

func (p *Process) launch() (release func(), err error) {
	place, err := orphans.reserve()
	if err != nil {
		return nil, fmt.Errorf("start the watcher of child processes: %w", err)
	}
	defer p.streams.closeChildEnds()
	if err = p.streams.open(&p.spec, p.Touch); err == nil {
		p.cmd, err = startCommand(&p.spec, &p.streams)
	}
	if err != nil {
		place.release()
		return nil, err
	}
	place.watch(p.cmd.Process.Pid)
	return place.release, nil
}

// Write feeds standard input, blocking until all of data is taken. It returns
// ErrInputClosed once the command reads no more; Wait tells whether that is a failure.
func (p *Process) Write(data []byte) (int, error) {
	if p.spec.Origin != nil {
		if file, offset := p.spec.Origin(data); file != nil {
			return p.streams.stdin.writeFrom(file, offset, data)
		}
	}
	return p.streams.stdin.write(data, unix.Write)
}

// Offer feeds standard input as much of data as it takes without waiting, and returns how much.
func (p *Process) Offer(data []byte) int { return p.streams.stdin.offer(data) }

// CloseInput ends standard input.
func (p *Process) CloseInput() { p.streams.stdin.close() }

// Read drains standard output. It returns io.EOF however the command ends, so the
// output is whole only if Wait then succeeds.
func (p *Process) Read(into []byte) (int, error) { return p.streams.stdout.Read(into) }

// Touch notes progress that the command is waiting on, such as a slow download.
// Read, Write and standard error note their own.
func (p *Process) Touch() { p.progress.Store(int64(time.Since(p.started))) }

// Wait returns when the command's whole group has ended; call it after Read has
// returned io.EOF. The error is a *task.Failure, or the cause of a cancellation.
func (p *Process) Wait() (flow.Counters, error) {
	<-p.done
	p.streams.close()
	return p.stderr.counters(), p.err
}

func (p *Process) supervise(ctx context.Context, release func()) {
	defer close(p.done)
	defer p.cancel(nil)
	drained := p.streams.drain(p.stderr, p.spec.Stdout)
	disarm := context.AfterFunc(ctx, p.terminate)
	if p.spec.Timeout > 0 {
		// Most commands end long before then, and so need no goroutine.
		defer time.AfterFunc(p.spec.Timeout, p.watchProgress).Stop()
	}

	waitErr := p.cmd.Wait()
	ended, printing := p.endStragglers(ctx)
	disarm()
	release()
	p.streams.abandon()
	drained()
	p.stderr.flush()
	if ended {
		p.stderr.note("ended the processes that the %s left running; to let them finish, end it with `wait`", p.spec.Name)
	}

	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errStalled):
		p.err = stalled(&p.spec, p.stderr.lastLines())
	case cause != nil:
		p.err = cause
	case printing:
		p.err = cutShort(&p.spec, p.stderr.lastLines())
	case p.cmd.ProcessState == nil:
		p.err = fmt.Errorf("wait for the %s: %w", p.spec.Name, waitErr)
	default:
		p.err = judge(&p.spec, p.cmd.ProcessState.Sys().(syscall.WaitStatus), p.stderr.lastLines())
	}
}

// endStragglers ends what an exited command left in its group. Those that hold its
// output, such as the reader of a process substitution, first get time to finish. It
// reports whether it cut any of them short, and whether they could still have printed records.
func (p *Process) endStragglers(ctx context.Context) (ended, printing bool) {
	defer p.signal(unix.SIGKILL)
	for range printingGraces {
		if p.streams.awaitEnd(ctx, grace) || !p.signal(0) {
			return false, false
		}
		if printing = p.spec.Stdout == nil && !p.spec.LogStdout && p.streams.stdout.hasWriter(); !printing {
			break
		}
	}
	printing = printing && (!p.streams.stdout.quietFor(2*grace) || !p.groupSleeps())
	p.signal(unix.SIGTERM)
	p.streams.awaitEnd(ctx, grace)
	return true, printing
}

// groupSleeps tells a helper that was left behind, such as a server, from a process that
// is silent because it is at work, such as sort. In doubt it says no.
func (p *Process) groupSleeps() bool {
	table, err := exec.Command("ps", "-A", "-o", "pgid=,stat=").Output()
	working := regexp.MustCompile(fmt.Sprintf(`(?m)^ *%d +[RDU]`, p.cmd.Process.Pid))
	return err == nil && !working.Match(table)
}

func (p *Process) terminate() {
	p.signal(unix.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(grace):
		p.signal(unix.SIGKILL)
	}
}

// signal signals the group, and reports whether it has any member.
func (p *Process) signal(signal unix.Signal) bool {
	return unix.Kill(-p.cmd.Process.Pid, signal) == nil
}

func (p *Process) watchProgress() {
	for {
		idle := time.Since(p.started) - time.Duration(p.progress.Load())
		if idle >= p.spec.Timeout {
			p.cancel(errStalled)
			return
		}
		select {
		case <-p.done:
			return
		case <-time.After(p.spec.Timeout - idle):
		}
	}
}
