package shuffle

import (
	"bytes"
	"fmt"
	"io"
	"math"
)

// Sorter sorts any number of records in fixed memory. What does not fit is spilled
// to one nameless file.
type Sorter struct {
	// arena holds the records. Its spare capacity is kept for two entries for each.
	arena []byte
	// space is the same memory. It ends in a draft of each record's entry, the first one last,
	// which holds the partition in place of the position.
	space  []entry
	counts []int
	total  int
	// shared is what all keys in the arena start with, which sorting need not look at.
	// The first few drafts, outdated, were made when it was longer.
	shared   []byte
	outdated int

	spills *Shelf
	// buffer is the one that each spill is written through.
	buffer []byte
}

// NewSorter sorts in memory, and spills to folder, which it creates if need be.
func NewSorter(memory []byte, partitions int, folder string) *Sorter {
	memory = memory[:min(len(memory), math.MaxUint32)]
	return &Sorter{arena: memory[:0:len(memory)], space: view[entry](memory), counts: make([]int, partitions), spills: NewShelf(nil, folder)}
}

// Add takes a copy of a record that occurs count times.
func (s *Sorter) Add(partition int, key, value []byte, count int64) error {
	size := recordOverhead + len(key) + len(value)
	if !s.fits(size) {
		if err := s.spill(); err != nil {
			return err
		}
		if !s.fits(size) {
			return s.spillRun(func(w *blockWriter) error {
				err := w.prepare(partition)
				w.buffer = appendRecord(w.buffer, key, value, count)
				return err
			})
		}
	}
	start := len(s.arena)
	s.arena = appendRecord(s.arena, key, value, count)
	if s.total == 0 {
		s.shared, s.outdated = s.arena[len(s.arena)-len(value)-len(key):][:len(key)], 0
	} else if len(s.shared) > 0 && !bytes.HasPrefix(key, s.shared) {
		s.shared, s.outdated = s.shared[:commonPrefix(s.shared, key)], s.total
	}
	s.counts[partition]++
	s.total++
	s.space[len(s.space)-s.total] = entry{sortWord(key[len(s.shared):]), uint32(partition), uint32(len(s.arena) - start)}
	return nil
}

// fits leaves room for two entries a record, and for aligning them.
func (s *Sorter) fits(size int) bool {
	return len(s.arena)+size+(2*s.total+3)*entrySize <= cap(s.arena)
}

// Sorted returns all that was added. The stream is valid until Reset.
func (s *Sorter) Sorted() *Stream {
	last := s.sort()
	if len(s.spills.runs) == 0 {
		stream := newStream(last)
		stream.sorted = last
		return stream
	}
	return newStream(append(s.spills.sources(), last)...)
}

// Reset empties the sorter and frees its disk space.
func (s *Sorter) Reset() {
	s.empty()
	s.spills.Clear()
}

func (s *Sorter) empty() {
	s.arena, s.total = s.arena[:0], 0
	clear(s.counts)
}

func (s *Sorter) spill() error {
	if s.total == 0 {
		return nil
	}
	defer s.empty()
	return s.spillRun(func(w *blockWriter) error { return s.sort().writeTo(w, w.prepare) })
}

func (s *Sorter) spillRun(write func(*blockWriter) error) error {
	err := s.spills.Put(0, func(to io.Writer) error {
		w := blockWriter{to: to, buffer: s.buffer[:0]}
		if err := write(&w); err != nil {
			return err
		}
		s.buffer = w.buffer
		return w.flush()
	})
	if err != nil {
		return fmt.Errorf("spill sorted records: %w", err)
	}
	return nil
}

// sort makes an entry for each record, partition by partition, and sorts them.
func (s *Sorter) sort() *sortedBuffer {
	space := s.space[len(s.space)-2*s.total:]
	entries, drafts := space[:s.total], space[s.total:]
	ends := make([]int, len(s.counts))
	for partition := 1; partition < len(ends); partition++ {
		ends[partition] = ends[partition-1] + s.counts[partition-1]
	}
	order, from := ordering{arena: s.arena, scratch: drafts}, place{depth: len(s.shared)}
	var at uint32
	for i := range drafts {
		e := drafts[len(drafts)-1-i]
		end := &ends[e.at]
		if e.at = at; i < s.outdated {
			e.word = sortWord(order.text(e, from))
		}
		entries[*end] = e
		*end++
		at += e.size
	}
	for partition, end := range ends {
		order.sort(entries[end-s.counts[partition]:end], from)
	}
	return &sortedBuffer{arena: s.arena, entries: entries, ends: ends, distinct: !order.keysTied}
}

// sortedBuffer is the source of the records in a sorter's memory.
type sortedBuffer struct {
	arena   []byte
	entries []entry
	// ends holds where each partition's entries end.
	ends            []int
	partition, done int
	batch           []byte
	distinct        bool
	touched         byte
}

// more moves on to a partition that has records left, if there is one.
func (b *sortedBuffer) more() bool {
	if b.done == len(b.entries) {
		return false
	}
	for b.done == b.ends[b.partition] {
		b.partition++
	}
	return true
}

// gather appends about a block of the current partition's records.
func (b *sortedBuffer) gather(dst []byte) []byte {
	limit := len(dst) + blockSize
	entries := b.entries[b.done:b.ends[b.partition]]
	for i, e := range entries {
		if i%warmed == 0 {
			b.touched += warm(b.arena, entries[i:])
		}
		dst = append(dst, b.arena[e.at:e.at+e.size]...)
		if b.done++; len(dst) >= limit {
			break
		}
	}
	return dst
}

func (b *sortedBuffer) next() (int, []byte, error) {
	if !b.more() {
		return 0, nil, nil
	}
	b.batch = b.gather(b.batch[:0])
	return b.partition, b.batch, nil
}

func (b *sortedBuffer) writeTo(w *blockWriter, prepare func(partition int) error) error {
	for b.more() {
		if err := prepare(b.partition); err != nil {
			return err
		}
		w.buffer = b.gather(w.buffer)
	}
	return nil
}
