package mapreduce

import (
	"context"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/steps/fold"
	"github.com/jobflow/jobflow/steps/shuffle"
)

// fetch starts to merge the task's segments.
func (e *execution) fetch(ctx context.Context) *shuffle.Fetcher {
	for _, segment := range e.Work.Segments {
		e.output.Read += segment.Length
	}
	progress := func(read int64) { e.progress(read, e.output.Read) }
	merged := shuffle.Fetch(ctx, e.store, e.Job.Scratch, e.Work.Segments, e.memory, progress)
	merged.AnyValueOrder = e.reducer.fold.AnyOrder()
	return merged
}

// runMerge makes one run of several, so that later tasks have fewer to read.
func (e *execution) runMerge(ctx context.Context) error {
	merged := e.fetch(ctx)
	defer merged.Close()
	return e.storeRun(ctx, merged.Stream, merged.Err)
}

func (e *execution) runReduce(ctx context.Context) (err error) {
	merged := e.fetch(ctx)
	defer merged.Close()
	e.lastWrite, err = e.reduce(ctx, newCursor(merged.Stream, merged.Err), e.ID.Index)
	return err
}

// reduceHere runs every reducer of a job on its only map task's output.
func (e *execution) reduceHere(ctx context.Context, stream *shuffle.Stream) error {
	records := newCursor(stream, stream.Err)
	for partition := range e.Work.Reducers {
		finish, err := e.reduce(ctx, records, partition)
		if err == nil {
			err = finish()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reduce writes the part of one partition. The caller must finish it.
func (e *execution) reduce(ctx context.Context, records *cursor, partition int) (finish func() error, err error) {
	records.partition, records.groups = partition, 0
	out := e.keep(ctx, e.newPart(ctx, partition), 0)
	err = records.err()
	// As in Hadoop, an empty partition gives an empty part, whatever the reducer would print.
	if records.inPartition() {
		err = e.applyReducer(ctx, records, out)
	}
	if err != nil {
		out.discard()
		return nil, err
	}
	e.count(reduceInputGroups, records.groups)
	e.count(reduceOutputRecords, out.records)
	var counters flow.Counters
	counters.Merge(e.Work.Counters)
	counters.Merge(e.output.Counters)
	return func() error {
		parts, err := out.finish(counters)
		e.output.Parts = append(e.output.Parts, parts...)
		return err
	}, nil
}

func (e *execution) applyReducer(ctx context.Context, records *cursor, out *part) error {
	if command := e.reducer.command; !command.IsZero() {
		spec := e.program("reducer", command, e.env.Reduce(e.as(records.partition)))
		return e.filter(ctx, spec, e.linesOf(records, e.settings.ReduceInputSeparator), out.printed(e.settings.ReduceOutput))
	}
	separator, to := e.settings.OutputSeparator, cancellable(ctx, out.write)
	if e.keepsLines() {
		separator = ""
	}
	if e.reducer.fold == fold.None {
		return e.linesOf(records, separator)(to)
	}
	e.batch = e.batch[:0]
	err := e.foldGroups(records, e.reducer.fold, func(key, value []byte) error { return e.addLine(key, separator, value, to) })
	if err != nil {
		return err
	}
	return e.flush(to)
}
