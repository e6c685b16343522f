package mapreduce

import (
	"context"
	"io"

	"github.com/jobflow/jobflow/steps/fold"
	"github.com/jobflow/jobflow/steps/keyorder"
	"github.com/jobflow/jobflow/steps/shuffle"
)

// mapping takes the mappers' output through the combiner, and sorts it.
type mapping struct {
	*execution
	// uncombined is nil where the step has no combiner.
	uncombined, out *collector
}

func (e *execution) newMapping() *mapping {
	m, memory, format := &mapping{execution: e}, e.memory, e.settings.MapOutput
	if wanted := e.settings.SortMemory; wanted > 0 {
		memory = memory[:min(wanted, int64(len(memory)))]
	}
	if !e.combiner.isIdentity() {
		half := len(memory) / 2
		m.uncombined = e.newCollector(memory[half:], format, e.combiner.fold, keyorder.Single, 1)
		memory, format = memory[:half], e.settings.CombineOutput
	}
	m.out = e.newCollector(memory, format, e.reducer.fold, e.partitioner(), e.Work.Reducers)
	m.out.keepSeparator = e.keepsLines()
	return m
}

// add takes the output of the split at a position.
func (m *mapping) add(ctx context.Context, position int, run source) error {
	if m.uncombined == nil {
		return run(m.out.addLines)
	}
	defer m.uncombined.sorter.Reset()
	if err := run(m.uncombined.addLines); err != nil {
		return err
	}
	return m.combine(ctx, position)
}

// combine runs the combiner once over all of a split's output, so that what it sees
// depends on neither packing nor memory. Its output is partitioned and sorted afresh.
func (m *mapping) combine(ctx context.Context, position int) error {
	stream, err := m.uncombined.sorted()
	if err != nil {
		return err
	}
	records := newCursor(stream, stream.Err)
	if !records.more {
		return records.err()
	}
	if m.combiner.fold != fold.None {
		return m.foldGroups(records, m.combiner.fold, m.out.addPair)
	}
	s := m.Work.Splits[position]
	spec := m.program("combiner", m.combiner.command, m.mapEnv(s, m.Work.First+position))
	return m.filter(ctx, spec, m.linesOf(records, m.settings.ReduceInputSeparator), m.out.addLines)
}

// sorted counts and returns all that was added, until reset.
func (m *mapping) sorted() (*shuffle.Stream, error) {
	mapped := m.out.records
	if m.uncombined != nil {
		mapped, m.uncombined.records = m.uncombined.records, 0
		m.count(combineInputRecords, mapped)
		m.count(combineOutputRecords, m.out.records)
	}
	m.count(mapOutputRecords, mapped)
	// Counted here, before a built-in reducer's combining, which depends on packing and memory.
	m.count(reduceInputRecords, m.out.records)
	m.out.records = 0
	return m.out.sorted()
}

// writeRun writes what sorted returns as a run.
func (m *mapping) writeRun(to io.Writer) error {
	stream, err := m.sorted()
	if err != nil {
		return err
	}
	return shuffle.WriteRun(to, func(run *shuffle.Writer) error { return m.addSorted(run, stream, stream.Err) })
}

func (m *mapping) reset() { m.out.sorter.Reset() }
