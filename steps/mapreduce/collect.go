package mapreduce

import (
	"bytes"

	"github.com/jobflow/jobflow/steps/fold"
	"github.com/jobflow/jobflow/steps/hadoop"
	"github.com/jobflow/jobflow/steps/keyorder"
	"github.com/jobflow/jobflow/steps/record"
	"github.com/jobflow/jobflow/steps/shuffle"
)

// A tallied text is a whole line, whose amount counts its occurrences, or else
// a key. Then its amount is an extreme, or a sum whose tag is sumTag plus its scale.
const (
	lineTag = iota
	sumTag
	// This does not compile if a sum could have an extreme's tag.
	_ = uint(shuffle.LowestTag - 1 - sumTag - fold.MaxScale)
)

// collector takes what a command prints, and gives it back partitioned and sorted.
// Lines go through repeats and a tally first, so a line that repeats is cut and sorted once.
type collector struct {
	format        record.KeyFormat
	keepSeparator bool
	order         keyorder.Order
	partition     keyorder.Partitioner
	// check is of the fold that will read the records, if any.
	check   fold.Group
	repeats *shuffle.Repeats
	tally   *shuffle.Tally
	sorter  *shuffle.Sorter
	records int64

	sortKey, number []byte
}

func (e *execution) newCollector(memory []byte, fields hadoop.Fields, f fold.Fold, partition keyorder.Partitioner, partitions int) *collector {
	c := &collector{format: keyFormat(fields), order: e.order, partition: partition, check: fold.Group{Fold: f}}
	share := len(memory) / 6
	c.tally = shuffle.NewTally(memory[:share-share/32], c.addTallied)
	c.repeats = shuffle.NewRepeats(memory[share-share/32:share], c.addLine, c.tally.Settle)
	c.sorter = shuffle.NewSorter(memory[share:], partitions, e.Temp)
	return c
}

// addLines is a sink.
func (c *collector) addLines(lines []byte) error {
	count, err := c.repeats.Add(lines)
	c.records += count
	return err
}

// addLine takes a line that occurs count times.
func (c *collector) addLine(line []byte, count int64) error {
	if c.check.Fold == fold.None {
		return c.tally.Add(line, lineTag, count)
	}
	key, value := c.format.Cut(line)
	switch amount, scale, merge := c.check.Fold.Amount(key, value); {
	// A count has 31 bits, so with so small an amount the product cannot overflow.
	case merge == fold.Total && (count == 1 || amount == int64(int32(amount))):
		return c.tally.Add(key, sumTag+byte(scale), amount*count)
	case merge == fold.Highest:
		return c.tally.Add(key, shuffle.HighestTag, amount)
	case merge == fold.Lowest:
		return c.tally.Add(key, shuffle.LowestTag, amount)
	}
	// Only sum and aggregate get this far.
	if len(bytes.Trim(line, " \t")) == 0 {
		return nil
	}
	if err := c.verify(key, value); err != nil {
		return err
	}
	return c.tally.Add(line, lineTag, count)
}

// verify finds a record that the fold will refuse while its split can still be named.
func (c *collector) verify(key, value []byte) error {
	if err := c.check.Begin(key); err != nil {
		return err
	}
	return c.check.Add(value, 1)
}

// addPair takes a record that is already cut.
func (c *collector) addPair(key, value []byte) error {
	c.records++
	if c.check.Fold == fold.Count {
		value = []byte("1")
	}
	return c.sort(key, value, 1)
}

func (c *collector) addTallied(text []byte, tag byte, amount int64) error {
	if tag != lineTag {
		scale := 0
		if tag < shuffle.LowestTag {
			scale = int(tag - sumTag)
		}
		c.number = fold.AppendAmount(c.number[:0], amount, scale)
		return c.sort(text, c.number, 1)
	}
	key, value := c.format.Cut(text)
	if c.keepSeparator {
		value = text[len(key):]
	}
	return c.sort(key, value, amount)
}

func (c *collector) sort(key, value []byte, count int64) error {
	sortKey := c.order.SortKey(&c.sortKey, key)
	return c.sorter.Add(c.partition(key, sortKey), sortKey, value, count)
}

// sorted returns all that was added, until the sorter is reset.
func (c *collector) sorted() (*shuffle.Stream, error) {
	if err := c.repeats.Flush(); err != nil {
		return nil, err
	}
	if err := c.tally.Flush(); err != nil {
		return nil, err
	}
	return c.sorter.Sorted(), nil
}
