package shuffle

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const (
	entrySize = 16
	// wordBytes is how many bytes of a key or value one word holds.
	wordBytes = 7
	// Up to fewWords entries are left to insertion sort, and up to fewRecords
	// that tie are compared directly.
	fewWords   = 24
	fewRecords = 4
	digitBits  = 11
	// warmed is how many records are brought into the cache at once.
	warmed = 32
)

// entry stands for the record at arena[at:at+size] while it is sorted.
type entry struct {
	word     uint64
	at, size uint32
}

// sortWord returns a number that orders texts by their first wordBytes bytes. Its last
// byte is the text's length, or one more than wordBytes if the text goes on.
func sortWord(text []byte) uint64 {
	return leadingWord(text)&^0xff | uint64(min(len(text), wordBytes+1))
}

// warm loads the first entries' records, so that their cache misses overlap. Go has no
// prefetch, so the caller must keep the result, or the loads are optimised away.
func warm(arena []byte, entries []entry) (touched byte) {
	for _, e := range entries[:min(warmed, len(entries))] {
		touched += arena[e.at] + arena[e.at+e.size/2] + arena[e.at+e.size-1]
	}
	return touched
}

// place is a position in the key or in the value of a record.
type place struct {
	inValue bool
	depth   int
}

// ordering sorts entries by a radix sort on their words. Entries that tie get the
// next word of their records and are sorted again, so a record's bytes are read
// only as far as they matter.
type ordering struct {
	arena   []byte
	scratch []entry
	starts  [1 << digitBits]uint32
	// keysTied says that two records had the same key.
	keysTied bool
	touched  byte
}

// sort orders entries whose records are equal before from, and whose words start there.
func (o *ordering) sort(entries []entry, from place) {
	o.distribute(entries)
	insertByWord(entries)
	for start, end, cold := 0, 1, 0; start < len(entries); start, end = end, end+1 {
		word := entries[start].word
		for end < len(entries) && entries[end].word == word {
			end++
		}
		if end-start > 1 && end > cold {
			cold = min(start+2*warmed, len(entries))
			o.warmTies(entries[start:cold])
		}
		switch {
		case end-start == 1:
		case word&0xff > wordBytes:
			o.breakTie(entries[start:end], place{from.inValue, from.depth + wordBytes})
		case !from.inValue:
			o.keysTied = true
			o.breakTie(entries[start:end], place{inValue: true})
		}
	}
}

// warmTies is warm for the entries that tie, whose groups are often too small to be warmed one by one.
func (o *ordering) warmTies(entries []entry) {
	touched := o.touched
	for i := 1; i < len(entries); i++ {
		a, b := entries[i-1], entries[i]
		if a.word != b.word {
			a.at, b.at = 0, 0
		}
		touched += o.arena[a.at] + o.arena[b.at]
	}
	o.touched = touched
}

func (o *ordering) breakTie(entries []entry, from place) {
	if len(entries) <= fewRecords {
		o.insertByRecord(entries, from)
		return
	}
	if !o.loadWords(entries, from) && entries[0].word&0xff > wordBytes {
		from.depth += o.sharedLength(entries, from)
		o.loadWords(entries, from)
	}
	o.sort(entries, from)
}

// loadWords reports whether the words differ.
func (o *ordering) loadWords(entries []entry, from place) bool {
	var differences uint64
	for i := range entries {
		if i%warmed == 0 {
			o.touched += warm(o.arena, entries[i:])
		}
		entries[i].word = sortWord(o.text(entries[i], from))
		differences |= entries[i].word ^ entries[0].word
	}
	return differences != 0
}

// sharedLength returns how many bytes all entries share, to cross a long common prefix in one pass.
func (o *ordering) sharedLength(entries []entry, from place) int {
	shared := o.text(entries[0], from)
	for _, e := range entries[1:] {
		if text := o.text(e, from); !bytes.HasPrefix(text, shared) {
			shared = shared[:commonPrefix(shared, text)]
		}
	}
	return len(shared)
}

func commonPrefix(a, b []byte) int {
	limit := min(len(a), len(b))
	// Reading past the length is cheaper than a loop over the last bytes.
	a, b = a[:cap(a)], b[:cap(b)]
	n := 0
	if len(a) >= 16 && len(b) >= 16 {
		// Most keys part within two words, and where cannot be predicted.
		first := bits.TrailingZeros64(binary.LittleEndian.Uint64(a) ^ binary.LittleEndian.Uint64(b))
		second := bits.TrailingZeros64(binary.LittleEndian.Uint64(a[8:]) ^ binary.LittleEndian.Uint64(b[8:]))
		if n = (first + second&-(first>>6)) / 8; n < 16 {
			return min(n, limit)
		}
	}
	for ; n < limit && n+8 <= len(a) && n+8 <= len(b); n += 8 {
		if differences := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); differences != 0 {
			return min(limit, n+bits.TrailingZeros64(differences)/8)
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return min(n, limit)
}

// text returns the rest of the key or value at a place.
func (o *ordering) text(e entry, from place) []byte {
	record := o.arena[e.at:]
	key, value, end, _ := measure(record)
	if from.inValue {
		return record[value+from.depth : end]
	}
	return record[key+from.depth : value]
}

func (o *ordering) insertByRecord(entries []entry, from place) {
	for i := 1; i < len(entries); i++ {
		for j := i; j > 0 && o.before(entries[j], entries[j-1], from); j-- {
			entries[j], entries[j-1] = entries[j-1], entries[j]
		}
	}
}

func (o *ordering) before(a, b entry, from place) bool {
	order := bytes.Compare(o.text(a, from), o.text(b, from))
	if order == 0 && !from.inValue {
		o.keysTied = true
		return o.before(a, b, place{inValue: true})
	}
	return order < 0
}

// distribute orders entries by word, except within stretches of up to fewWords.
func (o *ordering) distribute(entries []entry) {
	if len(entries) <= fewWords {
		return
	}
	var differences uint64
	ascending, previous := true, entries[0].word
	for _, e := range entries {
		differences |= e.word ^ previous
		ascending = ascending && previous <= e.word
		previous = e.word
	}
	if ascending {
		return
	}
	width := min(bits.Len(uint(len(entries))), digitBits)
	shift := uint(max(0, bits.Len64(differences)-width)) & 63
	o.scatter(entries, shift, 1<<width-1)
	for start := 0; start+fewWords < len(entries); {
		digit, end := entries[start].word>>shift, start+fewWords
		if entries[end].word>>shift != digit {
			start++
			continue
		}
		for end < len(entries) && entries[end].word>>shift == digit {
			end++
		}
		o.distribute(entries[start:end])
		start = end
	}
}

// scatter is a counting sort by one digit of the words.
func (o *ordering) scatter(entries []entry, shift uint, mask uint64) {
	mask &= 1<<digitBits - 1
	shift &= 63
	starts := &o.starts
	clear(starts[:mask+1])
	for _, e := range entries {
		starts[e.word>>shift&mask]++
	}
	var sum uint32
	for digit, count := range starts[:mask+1] {
		starts[digit], sum = sum, sum+count
	}
	scratch := o.scratch[:len(entries)]
	for _, e := range entries {
		start := &starts[e.word>>shift&mask]
		scratch[*start] = e
		*start++
	}
	copy(entries, scratch)
}

func insertByWord(entries []entry) {
	for i := 1; i < len(entries); i++ {
		e, j := entries[i], i
		for ; j > 0 && entries[j-1].word > e.word; j-- {
			entries[j] = entries[j-1]
		}
		entries[j] = e
	}
}
