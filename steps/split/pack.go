package split

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/jobflow/jobflow/flow/task"
)

const (
	tasksPerSlot = 4
	// startCost is what opening a split and starting its mapper cost, in bytes of input.
	startCost = 64 << 10
	// expansion is how many times its size a compressed file is taken to hold.
	expansion = 4
	// cachedSpeedup is about how many times faster a split comes from the cache than from its mapper.
	cachedSpeedup = 32
	// messageRoom is the part of a message that a task's splits may fill.
	messageRoom = 400 << 10
)

// Content estimates the number of bytes of records in a split.
func Content(s task.Split) int64 {
	if Compressed(s.File) {
		return s.Length * expansion
	}
	return s.Length
}

func costOf(s task.Split) int64 {
	if s.Cached {
		return (Content(s) + startCost) / cachedSpeedup
	}
	return Content(s) + startCost
}

// travelsAlone reports whether merging a split's cached run with others would cost more than a task that only copies it.
func travelsAlone(s task.Split) bool { return s.Cached && Content(s) >= MinBlock }

// Pack shares out splits, in order, between tasks, and returns where each task's
// splits end. There are at least four tasks per slot if there are that many
// splits. A task gets at most limit splits, and several only within one block.
func Pack(splits []task.Split, slots, limit int) (ends []int) {
	var left int64
	for _, s := range splits {
		left += costOf(s)
	}
	wanted := tasksPerSlot * max(1, slots)
	for first := 0; first < len(splits); first = ends[len(ends)-1] {
		tasksLeft := max(1, wanted-len(ends))
		last := min(first+limit, len(splits)-(tasksLeft-1))
		count, cost := fill(splits[first:max(last, first+1)], left/int64(tasksLeft))
		ends, left = append(ends, first+count), left-cost
	}
	return ends
}

// LargestFirst returns the order in which to run what Pack made, so that no large task
// starts last and runs alone. Tasks of about the same size keep their order.
func LargestFirst(splits []task.Split, ends []int) []int {
	const classes = 4
	order, costs := make([]int, len(ends)), make([]int64, len(ends))
	first, largest := 0, int64(0)
	for i, end := range ends {
		for _, s := range splits[first:end] {
			costs[i] += costOf(s)
		}
		order[i], first, largest = i, end, max(largest, costs[i])
	}
	class := func(i int) int64 { return costs[i] * classes / (largest + 1) }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(class(b), class(a)) })
	return order
}

// fill takes the leading splits, at least one, whose cost comes nearest to share.
func fill(splits []task.Split, share int64) (count int, cost int64) {
	text := 0
	for i, s := range splits {
		own := costOf(s)
		text += messageSize(s.File)
		if i > 0 && (travelsAlone(s) || travelsAlone(splits[0]) || cost+own/2 > share || cost+own > MaxBlock || text > messageRoom) {
			return i, cost
		}
		cost += own
	}
	return len(splits), cost
}

// messageSize bounds the JSON of a split of file.
func messageSize(file *task.File) int {
	const fixed, escape = 256, len(`\u0000`)
	size := fixed
	for _, text := range [...]string{file.Path, file.Version, file.Origin.Path, file.Origin.Version, file.Name, file.Digest} {
		for i := range len(text) {
			if c := text[i]; c < ' ' || c >= utf8.RuneSelf || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
				size += escape
			} else {
				size++
			}
		}
	}
	return size
}
