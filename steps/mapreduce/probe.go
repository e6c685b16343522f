package mapreduce

import (
	"context"
	"io"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/split"
)

// Spool writes what the mapper of one of an attempt's splits reads, and returns where each record ends in it.
func Spool(ctx context.Context, store infra.Store, attempt *steps.Attempt, position int, w io.Writer) (ends []int64, err error) {
	e, err := newExecution(store, attempt)
	if err != nil {
		return nil, err
	}
	input, err := split.Open(ctx, store, attempt.Work.Splits[position], e.settings.Delimiter)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	write := cancellable(ctx, func(line []byte) error {
		ends[len(ends)-1] += int64(len(line))
		_, err := w.Write(line)
		return err
	})
	for end := int64(0); ; end = ends[len(ends)-1] {
		ends = append(ends, end)
		if records, _, err := e.feedRecords(input, 1, write); err != nil || records == 0 {
			return ends[:len(ends)-1], err
		}
	}
}

// Probe returns a kind whose attempts run only the mapper of the split at a position, on
// a piece of what Spool wrote, and drop its output.
func Probe(position int, input io.Reader) steps.Kind {
	return probe{Kind: New(nil), position: position, input: input}
}

type probe struct {
	steps.Kind
	position int
	input    io.Reader
}

// Run implements steps.Kind.
func (p probe) Run(ctx context.Context, attempt *steps.Attempt) (task.Output, error) {
	e, err := newExecution(nil, attempt)
	if err != nil {
		return task.Output{}, err
	}
	feed := func(to sink) error {
		_, err := io.Copy(sinkWriter(to), p.input)
		return err
	}
	spec := e.mapper(attempt.Work.Splits[p.position], attempt.Work.First+p.position)
	return task.Output{}, e.filter(ctx, spec, feed, func([]byte) error { return nil })
}

// sinkWriter suits a sink that takes bytes cut anywhere, as a command's input does.
type sinkWriter sink

func (w sinkWriter) Write(p []byte) (int, error) { return len(p), w(p) }
