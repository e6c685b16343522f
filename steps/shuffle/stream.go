package shuffle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
)

// MaxPartitions is the most partitions that a run can hold.
const MaxPartitions = math.MaxUint16

// A rank says how far a record lies beyond one that sorts before it (offset-value coding).
// Its top bits fall with the first column in which their keys differ, and the rest hold
// that column. Of two records ranked against the same one, the lower rank sorts first,
// and the other's rank holds against it too. So a merge compares no shared prefix twice.
const (
	columnBytes = 6
	columnBits  = 8 * columnBytes
	// Keys that agree for more columns than this all have the rank farOff.
	columns = 1<<(64-columnBits) - 3

	sameKey = 0
	farOff  = 1
	// laterPartition has the partition added to it.
	laterPartition = (columns + 1) << columnBits
	exhausted      = math.MaxUint64
)

// rankOf ranks a key against one that shares so many bytes with it, and is not the same.
func rankOf(key []byte, shared int) uint64 {
	column := uint(shared) / columnBytes
	if column >= columns {
		return farOff
	}
	return uint64(columns-column)<<columnBits | leadingWord(key[column*columnBytes:])>>(64-columnBits)
}

// Stream yields the records of sorted sources in order.
type Stream struct {
	// Record is the current record. It is valid until the next call to Next.
	*Record
	// AnyValueOrder lets the records of one key come in any order, which is quicker to merge.
	AnyValueOrder bool
	cursors       []cursor
	// tree is a tournament: tree[0] is the winner, and each other node the loser of its match.
	tree []contender
	// sorted is set if it is the only source, whose records can then be copied undecoded.
	sorted *sortedBuffer
	// explain turns the error of the source at a position into the stream's.
	explain func(position int, err error) error
	errs    []error
}

type cursor struct {
	Record
	source source
	rest   []byte
	// last is a copy of the key that ended the batch before.
	last []byte
}

// contender holds a cursor's rank against the record that last beat it or, as the winner, preceded it.
type contender struct {
	rank   uint64
	cursor int
}

func newStream(sources ...source) *Stream {
	s := &Stream{cursors: make([]cursor, len(sources))}
	for i, from := range sources {
		s.cursors[i].source, s.cursors[i].Partition = from, -1
	}
	return s
}

// Next moves to the next record and reports whether there is one. If not, see Err.
func (s *Stream) Next() bool {
	if s.tree == nil {
		return s.start()
	}
	if s.tree[0].rank == exhausted {
		return false
	}
	tree, winner := s.tree, s.tree[0].cursor
	rank := s.advance(winner)
	if s.mayComeNext(rank) {
		return s.crown(contender{rank, winner})
	}
	for node := (winner + len(tree)) >> 1; node > 0; node >>= 1 {
		rival := tree[node]
		if rival.rank == rank && !s.mayComeNext(rank) {
			winner, tree[node] = s.duel(rank, winner, rival.cursor)
			continue
		}
		// Masks in place of a branch, which would be mispredicted half the time.
		var mask uint64
		if rival.rank < rank {
			mask = math.MaxUint64
		}
		ranks, cursors := (rank^rival.rank)&mask, (winner^rival.cursor)&int(mask)
		tree[node] = contender{rival.rank ^ ranks, rival.cursor ^ cursors}
		rank, winner = rank^ranks, winner^cursors
	}
	return s.crown(contender{rank, winner})
}

// mayComeNext reports whether a record of that rank need not be compared with any other.
func (s *Stream) mayComeNext(rank uint64) bool { return s.AnyValueOrder && rank == sameKey }

// SameKey reports whether the current record has the key of the one before.
func (s *Stream) SameKey() bool { return s.tree[0].rank == sameKey }

// Stored reports whether the stream is one stored run, and so merges nothing.
func (s *Stream) Stored() bool { return len(s.cursors) == 1 && s.sorted == nil }

// Err returns what ended the stream early.
func (s *Stream) Err() error { return errors.Join(s.errs...) }

func (s *Stream) start() bool {
	if len(s.cursors) == 0 {
		return false
	}
	s.tree = make([]contender, len(s.cursors))
	return s.crown(s.play(1))
}

func (s *Stream) crown(winner contender) bool {
	if s.errs != nil {
		winner.rank = exhausted
	}
	s.tree[0], s.Record = winner, &s.cursors[winner.cursor].Record
	return winner.rank != exhausted
}

// play fills in the matches below a node and returns their winner.
func (s *Stream) play(node int) contender {
	if leaf := node - len(s.tree); leaf >= 0 {
		return contender{s.advance(leaf), leaf}
	}
	a, b := s.play(2*node), s.play(2*node+1)
	if a.rank == b.rank {
		a.cursor, b = s.duel(a.rank, a.cursor, b.cursor)
	} else if b.rank < a.rank {
		a, b = b, a
	}
	s.tree[node] = b
	return a
}

// duel decides between two cursors of equal rank, and ranks the loser against the winner.
func (s *Stream) duel(rank uint64, i, j int) (winner int, loser contender) {
	if rank == exhausted {
		return i, contender{exhausted, j}
	}
	a, b := &s.cursors[i], &s.cursors[j]
	if rank != sameKey {
		switch shared := commonPrefix(a.Key, b.Key); {
		case shared < len(a.Key) && (shared == len(b.Key) || b.Key[shared] < a.Key[shared]):
			return j, contender{rankOf(a.Key, shared), i}
		case shared < len(b.Key):
			return i, contender{rankOf(b.Key, shared), j}
		}
	}
	if !s.AnyValueOrder && bytes.Compare(b.Value, a.Value) < 0 {
		i, j = j, i
	}
	return i, contender{sameKey, j}
}

// advance moves a cursor to its next record and ranks that against the one before.
func (s *Stream) advance(position int) uint64 {
	c := &s.cursors[position]
	partition, before := c.Partition, c.Key
	if len(c.rest) == 0 {
		c.last = append(c.last[:0], before...)
		before = c.last
		var err error
		if c.Partition, c.rest, err = c.source.next(); len(c.rest) == 0 {
			return s.end(position, err)
		}
	}
	rest := c.rest
	key, value, end, count := measure(rest)
	if end < 0 {
		return s.end(position, errCorrupt)
	}
	c.Key, c.Value, c.Count, c.rest = rest[key:value], rest[value:end], count, rest[end:]
	if c.Partition != partition {
		return laterPartition + uint64(c.Partition)
	}
	if shared := commonPrefix(before, c.Key); shared < len(c.Key) {
		return rankOf(c.Key, shared)
	}
	return sameKey
}

func (s *Stream) end(position int, err error) uint64 {
	if err != nil {
		if s.explain != nil {
			err = s.explain(position, err)
		}
		s.errs = append(s.errs, err)
	}
	return exhausted
}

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
