package mapreduce

import (
	"context"
	"errors"
	"io"
	"math"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/fold"
	"github.com/jobflow/jobflow/steps/hadoop"
	"github.com/jobflow/jobflow/steps/keyorder"
	"github.com/jobflow/jobflow/steps/process"
	"github.com/jobflow/jobflow/steps/record"
	"github.com/jobflow/jobflow/steps/split"
)

// finishing is how many parts of a map-only task may be on their way to the store.
const finishing = 8

// runMapOnly writes one part for each split.
func (e *execution) runMapOnly(ctx context.Context) error {
	parts := make([][]task.Part, len(e.Work.Splits))
	var writing errgroup.Group
	writing.SetLimit(finishing)
	err := e.eachSplit(ctx, func(position int, run source) error {
		part := e.newPart(ctx, e.Work.First+position)
		if err := run(part.printed(e.settings.MapOutput)); err != nil {
			part.discard()
			return err
		}
		e.count(mapOutputRecords, part.records)
		writing.Go(func() (err error) {
			parts[position], err = part.finish()
			return err
		})
		return nil
	})
	if writeErr := writing.Wait(); err == nil {
		err = writeErr
	}
	for _, part := range parts {
		e.output.Parts = append(e.output.Parts, part...)
	}
	return err
}

// runMap sorts the output of all the task's splits into one run.
func (e *execution) runMap(ctx context.Context) error {
	memory := e.memory
	if wanted := e.settings.SortMemory; wanted > 0 {
		memory = memory[:min(wanted, int64(len(memory)))]
	}
	format := e.settings.MapOutput
	var uncombined *collector
	if !e.combiner.isIdentity() {
		half := len(memory) / 2
		uncombined = e.newCollector(memory[half:], format, e.combiner.fold, keyorder.Single, 1)
		defer uncombined.sorter.Reset()
		memory, format = memory[:half], e.settings.CombineOutput
	}
	out := e.newCollector(memory, format, e.reducer.fold, e.partitioner(), e.Work.Reducers)
	defer out.sorter.Reset()
	out.keepSeparator = e.keepsLines()

	err := e.eachSplit(ctx, func(position int, run source) error {
		if uncombined == nil {
			return run(out.addLines)
		}
		if err := run(uncombined.addLines); err != nil {
			return err
		}
		return e.combine(ctx, position, uncombined, out)
	})
	if err != nil {
		return err
	}
	e.countMapped(uncombined, out)
	stream, err := out.sorted()
	if err != nil {
		return err
	}
	if e.Work.Whole {
		return e.reduceHere(ctx, stream)
	}
	return e.storeRun(ctx, stream, stream.Err)
}

func (e *execution) countMapped(uncombined, out *collector) {
	mapped := out.records
	if uncombined != nil {
		mapped = uncombined.records
		e.count(combineInputRecords, mapped)
		e.count(combineOutputRecords, out.records)
	}
	e.count(mapOutputRecords, mapped)
	// Counted here, before a built-in reducer's combining, which depends on packing and memory.
	e.count(reduceInputRecords, out.records)
}

// keepsLines reports whether parts hold the very lines that were sorted. Values then
// start with the separator, so that a line without one stays without.
func (e *execution) keepsLines() bool {
	return e.reducer.isIdentity() && e.settings.KeyOnlyOutput && e.combiner.fold == fold.None
}

func (e *execution) partitioner() keyorder.Partitioner {
	switch reducers := e.Work.Reducers; {
	case reducers == 1:
		return keyorder.Single
	case e.settings.Partitioner == hadoop.RangePartitioner:
		return keyorder.ByRange(e.Work.Boundaries)
	case e.settings.Partitioner == hadoop.KeyFieldPartitioner:
		return keyorder.ByFields(keyorder.Fields{Spec: e.settings.PartitionBy, Separator: e.settings.KeyFieldSeparator}, reducers)
	default:
		return keyorder.ByHash(reducers)
	}
}

// combine runs the combiner once over all of a split's output, so that what it sees
// depends on neither packing nor memory. Its output is partitioned and sorted afresh.
func (e *execution) combine(ctx context.Context, position int, uncombined, out *collector) error {
	defer uncombined.sorter.Reset()
	stream, err := uncombined.sorted()
	if err != nil {
		return err
	}
	records := newCursor(stream, stream.Err)
	if !records.more {
		return records.err()
	}
	if e.combiner.fold != fold.None {
		return e.foldGroups(records, e.combiner.fold, out.addPair)
	}
	s := e.Work.Splits[position]
	spec := e.program("combiner", e.combiner.command, e.mapEnv(s, e.Work.First+position), split.Content(s))
	return e.filter(ctx, spec, e.linesOf(records, e.settings.ReduceInputSeparator), out.addLines)
}

// eachSplit calls visit for each split in turn, with a source that runs its mapper.
func (e *execution) eachSplit(ctx context.Context, visit func(position int, run source) error) error {
	var total int64
	for _, s := range e.Work.Splits {
		total += s.Length
	}
	position := 0
	for input, err := range split.OpenEach(ctx, e.store, e.Work.Splits, e.settings.Delimiter) {
		if err != nil {
			return err
		}
		var records int64
		feed := func(to sink) (err error) {
			records, err = e.feed(input, func(lines []byte) error {
				e.progress(e.output.Read+input.Stored(), total)
				return to(lines)
			})
			return err
		}
		spec := e.mapper(input.Split, e.Work.First+position)
		if err := visit(position, func(to sink) error { return e.filter(ctx, spec, feed, to) }); err != nil {
			return withInput(err, input.Split)
		}
		e.count(mapInputRecords, records)
		e.output.Read += input.Split.Length
		position++
	}
	return nil
}

func (e *execution) mapper(s task.Split, number int) process.Spec {
	step := &e.Job.Step
	command := step.MapReduce.Mapper
	if entry := s.File.Entry; entry < len(step.Input) && !step.Input[entry].Mapper.IsZero() {
		command = step.Input[entry].Mapper
	}
	return e.program("mapper", command, e.mapEnv(s, number), split.Content(s))
}

func (e *execution) mapEnv(s task.Split, number int) []string {
	return e.env.Map(e.as(number), s.File.Source().Path, s.Offset, s.Length)
}

// feed hands on a split's records as the lines that a mapper reads, and counts them.
func (e *execution) feed(input *split.Input, to sink) (records int64, err error) {
	if s := &e.settings; s.Delimiter != "" || s.MapperGetsKey || s.InputFormat == hadoop.KeyValueInput {
		records, _, err = e.feedRecords(input, math.MaxInt64, to)
		return records, err
	}
	for {
		lines, err := input.Lines()
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if err == nil {
			records += record.Count(lines)
			err = to(lines)
		}
		if err != nil {
			return 0, err
		}
	}
}

// feedRecords is feed for any input format. It stops once the records total limit bytes.
func (e *execution) feedRecords(input *split.Input, limit int64, to sink) (records, size int64, err error) {
	e.batch = e.batch[:0]
	pairs := record.KeyFormat{Separator: e.settings.KeyValueSeparator, Fields: 1}
	var digits [20]byte
	for ; size < limit; records++ {
		value, offset, err := input.Record()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return 0, 0, err
		}
		size += int64(len(value)) + 1
		var key []byte
		if e.settings.InputFormat == hadoop.KeyValueInput {
			key, value = pairs.Cut(value)
		} else if e.settings.MapperGetsKey {
			key = strconv.AppendInt(digits[:0], offset, 10)
		}
		separator := e.settings.MapInputSeparator
		if !e.settings.MapperGetsKey {
			key, separator = nil, ""
		}
		if err := e.addLine(key, separator, value, to); err != nil {
			return 0, 0, err
		}
	}
	return records, size, e.flush(to)
}
