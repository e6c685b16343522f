package mapreduce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/process"
	"github.com/jobflow/jobflow/steps/record"
)

// smallInput is the most input for which a command's pipes are not tuned for throughput.
const smallInput = 128 << 10

func (e *execution) program(name string, command flow.Command, env []string) process.Spec {
	return process.Spec{
		Name: name, Command: command, Dir: e.Dir, Env: env, FlowDir: e.Job.Dir, Feed: true, Found: e.found,
		Log: e.Stderr, Status: e.Status, ReporterPrefix: e.settings.ReporterPrefix,
		Timeout: e.settings.Timeout, OKExit: e.Job.Step.OKExit, AnyExit: !e.settings.NonZeroExitIsFailure,
	}
}

// filter passes lines through a program, or straight on if it has no command.
func (e *execution) filter(ctx context.Context, spec process.Spec, from source, to sink) error {
	if spec.Command.IsZero() {
		return from(cancellable(ctx, to))
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p := &passage{ctx: ctx, stop: stop, spec: spec, to: to, held: e.held[:0]}
	if err := from(cancellable(ctx, p.take)); err != nil {
		stop(err)
	}
	p.finish()
	if e.held = p.held; ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return e.addCounters(p.counters)
}

// passage is one run of a program. It starts the program only once it knows whether the input is
// small. One goroutine then does for both ends, which saves a short command a seventh of its time.
type passage struct {
	ctx  context.Context
	stop context.CancelCauseFunc
	spec process.Spec
	to   sink
	// held is the input that came before the program started.
	held  []byte
	child *process.Process
	// collecting holds the goroutine that takes the output, if there is one.
	collecting sync.WaitGroup
	// closed says that the program reads no more.
	closed   bool
	counters flow.Counters
}

// take is the sink for the program's input.
func (p *passage) take(lines []byte) (err error) {
	if p.child != nil {
		return p.write(lines)
	}
	if len(p.held)+len(lines) <= smallInput {
		p.held = append(p.held, lines...)
		return nil
	}
	p.spec.Bulk = true
	if p.child, err = process.Start(p.ctx, p.spec); err != nil {
		return err
	}
	p.collecting.Go(p.collect)
	return cmp.Or(p.write(p.held), p.write(lines))
}

// write drops what the program no longer reads. The source still runs to its end,
// so that counters and checks of the input do not depend on timing.
func (p *passage) write(lines []byte) (err error) {
	if !p.closed {
		_, err = p.child.Write(lines)
		p.closed = errors.Is(err, process.ErrInputClosed)
	}
	if p.closed {
		return nil
	}
	return err
}

// finish ends the input, and waits for the program. Any failure is left as the context's cause.
func (p *passage) finish() {
	if p.child == nil {
		var err error
		if p.child, err = process.Start(p.ctx, p.spec); err != nil {
			p.stop(err)
			return
		}
		rest := p.held[p.child.Offer(p.held):]
		if len(rest) == 0 {
			p.child.CloseInput()
			p.collect()
			return
		}
		p.collecting.Go(p.collect)
		if err := p.write(rest); err != nil {
			p.stop(err)
		}
	}
	p.child.CloseInput()
	p.collecting.Wait()
}

// collect hands on the program's output, and waits for it to end.
func (p *passage) collect() {
	err := drain(p.child, p.spec.Name, p.to)
	if err != nil {
		p.stop(err)
		// The command may be waiting to write, and so not see that it is to stop.
		_, _ = io.Copy(io.Discard, p.child)
	}
	if p.counters, err = p.child.Wait(); err != nil {
		p.stop(err)
	}
}

func cancellable(ctx context.Context, to sink) sink {
	return func(lines []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return to(lines)
	}
}

func drain(child *process.Process, name string, to sink) error {
	printed := record.NewOutputReader(child)
	defer printed.Release()
	for {
		lines, err := printed.Lines()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, record.ErrTooLong):
			return &task.Failure{
				Class:   task.Fatal,
				Message: fmt.Sprintf("in the %s's output, %v", name, err),
				Hint:    "end each record with a newline",
			}
		case err != nil:
			return err
		}
		if err := to(lines); err != nil {
			return err
		}
	}
}
