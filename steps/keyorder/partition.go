package keyorder

import (
	"bytes"
	"math"
	"sort"
	"unicode/utf16"
	"unicode/utf8"
)

// Partitioner picks a key's partition, from the key or from its sort key.
type Partitioner func(key, sortKey []byte) int

// Single puts every key in partition 0.
func Single(_, _ []byte) int { return 0 }

// ByHash is Hadoop's HashPartitioner.
func ByHash(partitions int) Partitioner {
	return func(key, _ []byte) int { return bucket(hash(1, key), partitions) }
}

// ByFields is Hadoop's KeyFieldBasedPartitioner, which sees keys as Java strings.
func ByFields(fields Fields, partitions int) Partitioner {
	return func(key, _ []byte) int {
		if !utf8.Valid(key) {
			key = asJavaDecodes(key)
		}
		var h uint32
		if len(fields.Spec) == 0 {
			for _, unit := range utf16.Encode(bytes.Runes(key)) {
				h = 31*h + uint32(unit)
			}
		}
		for _, k := range fields.Spec {
			h = hash(h, fields.stretch(key, k))
		}
		return bucket(h, partitions)
	}
}

// ByRange starts a new partition at each of the ascending boundaries, which are sort keys.
func ByRange(boundaries [][]byte) Partitioner {
	return func(_, sortKey []byte) int {
		return sort.Search(len(boundaries), func(i int) bool { return bytes.Compare(sortKey, boundaries[i]) < 0 })
	}
}

func bucket(h uint32, partitions int) int { return int(h & math.MaxInt32 % uint32(partitions)) }

// hash continues h = 31*h + b over signed bytes, four at a time.
func hash(h uint32, text []byte) uint32 {
	for ; len(text) >= 4; text = text[4:] {
		h = 31*31*31*31*h + 31*31*31*signed(text[0]) + 31*31*signed(text[1]) + 31*signed(text[2]) + signed(text[3])
	}
	for _, b := range text {
		h = 31*h + signed(b)
	}
	return h
}

func signed(b byte) uint32 { return uint32(int8(b)) }

// asJavaDecodes replaces each broken UTF-8 sequence with one U+FFFD, where Go would write one a byte.
func asJavaDecodes(text []byte) []byte {
	var out []byte
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			size = brokenLength(text)
		}
		out, text = utf8.AppendRune(out, r), text[size:]
	}
	return out
}

// brokenLength measures the longest start of text that could begin a character or a surrogate.
func brokenLength(text []byte) int {
	const surrogateLead = 0xed
	n := 1
	for n < min(len(text), 3) && !utf8.RuneStart(text[n]) && (text[0] == surrogateLead || !utf8.FullRune(text[:n+1])) {
		n++
	}
	return n
}
