package shuffle

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
)

const (
	// A line of up to shortLine bytes, with its LF, fits in a repeat.
	shortLine = 24
	// maxRepeats is what fits in a core's own cache beside the lines.
	maxRepeats = 1 << 14
	// fewLines is a size in bytes that is not worth clearing the table for.
	fewLines = 16 << 10
)

// repeat counts how often a line has come since it was passed on.
type repeat struct {
	// words hold the line and its LF, then zeros.
	words  [shortLine / 8]uint64
	count  uint32
	length uint32
}

// Repeats holds back the short lines that have just been seen, and passes them on later
// with their number. It is much cheaper than a Tally, but each line has only one place,
// and takes it from whichever was there. A line's first occurrence is passed on at once.
type Repeats struct {
	pass   func(line []byte, count int64) error
	settle func() error
	table  []repeat
	// shift turns a hash into a place. It is 0 while the table is not in use.
	shift uint
	// evicted holds the lines that were passed on from the table since the last settle.
	evicted []byte
	// masks gives, for each length, the bits of the words that such a line and its LF fill.
	masks [shortLine][shortLine / 8]uint64
}

// NewRepeats works in memory. What it gives to pass stays unchanged until it has called settle.
func NewRepeats(memory []byte, pass func(line []byte, count int64) error, settle func() error) *Repeats {
	table := view[repeat](memory)
	r := &Repeats{pass: pass, settle: settle, table: table[:min(maxRepeats, 1<<bits.Len(uint(len(table)))>>1)]}
	for length := range r.masks {
		for i := range r.masks[length] {
			r.masks[length][i] = 1<<(8*max(0, length+1-8*i)) - 1
		}
	}
	return r
}

// Add takes lines that each end in LF, and returns their number.
func (r *Repeats) Add(lines []byte) (count int64, err error) {
	if r.shift == 0 && len(lines) >= fewLines && len(r.table) > 1 {
		clear(r.table)
		r.shift, r.evicted = uint(bits.LeadingZeros64(uint64(len(r.table)-1))), make([]byte, 0, batchSize*shortLine)
	}
	for ; len(lines) > 0; count++ {
		rest, end := lines, bytes.IndexByte(lines, '\n')
		lines = lines[end+1:]
		if end < shortLine && len(rest) >= shortLine && r.shift != 0 {
			mask := &r.masks[end]
			a := binary.LittleEndian.Uint64(rest) & mask[0]
			b := binary.LittleEndian.Uint64(rest[8:]) & mask[1]
			c := binary.LittleEndian.Uint64(rest[16:]) & mask[2]
			seen := &r.table[(a*0x9e3779b97f4a7c15+b*0xc2b2ae3d27d4eb4f+c*0x165667b19e3779f9)>>(r.shift&63)]
			if (seen.words[0]^a)|(seen.words[1]^b)|(seen.words[2]^c) == 0 && seen.count < math.MaxInt32 {
				seen.count++
				continue
			}
			if err := r.evict(seen); err != nil {
				return 0, err
			}
			seen.words[0], seen.words[1], seen.words[2], seen.count, seen.length = a, b, c, 0, uint32(end)
		}
		if err := r.pass(rest[:end], 1); err != nil {
			return 0, err
		}
	}
	return count, r.settle()
}

func (r *Repeats) evict(seen *repeat) error {
	if seen.count == 0 {
		return nil
	}
	if len(r.evicted) == cap(r.evicted) {
		if err := r.settle(); err != nil {
			return err
		}
		r.evicted = r.evicted[:0]
	}
	start := len(r.evicted)
	for _, word := range seen.words {
		r.evicted = binary.LittleEndian.AppendUint64(r.evicted, word)
	}
	return r.pass(r.evicted[start:start+int(seen.length)], int64(seen.count))
}

// Flush passes on all that is held back.
func (r *Repeats) Flush() error {
	for i := 0; r.shift != 0 && i < len(r.table); i++ {
		if err := r.evict(&r.table[i]); err != nil {
			return err
		}
	}
	r.shift = 0
	return r.settle()
}
