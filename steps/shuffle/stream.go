package shuffle

import (
	"errors"
	"math"
)

// MaxPartitions is the most partitions that a run can hold.
const MaxPartitions = math.MaxUint16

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
	// lastKey and lastValue are copies of as much as ranks need of the record that ended the batch before.
	lastKey, lastValue []byte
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
	if rank < laterValue {
		return s.crown(contender{rank, winner})
	}
	for node := (winner + len(tree)) >> 1; node > 0; node >>= 1 {
		rival := tree[node]
		if rival.rank == rank {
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

// SameKey reports whether the current record has the key of the one before.
func (s *Stream) SameKey() bool { return s.tree[0].rank < laterKey }

// Stored reports whether the stream is one stored run, and so merges nothing.
func (s *Stream) Stored() bool { return len(s.cursors) == 1 && s.sorted == nil }

// Distinct reports whether it is known that no two records have the same key.
func (s *Stream) Distinct() bool { return s.sorted != nil && s.sorted.distinct }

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
	order, ofA, ofB := byKey, a.Key, b.Key
	if rank < laterKey || string(a.Key) == string(b.Key) {
		if s.AnyValueOrder || string(a.Value) == string(b.Value) {
			return i, contender{sameAt(j), j}
		}
		order, ofA, ofB = byValue, a.Value, b.Value
	}
	shared := commonPrefix(ofA, ofB)
	if shared < len(ofA) && (shared == len(ofB) || ofB[shared] < ofA[shared]) {
		return j, contender{order.of(ofA, shared), i}
	}
	return i, contender{order.of(ofB, shared), j}
}

// advance moves a cursor to its next record and ranks that against the one before.
func (s *Stream) advance(position int) uint64 {
	c := &s.cursors[position]
	partition, keyBefore, valueBefore := c.Partition, c.Key, c.Value
	if len(c.rest) == 0 {
		c.lastKey = append(c.lastKey[:0], keyBefore...)
		c.lastValue = append(c.lastValue[:0], valueBefore[:min(len(valueBefore), valueColumns*columnBytes)]...)
		keyBefore, valueBefore = c.lastKey, c.lastValue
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
	if shared := commonPrefix(keyBefore, c.Key); shared < len(c.Key) {
		return byKey.of(c.Key, shared)
	}
	if !s.AnyValueOrder {
		if shared := commonPrefix(valueBefore, c.Value); shared < len(c.Value) {
			return byValue.of(c.Value, shared)
		}
	}
	return sameAt(position)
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
