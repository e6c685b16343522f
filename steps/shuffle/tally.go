package shuffle

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
)

const (
	// An item is its amount (8 bytes), hash (4), length (2), tag (1) and text.
	itemHeader = 15
	// Longer texts seldom repeat, and go straight through.
	longestItem = 1 << 10
	firstSlots  = 1 << 8
	// A tally that misses seven times in eight over a trial rests for a while.
	// A trial is so many texts, or fewer if those that it missed reach trialBytes.
	trial       = 1 << 15
	trialBytes  = 512 << 10
	longestRest = 64 * trial
	// Texts are looked up in batches, so that their cache misses overlap.
	batchSize = 64
)

// With these tags, a tally keeps the highest or the lowest amount in place of the total.
const (
	HighestTag = math.MaxUint8 - iota
	LowestTag
)

// Tally adds up the amounts of equal texts as they arrive, so that only distinct
// ones need sorting. It passes on its totals when it is full or flushed, and steps
// aside while texts do not repeat, so one text may be passed on several times.
type Tally struct {
	pass func(text []byte, tag byte, amount int64) error
	seed maphash.Seed
	// A slot holds an item's hash above its position plus 1. The table grows into spare capacity.
	slots []uint64
	items []byte
	count int

	batch  [batchSize]addition
	queued int
	// touched keeps the loads that warm the cache from being optimised away.
	touched byte

	tried, missed, missedBytes int
	resting, rest              int
}

type addition struct {
	text   []byte
	amount int64
	hash   uint32
	tag    byte
}

// NewTally works in memory, and hands totals to pass, which must not keep the text.
func NewTally(memory []byte, pass func(text []byte, tag byte, amount int64) error) *Tally {
	memory = memory[:min(len(memory), math.MaxUint32)]
	slots := view[uint64](memory[:len(memory)/3])
	limit := 1 << bits.Len(uint(len(slots))) >> 1
	t := &Tally{pass: pass, seed: maphash.MakeSeed(), slots: slots[:0:limit], rest: trial}
	t.items = memory[len(memory)/3 : len(memory)/3 : len(memory)]
	t.rebuild(min(firstSlots, limit))
	return t
}

// Add adds an amount to the total of a text, which must stay unchanged until Settle.
// Texts with different tags are different.
func (t *Tally) Add(text []byte, tag byte, amount int64) error {
	if t.resting > 0 || len(text) > longestItem || len(t.slots) < 2 {
		t.resting--
		return t.pass(text, tag, amount)
	}
	a := &t.batch[t.queued]
	a.text, a.amount, a.hash, a.tag = text, amount, uint32(maphash.Bytes(t.seed, text)), tag
	if t.queued++; t.queued < batchSize {
		return nil
	}
	return t.Settle()
}

// Settle finishes with the texts that Add was given.
func (t *Tally) Settle() error {
	batch := t.batch[:t.queued]
	t.tried, t.queued = t.tried+t.queued, 0
	var positions [batchSize]uint32
	for i := range batch {
		positions[i] = uint32(t.slots[batch[i].hash&uint32(len(t.slots)-1)])
	}
	items, touched := t.items[:cap(t.items)], byte(0)
	for _, position := range positions[:len(batch)] {
		touched += items[position] + items[min(int(position)+itemHeader+8, len(items)-1)]
	}
	t.touched = touched
	for i := range batch {
		if err := t.add(&batch[i]); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tally) add(a *addition) error {
	text, tag, amount, hash := a.text, a.tag, a.amount, a.hash
	mask := uint32(len(t.slots) - 1)
	for i := hash & mask; t.slots[i] != 0; i = (i + 1) & mask {
		if uint32(t.slots[i]>>32) != hash {
			continue
		}
		item := t.items[uint32(t.slots[i])-1:]
		if item[14] != tag || string(itemText(item)) != string(text) {
			continue
		}
		total := int64(binary.LittleEndian.Uint64(item))
		if tag >= LowestTag {
			if (amount > total) == (tag == HighestTag) {
				binary.LittleEndian.PutUint64(item, uint64(amount))
			}
			return nil
		}
		if sum := total + amount; (sum < total) == (amount < 0) {
			binary.LittleEndian.PutUint64(item, uint64(sum))
			return nil
		}
		binary.LittleEndian.PutUint64(item, uint64(amount))
		return t.pass(text, tag, total)
	}
	return t.insert(text, tag, amount, hash)
}

func itemText(item []byte) []byte {
	return item[itemHeader : itemHeader+int(binary.LittleEndian.Uint16(item[12:]))]
}

func (t *Tally) insert(text []byte, tag byte, amount int64, hash uint32) error {
	t.judge(len(text))
	crowded := 2*(t.count+1) > len(t.slots)
	if crowded && len(t.slots) < cap(t.slots) {
		t.rebuild(min(4*len(t.slots), cap(t.slots)))
	} else if crowded || len(t.items)+itemHeader+len(text) > cap(t.items) {
		if err := t.empty(); err != nil {
			return err
		}
	}
	if len(t.items)+itemHeader+len(text) > cap(t.items) {
		return t.pass(text, tag, amount)
	}
	t.place(hash, len(t.items))
	t.items = binary.LittleEndian.AppendUint64(t.items, uint64(amount))
	t.items = binary.LittleEndian.AppendUint32(t.items, hash)
	t.items = binary.LittleEndian.AppendUint16(t.items, uint16(len(text)))
	t.items = append(append(t.items, tag), text...)
	t.count++
	return nil
}

// judge counts a miss, and ends the trial if it is due.
func (t *Tally) judge(size int) {
	t.missed, t.missedBytes = t.missed+1, t.missedBytes+size
	if t.tried < trial && t.missedBytes < trialBytes {
		return
	}
	if 8*t.missed > 7*t.tried {
		t.rest = min(4*t.rest, longestRest)
		t.resting = t.rest
	} else {
		t.rest = trial
	}
	t.tried, t.missed, t.missedBytes = 0, 0, 0
}

func (t *Tally) place(hash uint32, position int) {
	mask := uint32(len(t.slots) - 1)
	i := hash & mask
	for t.slots[i] != 0 {
		i = (i + 1) & mask
	}
	t.slots[i] = uint64(hash)<<32 | uint64(position+1)
}

func (t *Tally) rebuild(slots int) {
	t.slots = t.slots[:slots]
	clear(t.slots)
	for at := 0; at < len(t.items); at += itemHeader + len(itemText(t.items[at:])) {
		t.place(binary.LittleEndian.Uint32(t.items[at+8:]), at)
	}
}

// Flush passes on every total and empties the tally.
func (t *Tally) Flush() error {
	if err := t.Settle(); err != nil {
		return err
	}
	return t.empty()
}

func (t *Tally) empty() error {
	for rest := t.items; len(rest) > 0; {
		text := itemText(rest)
		if err := t.pass(text, rest[14], int64(binary.LittleEndian.Uint64(rest))); err != nil {
			return err
		}
		rest = rest[itemHeader+len(text):]
	}
	t.items, t.count = t.items[:0], 0
	t.rebuild(min(firstSlots, cap(t.slots)))
	return nil
}
