package replay

import (
	"regexp"
	"sort"
	"strings"

	"github.com/jobflow/jobflow/flow/task"
)

// Verdict says what a mapper's failure depends on.
type Verdict string

// The verdicts.
const (
	// OneLine is a line on which, alone, the mapper fails as it did.
	OneLine Verdict = "line"
	// SeveralLines is a line on which it fails only after some before it.
	SeveralLines Verdict = "lines"
	// NoLine is a mapper that fails in the same way with no input at all.
	NoLine Verdict = "no-line"
	// NotTheMapper is a task whose mapper, run by itself, does not fail.
	NotTheMapper Verdict = "not-the-mapper"
	// Unsteady is a mapper that does not always do the same with the same input.
	Unsteady Verdict = "unsteady"
)

var number = regexp.MustCompile(`0x[[:xdigit:]]+|\d+`)

// symptom tells one failure from another, so that a piece of the input that fails for
// lack of its header, say, is not blamed. Numbers may be positions in the input.
func symptom(failure *task.Failure) string {
	if failure == nil {
		return ""
	}
	stderr := strings.TrimSpace(failure.Stderr)
	return failure.Message + "\n" + number.ReplaceAllString(stderr[strings.LastIndexByte(stderr, '\n')+1:], "0")
}

// narrow finds the first and last of the records that a failure needs. try runs the
// mapper on the records from one position up to, but without, another.
func narrow(records int, failure *task.Failure, try func(from, to int) *task.Failure) (verdict Verdict, first, last int) {
	whole := try(0, records)
	if whole == nil && !strings.HasPrefix(failure.Message, "mapper ") {
		return NotTheMapper, 0, 0
	} else if whole == nil {
		return Unsteady, 0, 0
	}
	fails := func(from, to int) bool { return symptom(try(from, to)) == symptom(whole) }
	if records == 0 || fails(0, 0) {
		return NoLine, 0, 0
	}
	// Most failures need one line, which halving finds with one more reading of the input.
	for end := records; end-first > 1; {
		if middle := (first + end) / 2; fails(first, middle) {
			end = middle
		} else {
			first = middle
		}
	}
	// A line that fails alone may pass after its header, so it must also end a start of the input that fails.
	if fails(first, first+1) && fails(0, first+1) && !fails(0, first) {
		return OneLine, first, first
	}
	last = sort.Search(records-1, func(i int) bool { return fails(0, i+1) })
	first = sort.Search(last, func(i int) bool { return !fails(i+1, last+1) })
	switch {
	case !fails(first, last+1) || fails(0, last):
		return Unsteady, 0, 0
	case first == last:
		return OneLine, first, last
	}
	return SeveralLines, first, last
}
