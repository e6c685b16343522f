package mapreduce

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/process"
	"github.com/jobflow/jobflow/steps/record"
)

const (
	// batchSize is how much input is gathered for one write to a command.
	batchSize = 256 << 10
	// bulkSize is the input from which a command's pipes are tuned for throughput.
	bulkSize = 128 << 10
)

// sink takes whole lines, each ending in LF, and does not keep them.
type sink func(lines []byte) error

// source hands all of its lines to a sink.
type source func(sink) error

func (e *execution) program(name string, command flow.Command, env []string, inputSize int64) process.Spec {
	return process.Spec{
		Name: name, Command: command, Dir: e.Dir, Env: env, FlowDir: e.Job.Dir,
		Feed: true, Bulk: inputSize >= bulkSize,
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
	child, err := process.Start(ctx, spec)
	if err != nil {
		return err
	}
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		if err := from(cancellable(ctx, stdinOf(child))); err != nil {
			stop(err)
		}
		child.CloseInput()
	}()
	if err := drain(child, spec.Name, to); err != nil {
		stop(err)
		// The command may be waiting to write, and so not see that it is to stop.
		_, _ = io.Copy(io.Discard, child)
	}
	counters, err := child.Wait()
	if err != nil {
		stop(err)
	}
	<-fed
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return e.addCounters(counters)
}

func cancellable(ctx context.Context, to sink) sink {
	return func(lines []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return to(lines)
	}
}

// stdinOf drops what a command no longer reads. The source still runs to its end,
// so that counters and checks of the input do not depend on timing.
func stdinOf(child *process.Process) sink {
	closed := false
	return func(lines []byte) (err error) {
		if !closed {
			_, err = child.Write(lines)
			closed = errors.Is(err, process.ErrInputClosed)
		}
		if closed {
			return nil
		}
		return err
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

// flush hands on the batch.
func (e *execution) flush(to sink) error {
	lines := e.batch
	if e.batch = lines[:0]; len(lines) == 0 {
		return nil
	}
	return to(lines)
}

// addLine adds a line to the batch, and hands that on if it is full.
func (e *execution) addLine(key []byte, separator string, value []byte, to sink) error {
	if e.batch = record.AppendLine(e.batch, key, separator, value); len(e.batch) < batchSize {
		return nil
	}
	return e.flush(to)
}

// addLines adds count equal lines.
func (e *execution) addLines(key []byte, separator string, value []byte, count int64, to sink) error {
	width := len(key) + len(separator) + len(value) + 1
	for count > 0 {
		start := len(e.batch)
		e.batch = record.AppendLine(e.batch, key, separator, value)
		made := int64(1)
		for made < count && len(e.batch) < batchSize {
			more := min(made, count-made)
			e.batch = append(e.batch, e.batch[start:start+int(more)*width]...)
			made += more
		}
		if count -= made; len(e.batch) >= batchSize {
			if err := e.flush(to); err != nil {
				return err
			}
		}
	}
	return nil
}
