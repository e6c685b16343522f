package mapreduce

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/cache"
	"github.com/jobflow/jobflow/steps/commit"
	"github.com/jobflow/jobflow/steps/fold"
	"github.com/jobflow/jobflow/steps/hadoop"
	"github.com/jobflow/jobflow/steps/keyorder"
	"github.com/jobflow/jobflow/steps/process"
	"github.com/jobflow/jobflow/steps/record"
	"github.com/jobflow/jobflow/steps/split"
)

// finishing is how many parts or cache entries of a task may be on their way at once.
const finishing = 8

// runMapOnly writes one part for each split.
func (e *execution) runMapOnly(ctx context.Context) error {
	parts := make([][]task.Part, len(e.Work.Splits))
	positions, err := e.unmapped(ctx, func(position int, entry *cache.Entry) (facts cache.Facts, err error) {
		parts[position], facts, err = e.newPart(ctx, e.Work.First+position).restore(entry)
		return facts, err
	})
	if err == nil {
		err = e.mapToParts(ctx, positions, parts)
	}
	if e.output.Parts = slices.Concat(parts...); err == nil {
		e.output.Parts, err = commit.Bundle(ctx, e.store, e.Attempt, e.output.Parts)
	}
	return err
}

func (e *execution) mapToParts(ctx context.Context, positions []int, parts [][]task.Part) error {
	var writing errgroup.Group
	writing.SetLimit(finishing)
	err := e.eachSplit(ctx, positions, func(position int, run source) error {
		part := e.keep(ctx, e.newPart(ctx, e.Work.First+position), position)
		counters, err := e.apart(func() error {
			err := run(part.printed(e.settings.MapOutput))
			e.count(mapOutputRecords, part.records)
			return err
		})
		if err != nil {
			part.discard()
			return err
		}
		writing.Go(func() (err error) {
			parts[position], err = part.finish(counters)
			return err
		})
		return nil
	})
	return cmp.Or(err, writing.Wait())
}

// runMap sorts the output of all the task's splits into one run.
func (e *execution) runMap(ctx context.Context) error {
	m := e.newMapping()
	defer m.reset()
	err := e.eachSplit(ctx, e.everySplit(), func(position int, run source) error { return m.add(ctx, position, run) })
	if err != nil {
		return err
	}
	stream, err := m.sorted()
	if err != nil {
		return err
	}
	if e.Work.Whole {
		return e.reduceHere(ctx, stream)
	}
	return e.storeRun(ctx, stream, stream.Err)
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

func (e *execution) everySplit() []int {
	positions := make([]int, len(e.Work.Splits))
	for i := range positions {
		positions[i] = i
	}
	return positions
}

// eachSplit calls visit for the splits at some positions in turn, with a source that runs the mapper.
func (e *execution) eachSplit(ctx context.Context, positions []int, visit func(position int, run source) error) error {
	var total int64
	splits := make([]task.Split, len(positions))
	for i, position := range positions {
		splits[i] = e.Work.Splits[position]
		total += splits[i].Length
	}
	for input, err := range e.open(ctx, splits) {
		if err != nil {
			return err
		}
		position := positions[0]
		positions = positions[1:]
		if err := visit(position, func(to sink) error { return e.mapSplit(ctx, input, position, total, to) }); err != nil {
			return withInput(err, input.Split)
		}
		e.output.Read += input.Split.Length
	}
	return nil
}

// mapSplit runs the mapper of one split, of those with total bytes that the task maps.
func (e *execution) mapSplit(ctx context.Context, input *split.Input, position int, total int64, to sink) error {
	var records int64
	feed := func(to sink) (err error) {
		records, err = e.feed(input, func(lines []byte) error {
			e.progress(e.output.Read+input.Stored(), total)
			return to(lines)
		})
		return err
	}
	spec := e.mapper(input.Split, e.Work.First+position)
	spec.Origin = input.Origin
	err := e.filter(ctx, spec, feed, to)
	e.count(mapInputRecords, records)
	return cmp.Or(input.Verify(), err)
}

func mapperOf(step *flow.Step, s task.Split) flow.Command {
	if entry := s.File.Entry; entry < len(step.Input) && !step.Input[entry].Mapper.IsZero() {
		return step.Input[entry].Mapper
	}
	return step.MapReduce.Mapper
}

func (e *execution) mapper(s task.Split, number int) process.Spec {
	return e.program("mapper", mapperOf(&e.Job.Step, s), e.mapEnv(s, number))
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
