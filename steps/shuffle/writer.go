package shuffle

import (
	"context"
	"io"
	"slices"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// writeSize is how much a blockWriter gathers for one write.
const writeSize = 4 * blockSize

// blockWriter writes sorted records as a run.
type blockWriter struct {
	to      io.Writer
	written int64
	// buffer[open:] is the unfinished block, which holds records of partition.
	buffer    []byte
	open      int
	partition int
}

// prepare makes the unfinished block one that can take records of a partition.
func (w *blockWriter) prepare(partition int) error {
	if partition != w.partition || len(w.buffer)-w.open >= blockSize {
		w.endBlock()
		w.partition = partition
	}
	if w.open < len(w.buffer) {
		return nil
	}
	if w.open >= writeSize {
		if err := w.flush(); err != nil {
			return err
		}
	}
	if len(w.buffer) >= blockSize {
		// The run is no tiny one, so its buffer is grown once and for all.
		w.buffer = slices.Grow(w.buffer, writeSize+2*blockRoom-len(w.buffer))
	}
	w.buffer = append(w.buffer, make([]byte, headerSize)...)
	return nil
}

// endBlock returns the size of the run so far.
func (w *blockWriter) endBlock() int64 {
	if w.open < len(w.buffer) {
		seal(w.buffer[w.open:], w.partition)
		w.open = len(w.buffer)
	}
	return w.written + int64(w.open)
}

func (w *blockWriter) flush() error {
	w.written = w.endBlock()
	_, err := w.to.Write(w.buffer)
	w.buffer, w.open = w.buffer[:0], 0
	return err
}

// Writer stores sorted records as one object, or keeps them for a message if they are few.
type Writer struct {
	blocks blockWriter
	draft  lazyDraft
	name   string
	layout task.Layout
	ends   []int64
	// limit is the first partition of the reader after the current one.
	limit int
}

// NewWriter starts a run that is called name inside folder. The caller must Discard it.
func NewWriter(ctx context.Context, store infra.Writer, folder, name string, layout task.Layout) *Writer {
	w := &Writer{name: name, layout: layout, limit: layout.First + layout.Width}
	w.draft.create = func() (infra.Draft, error) {
		return store.Create(ctx, infra.Join(folder, name), infra.Write{Volatile: true})
	}
	w.blocks.to = &w.draft
	return w
}

// WriteRun writes the records that add adds as one run, with no index.
func WriteRun(to io.Writer, add func(*Writer) error) error {
	w := &Writer{blocks: blockWriter{to: to}, limit: MaxPartitions}
	if err := add(w); err != nil {
		return err
	}
	return w.blocks.flush()
}

// Add appends a record, which must not sort before the last one.
func (w *Writer) Add(r *Record) error {
	if err := w.prepare(r.Partition); err != nil {
		return err
	}
	w.blocks.buffer = appendRecord(w.blocks.buffer, r.Key, r.Value, r.Count)
	return nil
}

// AddAll appends every record of a stream from which none has been read.
func (w *Writer) AddAll(stream *Stream) error {
	switch {
	case stream.sorted != nil:
		return stream.sorted.writeTo(&w.blocks, w.prepare)
	case stream.Stored():
		return w.copyBlocks(stream)
	}
	for stream.Next() {
		if err := w.Add(stream.Record); err != nil {
			return err
		}
	}
	return stream.Err()
}

// copyBlocks appends a stream's only source without decoding it.
func (w *Writer) copyBlocks(stream *Stream) error {
	for {
		partition, records, err := stream.cursors[0].source.next()
		if len(records) == 0 {
			stream.end(0, err)
			return stream.Err()
		}
		if err := w.prepare(partition); err != nil {
			return err
		}
		w.blocks.buffer = append(w.blocks.buffer, records...)
		w.blocks.endBlock()
	}
}

func (w *Writer) prepare(partition int) error {
	for ; partition >= w.limit; w.limit += w.layout.Width {
		w.ends = append(w.ends, w.blocks.endBlock())
	}
	return w.blocks.prepare(partition)
}

// Finish stores the run and describes it.
func (w *Writer) Finish() (task.Shuffle, error) {
	size := w.blocks.endBlock()
	if size == 0 {
		return task.Shuffle{}, nil
	}
	for len(w.ends) < w.layout.Readers {
		w.ends = append(w.ends, size)
	}
	if w.blocks.written == 0 && size <= int64(w.layout.Inline) {
		return task.Shuffle{Data: w.blocks.buffer, Ends: w.ends}, nil
	}
	if err := w.blocks.flush(); err != nil {
		return task.Shuffle{}, err
	}
	_, err := w.draft.Commit()
	return task.Shuffle{Object: w.name, Ends: w.ends}, err
}

// Discard drops the run, unless it is finished.
func (w *Writer) Discard() {
	if w.draft.Draft != nil {
		w.draft.Discard()
	}
}

// lazyDraft is created by its first write.
type lazyDraft struct {
	infra.Draft
	create func() (infra.Draft, error)
}

func (d *lazyDraft) Write(p []byte) (int, error) {
	if d.Draft == nil {
		draft, err := d.create()
		if err != nil {
			return 0, err
		}
		d.Draft = draft
	}
	return d.Draft.Write(p)
}
