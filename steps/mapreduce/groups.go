package mapreduce

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jobflow/jobflow/steps/fold"
	"github.com/jobflow/jobflow/steps/shuffle"
)

// cursor walks a sorted stream key by key, within one partition at a time.
type cursor struct {
	*shuffle.Stream
	err func() error
	// more says that the stream stands on a record.
	more bool
	// sortKey and partition are those of the current group; groups counts them.
	sortKey   []byte
	partition int
	groups    int64
}

// newCursor stands on the stream's first record. err reports why the stream ended.
func newCursor(stream *shuffle.Stream, err func() error) *cursor {
	c := &cursor{Stream: stream, err: err, more: stream.Next()}
	if c.more {
		c.partition = stream.Partition
	}
	return c
}

func (c *cursor) inPartition() bool { return c.more && c.Partition == c.partition }

// beginGroup starts on the key that the cursor stands on, unless the partition has ended.
func (c *cursor) beginGroup() bool {
	if !c.inPartition() {
		return false
	}
	c.sortKey = append(c.sortKey[:0], c.Key...)
	c.groups++
	return true
}

// nextInGroup moves on, and reports whether the key is still the same.
func (c *cursor) nextInGroup() bool {
	c.more = c.Next()
	return c.more && c.SameKey()
}

// addGroup gives the current group's values to a fold that has begun on its key.
func (c *cursor) addGroup(group *fold.Group) error {
	for same := true; same; same = c.nextInGroup() {
		if err := group.Add(c.Value, c.Count); err != nil {
			return err
		}
	}
	return nil
}

// linesOf is the source of the current partition's records as lines.
func (e *execution) linesOf(records *cursor, separator string) source {
	return func(to sink) error {
		e.batch = e.batch[:0]
		for ; records.inPartition(); records.more = records.Next() {
			if !records.SameKey() {
				records.groups++
			}
			if err := e.addLines(e.order.Key(records.Key), separator, records.Value, records.Count, to); err != nil {
				return err
			}
		}
		if err := records.err(); err != nil {
			return err
		}
		return e.flush(to)
	}
}

// foldGroups hands on the result for each key of the current partition.
func (e *execution) foldGroups(records *cursor, f fold.Fold, result func(key, value []byte) error) error {
	group := fold.Group{Fold: f}
	var value []byte
	for records.beginGroup() {
		if err := group.Begin(e.order.Key(records.sortKey)); err != nil {
			return err
		}
		if err := records.addGroup(&group); err != nil {
			return err
		}
		value = group.AppendResult(value[:0])
		if err := result(group.Name(), value); err != nil {
			return err
		}
	}
	return records.err()
}

// storeRun writes a stream as the task's run, combined if the reducer is built in.
// streamErr reports why the stream ended.
func (e *execution) storeRun(ctx context.Context, stream *shuffle.Stream, streamErr func() error) error {
	name := fmt.Sprintf("%s-%06d-%s", e.ID.Kind, e.ID.Index, e.Token)
	run := shuffle.NewWriter(ctx, e.store, e.Job.Scratch, name, e.Work.Layout)
	explain := func(err error) error {
		if err != nil {
			return fmt.Errorf("store sorted output: %w", err)
		}
		return nil
	}
	err := explain(e.addSorted(run, stream, streamErr))
	if err = cmp.Or(streamErr(), err); err != nil {
		run.Discard()
		return err
	}
	e.lastWrite = func() (err error) {
		defer run.Discard()
		e.output.Shuffle, err = run.Finish()
		return explain(err)
	}
	return nil
}

func (e *execution) addSorted(run *shuffle.Writer, stream *shuffle.Stream, streamErr func() error) error {
	// A stored run has been combined already, and distinct keys leave nothing to combine.
	if e.reducer.fold == fold.None || stream.Stored() || stream.Distinct() {
		return run.AddAll(stream)
	}
	records := newCursor(stream, streamErr)
	group := fold.Group{Fold: e.reducer.fold}
	combined := shuffle.Record{Count: 1}
	for records.more {
		records.partition = records.Partition
		records.beginGroup()
		if err := group.Begin(e.order.Key(records.sortKey)); err != nil {
			return err
		}
		if !group.Combines() {
			if err := run.Add(records.Record); err != nil {
				return err
			}
			records.nextInGroup()
			continue
		}
		if err := records.addGroup(&group); err != nil {
			return err
		}
		combined.Partition, combined.Key = records.partition, records.sortKey
		combined.Value = group.AppendCombined(combined.Value[:0])
		if err := run.Add(&combined); err != nil {
			return err
		}
	}
	return streamErr()
}
