package ticks

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
)

// Selection is the schedules, and the steps of them, that a backfill covers.
type Selection struct {
	triggers []Trigger
	// partial holds the schedules of which only some steps are selected.
	partial map[string]bool
}

// Select covers the named steps and the unscheduled ones that depend on them, or else all.
func Select(f *flow.Flow, steps []string) (Selection, error) {
	triggers, err := Triggers(f)
	if err != nil {
		return Selection{}, err
	} else if len(triggers) == 0 {
		return Selection{}, errors.New("the flow has no schedule, so it has no ticks: add one, or run it for one time with jobflow run --at")
	} else if len(steps) == 0 {
		return Selection{triggers: triggers}, nil
	}
	var scheduled []string
	for _, t := range triggers {
		scheduled = union(scheduled, t.Steps)
	}
	for _, name := range steps {
		if !slices.Contains(scheduled, name) {
			return Selection{}, fmt.Errorf("no tick runs a step %q; ticks run %s", name, strings.Join(scheduled, ", "))
		}
	}
	selection, wanted := Selection{partial: map[string]bool{}}, withDependents(f, flow.Graph(f.Steps), steps...)
	for _, t := range triggers {
		if intersect(t.Steps, steps) {
			selection.partial[t.Step] = !contained(t.Steps, wanted)
			t.Steps = slices.DeleteFunc(t.Steps, func(name string) bool { return !slices.Contains(wanted, name) })
			selection.triggers = append(selection.triggers, t)
		}
	}
	return selection, nil
}

// Next returns the first tick later than after.
func (s Selection) Next(after time.Time) (first time.Time) {
	for _, t := range s.triggers {
		if tick := t.spec.Next(after); first.IsZero() || tick.Before(first) {
			first = tick
		}
	}
	return first
}

// Missing returns a claim on what has not succeeded of a tick, given its ended runs,
// and the open run that the claim must wait for, if there is one.
func (s Selection) Missing(ledger *Ledger, tick time.Time, past []Outcome) (claim Claim, obstacle string) {
	claim = Claim{Time: tick, Tick: history.Tick{Backfill: true}}
	var done, succeeded []string
	for _, outcome := range past {
		done, claim.Keep = union(done, outcome.Done), union(claim.Keep, outcome.Wrote)
		if outcome.State == flow.Succeeded {
			succeeded = union(succeeded, outcome.Due)
		}
	}
	var due []Trigger
	for _, t := range s.triggers {
		// A step added since does not undo a tick's success, but can be asked for by name.
		finished := contained(t.Steps, done) || s.partial == nil && slices.Contains(succeeded, t.Step)
		if finished || !t.spec.Next(tick.Add(-time.Second)).Equal(tick) {
			continue
		}
		due, claim.Steps = append(due, t), union(claim.Steps, t.Steps)
		if !s.partial[t.Step] {
			claim.Due = append(claim.Due, t.Step)
		}
	}
	for _, open := range ledger.Open {
		if open.Time.Equal(tick) && intersect(open.Steps, claim.Steps) {
			return claim, open.Run
		}
	}
	return claim, ledger.supplier(needsOf(due), tick)
}
