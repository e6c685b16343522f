// Package fold holds the built-in reducers that turn the values of a key into one.
// Their results do not depend on the order of the values, or on how they were combined.
package fold

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow/task"
)

// Fold is a built-in reducer, named as in a flow file.
type Fold string

// The folds.
const (
	None Fold = ""
	// Sum adds decimal numbers exactly.
	Sum Fold = "sum"
	// Count counts records. It is a Sum once Amount has made each record a 1.
	Count Fold = "count"
	// Aggregate is Hadoop's: each key starts with the name of a function and a colon.
	Aggregate Fold = "aggregate"
)

// Named returns the fold of that name, or None.
func Named(name string) Fold {
	if f := Fold(name); f == Sum || f == Count || f == Aggregate {
		return f
	}
	return None
}

// AnyOrder reports whether a Group may be given its values in any order.
func (f Fold) AnyOrder() bool { return f == Sum || f == Count }

// Merge says how the amounts of one key make one.
type Merge int

// The merges. A record that has no amount goes to a Group as it is.
const (
	NoAmount Merge = iota
	Total
	Highest
	Lowest
)

// Amount returns what a mapper's record brings to its key, as amount / 10^scale, if that is a small number.
func (f Fold) Amount(key, value []byte) (amount int64, scale int, merge Merge) {
	if f == Count {
		return 1, 0, Total
	}
	amount, scale, ok := parseSmall(value)
	if !ok {
		return 0, 0, NoAmount
	}
	if f != Aggregate {
		return amount, scale, Total
	}
	switch function, _ := functionOf(key); {
	case function == doubleSum || function == longSum && scale == 0:
		merge = Total
	case function == longMax && isWhole(value):
		merge = Highest
	case function == longMin && isWhole(value):
		merge = Lowest
	}
	return amount, scale, merge
}

// isWhole reports whether a number is written with no point and no exponent.
func isWhole(number []byte) bool {
	return !slices.ContainsFunc(number, func(b byte) bool { return b == '.' || b > '9' })
}

// Group folds the values of one key after another.
type Group struct {
	Fold     Fold
	function function
	key      []byte
	name     []byte
	// seen counts the values, or the distinct ones for uniqueCount.
	seen        int64
	total, term decimal
	best        int64
	text        []byte
	counts      map[string]int64
}

// Begin starts on a key, which must stay unchanged until the next.
func (g *Group) Begin(key []byte) error {
	g.function, g.key, g.name = exactSum, key, key
	g.seen, g.counts = 0, nil
	g.total.set(0, 0)
	if g.Fold != Aggregate {
		return nil
	}
	if g.function, g.name = functionOf(key); g.function == unknown {
		return &task.Failure{
			Class:   task.Fatal,
			Message: fmt.Sprintf("aggregate: the key %s does not start with a function and a colon", quote(key)),
			Hint:    "print lines such as LongValueSum:name<TAB>1; the functions are " + strings.Join(functionNames[longSum:], ", "),
		}
	}
	return nil
}

// Add takes a value that occurs count times. Equal values must come together, unless the fold takes AnyOrder.
func (g *Group) Add(value []byte, count int64) error {
	switch g.function {
	case exactSum, longSum, doubleSum:
		if !g.term.parse(value) || g.function == longSum && g.term.scale > 0 {
			return g.badNumber(value)
		}
		g.total.add(&g.term, count)
	case longMax, longMin:
		n, err := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
		if err != nil {
			return g.badNumber(value)
		}
		if g.seen == 0 || (n > g.best) == (g.function == longMax) {
			g.best = n
		}
	case stringMax, stringMin:
		if g.seen == 0 || (bytes.Compare(value, g.text) > 0) == (g.function == stringMax) {
			g.text = append(g.text[:0], value...)
		}
	case uniqueCount:
		if g.seen > 0 && bytes.Equal(value, g.text) {
			return nil
		}
		g.text = append(g.text[:0], value...)
	default:
		return g.addToHistogram(value, count)
	}
	g.seen++
	return nil
}

// Combines reports whether one value can stand for all that the key has had.
func (g *Group) Combines() bool { return g.function != uniqueCount && g.function != histogram }

// AppendCombined writes that value.
func (g *Group) AppendCombined(dst []byte) []byte {
	switch g.function {
	case longMax, longMin:
		return strconv.AppendInt(dst, g.best, 10)
	case stringMax, stringMin:
		return append(dst, g.text...)
	}
	return g.total.append(dst)
}

// Name returns the key of the result.
func (g *Group) Name() []byte { return g.name }

// AppendResult writes the value of the result.
func (g *Group) AppendResult(dst []byte) []byte {
	switch g.function {
	case doubleSum:
		// Past the range of a float64 the error comes with the infinity that Java would print.
		total, _ := strconv.ParseFloat(string(g.total.append(nil)), 64)
		return appendJavaDouble(dst, total)
	case uniqueCount:
		return strconv.AppendInt(dst, g.seen, 10)
	case histogram:
		return g.appendHistogram(dst)
	}
	return g.AppendCombined(dst)
}

func (g *Group) badNumber(value []byte) error {
	kind := "whole number"
	if g.function == exactSum || g.function == doubleSum {
		kind = "number"
	}
	failure := &task.Failure{
		Class:   task.Fatal,
		Message: fmt.Sprintf("%s: the value %s of the key %s is not a %s", g.Fold, quote(value), quote(g.key), kind),
		Hint:    "make the mapper print the key, a tab and one number, and leave out header lines",
	}
	switch {
	case len(value) == 0:
		failure.Hint = "a tab must part the key from the number; to count the lines of each key, use `reducer: count`"
	case bytes.ContainsRune(value, '\t'):
		failure.Hint = "the value is all that follows the key: if the key has several fields, set `key_fields`"
	}
	return failure
}

func quote(text []byte) string {
	const shown = 80
	if len(text) > shown {
		return fmt.Sprintf("%q...", text[:shown])
	}
	return fmt.Sprintf("%q", text)
}
