package shuffle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
)

// MaxPartitions is the most partitions that a run can hold.
const MaxPartitions = math.MaxUint16

// exhausted is the rank of a source at its end. No partition reaches it.
const exhausted = math.MaxUint64

// Stream yields the records of sorted sources in order.
type Stream struct {
	// Record is the current record. It is valid until the next call to Next.
	*Record
	cursors []cursor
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
}

// contender holds a cursor's partition and the first bytes of its key, which decide most matches.
type contender struct {
	rank   uint64
	cursor int
}

func newStream(sources ...source) *Stream {
	s := &Stream{cursors: make([]cursor, len(sources))}
	for i, from := range sources {
		s.cursors[i].source = from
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
	for node := (winner + len(tree)) >> 1; node > 0; node >>= 1 {
		rival := tree[node]
		loses := rival.rank < rank
		if rival.rank == rank {
			loses = rank != exhausted && s.before(rival.cursor, winner)
		}
		// Masks in place of a branch, which would be mispredicted half the time.
		var mask uint64
		if loses {
			mask = math.MaxUint64
		}
		ranks, cursors := (rank^rival.rank)&mask, (winner^rival.cursor)&int(mask)
		tree[node] = contender{rival.rank ^ ranks, rival.cursor ^ cursors}
		rank, winner = rank^ranks, winner^cursors
	}
	return s.crown(contender{rank, winner})
}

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
	if b.rank < a.rank || b.rank == a.rank && a.rank != exhausted && s.before(b.cursor, a.cursor) {
		a, b = b, a
	}
	s.tree[node] = b
	return a
}

func (s *Stream) before(i, j int) bool {
	a, b := &s.cursors[i], &s.cursors[j]
	if order := bytes.Compare(a.Key, b.Key); order != 0 {
		return order < 0
	}
	return bytes.Compare(a.Value, b.Value) < 0
}

// advance moves a cursor to its next record and returns its rank.
func (s *Stream) advance(position int) uint64 {
	c := &s.cursors[position]
	if len(c.rest) == 0 {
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
	return uint64(c.Partition)<<48 | leadingWord(c.Key)>>16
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
