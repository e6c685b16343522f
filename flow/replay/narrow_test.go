package replay

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow/task"
)

func exit(stderr string) *task.Failure {
	return &task.Failure{Class: task.Program, Message: "mapper exited with status 1", Stderr: stderr}
}

func holds(spans []span, line int) bool {
	return slices.ContainsFunc(spans, func(s span) bool { return s.from <= line && line < s.to })
}

func TestTheFirstBadLineIsFoundInFewRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := rapid.IntRange(1, 1<<20).Draw(t, "records")
		bad := slices.Sorted(slices.Values(rapid.SliceOfN(rapid.IntRange(0, records-1), 1, 4).Draw(t, "bad")))
		runs := 0
		verdict, first, last := narrow(records, exit(""), func(spans ...span) *task.Failure {
			if runs++; slices.ContainsFunc(bad, func(line int) bool { return holds(spans, line) }) {
				return exit(fmt.Sprintf("bad record at 0x%x", runs))
			}
			return nil
		})
		if verdict != OneLine || first != bad[0] || last != bad[0] || runs > 25 {
			t.Fatalf("%s from %d to %d after %d runs, want line %d", verdict, first, last, runs, bad[0])
		}
	})
}

func TestVerdicts(t *testing.T) {
	when := func(failing bool, stderr string) *task.Failure {
		if failing {
			return exit(stderr)
		}
		return nil
	}
	headless := func(s []span) bool { return len(s) > 0 && !holds(s, 0) }
	calls := 0
	for name, c := range map[string]struct {
		try         func(...span) *task.Failure
		verdict     Verdict
		first, last int
	}{
		"always":      {func(...span) *task.Failure { return exit("no module") }, NoLine, 0, 0},
		"never again": {func(...span) *task.Failure { return nil }, Unsteady, 0, 0},
		"only once":   {func(...span) *task.Failure { calls++; return when(calls == 1, "") }, Unsteady, 0, 0},
		"a pair":      {func(s ...span) *task.Failure { return when(holds(s, 20) && holds(s, 70), "duplicate") }, SeveralLines, 20, 70},
		"another failure without the header": {func(s ...span) *task.Failure {
			return cmp.Or(when(headless(s), "KeyError"), when(holds(s, 70), "ValueError"))
		}, AfterHeader, 0, 70},
		"the same failure without the header": {func(s ...span) *task.Failure { return when(headless(s) || holds(s, 70), "bad") }, AfterHeader, 0, 70},
	} {
		if verdict, first, last := narrow(100, exit(""), c.try); verdict != c.verdict || first != c.first || last != c.last {
			t.Errorf("%s: %s from %d to %d, want %s from %d to %d", name, verdict, first, last, c.verdict, c.first, c.last)
		}
	}
	if verdict, _, _ := narrow(100, &task.Failure{Message: "combiner exited"}, func(...span) *task.Failure { return nil }); verdict != NotTheMapper {
		t.Errorf("a combiner's failure is %s", verdict)
	}
}
