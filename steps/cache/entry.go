package cache

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// An entry is its content in chunks, each after its length, then a zero length, the
// encoded Facts, and a CRC-32C of its name and all that. Numbers are 32 bits, little-endian.
const (
	chunkSize = 256 << 10
	// maxFacts is more than a message, in which they also travel.
	maxFacts = 1 << 20
)

// ErrUnusable reports an entry that is missing, damaged, or cannot be read.
var ErrUnusable = errors.New("unusable cache entry")

// Facts are what an entry holds besides its content.
type Facts struct {
	Counters flow.Counters `json:"counters,omitempty"`
	// NoPart marks the entry of an empty part that the job leaves out.
	NoPart bool `json:"no_part,omitempty"`
}

// Cache is the cache of one root.
type Cache struct {
	Store infra.Store
	Root  layout.Root
}

func (c Cache) locate(name string) string { return c.Root.Join("cache", name) }

type checksum uint32

func (c *checksum) add(data []byte) {
	*c = checksum(crc32.Update(uint32(*c), crc32.MakeTable(crc32.Castagnoli), data))
}

// Writer writes an entry. It never fails: an entry that cannot be written is only made again.
type Writer struct {
	// draft is nil once the entry is given up.
	draft infra.Draft
	sum   checksum
}

// Create starts an entry, which needs a call of Commit or Discard.
func (c Cache) Create(ctx context.Context, name string) *Writer {
	w := &Writer{}
	w.sum.add([]byte(name))
	if draft, err := c.Store.Create(ctx, c.locate(name), infra.Write{Volatile: true}); err == nil {
		w.draft = draft
	}
	return w
}

// Write adds to the content.
func (w *Writer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), chunkSize)
		w.putNumber(uint32(n))
		w.put(rest[:n])
		rest = rest[n:]
	}
	return len(p), nil
}

func (w *Writer) putNumber(n uint32) { w.put(binary.LittleEndian.AppendUint32(nil, n)) }

func (w *Writer) put(data []byte) {
	if w.draft == nil {
		return
	}
	w.sum.add(data)
	if _, err := w.draft.Write(data); err != nil {
		w.Discard()
	}
}

// Commit makes the entry visible.
func (w *Writer) Commit(facts Facts) {
	defer w.Discard()
	encoded, err := task.Encode(facts)
	w.putNumber(0)
	w.put(encoded)
	if w.putNumber(uint32(w.sum)); err == nil && w.draft != nil {
		_, _ = w.draft.Commit()
	}
}

// Discard drops the entry, unless it is committed.
func (w *Writer) Discard() {
	if w.draft != nil {
		w.draft.Discard()
		w.draft = nil
	}
}

// Entry is an open entry.
type Entry struct {
	// Size is more than the size of the content.
	Size int64
	body io.ReadCloser
	sum  checksum
}

// Open opens an entry, which needs a call of Close. Its only error is ErrUnusable.
func (c Cache) Open(ctx context.Context, name string) (*Entry, error) {
	body, object, err := c.Store.Open(ctx, c.locate(name), infra.Range{})
	if err != nil {
		return nil, ErrUnusable
	}
	e := &Entry{Size: object.Size, body: body}
	e.sum.add([]byte(name))
	return e, nil
}

// Close releases the entry.
func (e *Entry) Close() { _ = e.body.Close() }

// CopyTo writes out the content. Its error is the writer's, or else ErrUnusable, and
// what has been written by then must not be used.
func (e *Entry) CopyTo(w io.Writer) (Facts, error) {
	from := bufio.NewReader(e.body)
	buffer := make([]byte, max(4, min(chunkSize, e.Size)))
	for {
		if _, err := io.ReadFull(from, buffer[:4]); err != nil {
			return Facts{}, ErrUnusable
		}
		e.sum.add(buffer[:4])
		length := int64(binary.LittleEndian.Uint32(buffer))
		if length == 0 {
			return e.readFacts(from)
		}
		chunk := buffer[:min(length, int64(len(buffer)))]
		if _, err := io.ReadFull(from, chunk); err != nil {
			return Facts{}, ErrUnusable
		}
		e.sum.add(chunk)
		if _, err := w.Write(chunk); err != nil {
			return Facts{}, err
		}
	}
}

func (e *Entry) readFacts(from io.Reader) (Facts, error) {
	rest, err := io.ReadAll(io.LimitReader(from, maxFacts))
	end := len(rest) - 4
	if err != nil || end < 0 {
		return Facts{}, ErrUnusable
	}
	e.sum.add(rest[:end])
	facts, err := task.Decode[Facts](rest[:end])
	if err != nil || uint32(e.sum) != binary.LittleEndian.Uint32(rest[end:]) {
		return Facts{}, ErrUnusable
	}
	return facts, nil
}
