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
	// AfterHeader is a line on which it fails once it has read the split's first.
	AfterHeader Verdict = "after-header"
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

// span is the records from one position up to, but without, another.
type span struct{ from, to int }

// narrow finds the first and last of the records that a failure needs. try runs the mapper on some.
func narrow(records int, failure *task.Failure, try func(...span) *task.Failure) (verdict Verdict, first, last int) {
	whole := try(span{0, records})
	if whole == nil && !strings.HasPrefix(failure.Message, "mapper ") {
		return NotTheMapper, 0, 0
	} else if whole == nil {
		return Unsteady, 0, 0
	}
	fails := func(spans ...span) bool { return symptom(try(spans...)) == symptom(whole) }
	if records == 0 || fails() {
		return NoLine, 0, 0
	}
	// Most failures need one line, or a header too, and halving finds those with one more reading of the input.
	for header, verdict := range []Verdict{OneLine, AfterHeader} {
		line := header
		for end := records; end-line > 1; {
			if middle := (line + end) / 2; fails(span{0, header}, span{line, middle}) {
				end = middle
			} else {
				line = middle
			}
		}
		// A line that fails out of its place may pass in it, so it must also be where the input begins to fail.
		if line < records && fails(span{0, header}, span{line, line + 1}) && fails(span{0, line + 1}) && !fails(span{0, line}) {
			if verdict == OneLine {
				first = line
			}
			return verdict, first, line
		}
	}
	last = sort.Search(records-1, func(i int) bool { return fails(span{0, i + 1}) })
	first = sort.Search(last, func(i int) bool { return !fails(span{i + 1, last + 1}) })
	switch {
	case !fails(span{first, last + 1}) || fails(span{0, last}):
		return Unsteady, 0, 0
	case first == last:
		return OneLine, first, last
	}
	return SeveralLines, first, last
}
