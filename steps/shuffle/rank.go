package shuffle

import (
	"encoding/binary"
	"math"
)

// A rank says how far a record lies beyond one that sorts before it (offset-value coding).
// Its top bits fall with the first column in which they differ, of the key or else of the
// value, and the rest hold that column. Of two records ranked against the same one, the lower
// rank sorts first, and the other's rank holds against it too. So a merge compares no shared
// prefix twice.
const (
	columnBytes = 6
	columnBits  = 8 * columnBytes
	// Texts that agree for more columns than these all have the lowest rank of their kind.
	valueColumns = 1 << 8
	keyColumns   = 1<<(64-columnBits) - valueColumns - 5

	laterValue = 1 << columnBits
	laterKey   = laterValue + (valueColumns+1)<<columnBits
	// laterPartition has the partition added to it.
	laterPartition = laterKey + (keyColumns+1)<<columnBits
	exhausted      = math.MaxUint64
)

// ranking is the range of ranks for keys, or for values.
type ranking struct{ lowest, columns uint64 }

var byKey, byValue = ranking{laterKey, keyColumns}, ranking{laterValue, valueColumns}

// of ranks a text against an earlier one that shares so many bytes with it.
func (r ranking) of(text []byte, shared int) uint64 {
	column := uint64(shared) / columnBytes
	if column >= r.columns {
		return r.lowest
	}
	return r.lowest + (r.columns-column)<<columnBits | leadingWord(text[column*columnBytes:])>>(64-columnBits)
}

// sameAt ranks a cursor's record against an equal one. Each cursor has a rank of its own
// for that, below laterValue, so that there is no tie to break.
func sameAt(cursor int) uint64 { return uint64(cursor) }

// leadingWord returns the first 8 bytes of text as a number, padded with zeros.
func leadingWord(text []byte) uint64 {
	if cap(text) >= 8 {
		// Reading past the length is cheaper than a loop, and the excess is masked off.
		return binary.BigEndian.Uint64(text[:8]) &^ (math.MaxUint64 >> (8 * uint(len(text))))
	}
	var padded [8]byte
	copy(padded[:], text)
	return binary.BigEndian.Uint64(padded[:])
}
