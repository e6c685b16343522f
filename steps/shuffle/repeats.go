package shuffle

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/jobflow/jobflow/steps/record"
)

const (
	// A line of up to shortLine bytes fits in a repeat.
	shortLine = 24
	// maxRepeats is what fits in a core's own cache beside the lines.
	maxRepeats = 1 << 14
	// fewLines is a size in bytes that is not worth clearing the table for.
	fewLines = 16 << 10
	// manyLines is a size in bytes that reaches most of the table.
	manyLines = 64 << 10
	// Lines are looked up a group at a time and without branches, so that cache misses overlap.
	groupSize = 256
	// stride is how many bytes are searched for line ends at once, and how many lines are
	// then counted at once: each has a bit in a word.
	stride = 64
	// endsAtOnce is more line ends than a stride of words usually has.
	endsAtOnce = 12
	// After lines of which the table missed seven in eight, it rests for so many times their bytes.
	restFactor = 16
)

// repeat counts how often a line has come since it was passed on.
type repeat struct {
	// words hold the line, then zeros. size counts its LF too, and so is 0 in an empty place.
	words [shortLine / 8]uint64
	count uint32
	size  uint16
	// challenged is the count's low bits when another line last wanted the place.
	challenged uint16
}

// lookup is a line, in the form of a repeat, with its place in the table.
type lookup struct {
	words [shortLine / 8]uint64
	place uint32
	size  uint32
}

// Repeats holds back the short lines that have just been seen, and passes them on later
// with their number. It is much cheaper than a Tally, but each line has only one place. It
// takes that from another, unless the other has come again since the place was last wanted.
// A line that is not in its place is passed on at once.
type Repeats struct {
	pass   func(line []byte, count int64) error
	settle func() error
	table  []repeat
	// shift turns a hash into a place. It is 0 while the table is not in use.
	shift uint
	// held is at least the highest count in the table.
	held int64
	// missed counts the misses since Add was called. resting is how many bytes are to go straight through.
	missed, resting int64
	// evicted holds the lines that were passed on from the table since the last settle.
	evicted []byte
	// masks gives, for each length, the bits of the words that such a line fills. A long line has none.
	masks [shortLine + 2][shortLine / 8]uint64
	// starts holds where each line of the group starts, and where the last one ends.
	starts [groupSize + endsAtOnce]int
	group  [groupSize]lookup
	// touched keeps the loads that warm the cache from being optimised away.
	touched uint32
}

// NewRepeats works in memory. What it gives to pass stays unchanged until it has called settle.
func NewRepeats(memory []byte, pass func(line []byte, count int64) error, settle func() error) *Repeats {
	table := view[repeat](memory)
	r := &Repeats{pass: pass, settle: settle, table: table[:min(maxRepeats, 1<<bits.Len(uint(len(table)))>>1)]}
	for length := range shortLine + 1 {
		for i := range r.masks[length] {
			r.masks[length][i] = 1<<(8*max(0, length-8*i)) - 1
		}
	}
	return r
}

// Add takes lines that each end in LF, and returns their number.
func (r *Repeats) Add(lines []byte) (count int64, err error) {
	count = record.Count(lines)
	size := int64(len(lines))
	if mostlyShort := size <= 2*shortLine*count; r.resting > 0 {
		r.resting -= size
	} else if mostlyShort {
		r.missed = 0
		if lines, err = r.addGroups(lines); err != nil {
			return 0, err
		}
		if size >= fewLines && 8*r.missed > 7*count {
			r.resting = restFactor * size
		}
	}
	for len(lines) > 0 {
		end := bytes.IndexByte(lines, '\n')
		if err := r.pass(lines[:end], 1); err != nil {
			return 0, err
		}
		lines = lines[end+1:]
	}
	return count, r.settle()
}

// addGroups returns the last lines, which are too near the end to be read as words.
func (r *Repeats) addGroups(lines []byte) (rest []byte, err error) {
	if r.held += int64(len(lines)); r.held > math.MaxInt32 {
		err = r.Flush()
	}
	if r.shift == 0 && len(lines) >= fewLines && len(r.table) > 1 {
		clear(r.table)
		r.shift, r.evicted = uint(bits.LeadingZeros64(uint64(len(r.table)-1))), make([]byte, 0, batchSize*shortLine)
		r.held = int64(len(lines))
	}
	if r.shift != 0 && len(lines) >= manyLines {
		r.warmTable()
	}
	for r.shift != 0 && err == nil {
		n := r.cutGroup(lines)
		if n == 0 {
			break
		}
		r.placeGroup(lines, n)
		for first := 0; first < n && err == nil; first += stride {
			err = r.passMissed(lines, first, r.countGroup(r.group[first:min(first+stride, n)]))
		}
		lines = lines[r.starts[n]:]
	}
	return lines, err
}

// warmTable loads the table in order, which is quicker than missing the cache all over it.
// The mapper has had the core since the last lines.
func (r *Repeats) warmTable() {
	table, touched := r.table, r.touched
	for i := 0; i < len(table); i += 2 {
		touched += table[i].count
	}
	r.touched = touched
}

// cutGroup finds the first lines, and returns their number.
func (r *Repeats) cutGroup(lines []byte) (n int) {
	for at := 0; n <= groupSize-stride && at+stride+shortLine <= len(lines); at += stride {
		feeds := lineFeeds((*[stride]byte)(lines[at:]))
		// Writing too many costs less than a loop whose end cannot be predicted.
		for next, left := n+1, feeds; left != 0; next += endsAtOnce {
			for i := range endsAtOnce {
				r.starts[next+i] = at + 1 + bits.TrailingZeros64(left)
				left &= left - 1
			}
		}
		n += bits.OnesCount64(feeds)
	}
	return n
}

// lineFeeds returns a bit for each LF.
func lineFeeds(text *[stride]byte) (feeds uint64) {
	const ones, low7, gather = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f, 0x0002040810204081
	for at := 0; at < stride; at += 8 {
		word := binary.LittleEndian.Uint64(text[at:]) ^ '\n'*ones
		tops := ^(word&low7 + low7 | word | low7)
		feeds = feeds>>8 | tops*gather&(0xff<<56)
	}
	return feeds
}

func (r *Repeats) placeGroup(lines []byte, n int) {
	shift := r.shift & 63
	for i := range r.group[:n] {
		size := r.starts[i+1] - r.starts[i]
		text, mask := (*[shortLine]byte)(lines[r.starts[i]:]), &r.masks[min(uint(size-1), shortLine+1)]
		a := binary.LittleEndian.Uint64(text[:]) & mask[0]
		b := binary.LittleEndian.Uint64(text[8:]) & mask[1]
		c := binary.LittleEndian.Uint64(text[16:]) & mask[2]
		line := &r.group[i]
		line.words[0], line.words[1], line.words[2], line.size = a, b, c, uint32(size)
		line.place = uint32((a*0x9e3779b97f4a7c15 + b*0xc2b2ae3d27d4eb4f + c*0x165667b19e3779f9) >> shift)
	}
}

// countGroup counts those of up to stride lines that are in their places, and returns a bit for each other one.
func (r *Repeats) countGroup(group []lookup) (missed uint64) {
	table := r.table
	for i := range group {
		line := &group[i]
		seen := &table[line.place]
		differences := (seen.words[0] ^ line.words[0]) | (seen.words[1] ^ line.words[1]) | (seen.words[2] ^ line.words[2]) | uint64(uint32(seen.size)^line.size)
		miss := (differences | -differences) >> 63
		seen.count += 1 - uint32(miss)
		missed |= miss << (i & 63)
	}
	return missed
}

func (r *Repeats) passMissed(lines []byte, first int, missed uint64) error {
	r.missed += int64(bits.OnesCount64(missed))
	for ; missed != 0; missed &= missed - 1 {
		i := first + bits.TrailingZeros64(missed)
		line := &r.group[i]
		switch seen := &r.table[line.place]; {
		case line.size > shortLine+1:
		case seen.words == line.words && uint32(seen.size) == line.size:
			seen.count++
			continue
		case seen.challenged != uint16(seen.count):
			seen.challenged = uint16(seen.count)
		default:
			if err := r.evict(seen); err != nil {
				return err
			}
			*seen = repeat{words: line.words, size: uint16(line.size)}
		}
		if err := r.pass(lines[r.starts[i]:r.starts[i+1]-1], 1); err != nil {
			return err
		}
	}
	return nil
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
	return r.pass(r.evicted[start:start+int(seen.size)-1], int64(seen.count))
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
