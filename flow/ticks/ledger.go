package ticks

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
)

// Claim is a tick that has been given a run.
type Claim struct {
	Time time.Time `json:"time"`
	history.Tick
	Steps []string `json:"steps"`
	Run   string   `json:"run"`
	// Claimed is when. The process that claimed the tick submits the run at once, if it lives.
	Claimed time.Time         `json:"claimed"`
	Params  map[string]string `json:"params,omitempty"`
	// Keep names the steps whose outputs, from an earlier run of this tick, are to stand.
	Keep []string `json:"keep,omitempty"`
	// Ended names the steps that the reader has seen end.
	Ended []string `json:"-"`
}

func (c *Claim) runs(steps []string) bool {
	return slices.ContainsFunc(steps, func(name string) bool { return slices.Contains(c.Steps, name) && !slices.Contains(c.Ended, name) })
}

// Ledger is the ticks of one flow that are owed or running. Its methods do no I/O.
type Ledger struct {
	// Serial makes each write differ, and so have a version of its own.
	Serial  int                `json:"serial"`
	Cursors map[string]*cursor `json:"cursors"`
	// Open holds the claims whose runs have not been seen to end.
	Open []Claim `json:"open,omitempty"`

	version string
	stored  []byte
}

// Accrue takes in the ticks that have fallen due; those before awake were missed. A
// schedule that is new starts now. It returns the schedules that skipped a tick.
func (l *Ledger) Accrue(triggers []Trigger, awake, now time.Time) (skipped []string) {
	for _, t := range triggers {
		if l.Cursors[t.Step] == nil {
			l.Cursors[t.Step] = &cursor{line: t.line(), Next: t.spec.Next(now)}
		}
		running := slices.ContainsFunc(l.Open, func(c Claim) bool { return !c.Backfill && slices.Contains(c.Due, t.Step) && c.runs(t.Steps) })
		if l.Cursors[t.Step].accrue(t.Schedule, awake, now, running) {
			skipped = append(skipped, t.Step)
		}
	}
	return skipped
}

// Revise follows Accrue, and makes these the flow's schedules from now on. A server does so once
// for each version that it reads, so that two with different versions do not undo each other.
func (l *Ledger) Revise(triggers []Trigger, now time.Time) {
	maps.DeleteFunc(l.Cursors, func(step string, _ *cursor) bool {
		return !slices.ContainsFunc(triggers, func(t Trigger) bool { return t.Step == step })
	})
	for _, t := range triggers {
		if c := l.Cursors[t.Step]; !c.equal(t.line()) {
			c.line, c.Next = t.line(), t.spec.Next(now)
		}
	}
}

// Ready returns the time of the oldest owed tick that may start.
func (l *Ledger) Ready(triggers []Trigger) (tick time.Time, found bool) {
	for _, t := range triggers {
		if oldest := l.Cursors[t.Step].oldest(); !oldest.IsZero() && (!found || oldest.Before(tick)) && l.obstacle(triggers, oldest) == "" {
			tick, found = oldest, true
		}
	}
	return tick, found
}

// obstacle says what an owed tick waits for, if anything.
func (l *Ledger) obstacle(triggers []Trigger, tick time.Time) string {
	due := slices.DeleteFunc(slices.Clone(triggers), func(t Trigger) bool { return !l.Cursors[t.Step].owes(tick) })
	for _, t := range due {
		if l.Cursors[t.Step].owesBefore(tick) {
			return "earlier ticks of " + t.Steps[0]
		}
		for _, open := range l.Open {
			if t.Overlap != flow.OverlapAllow && !open.Backfill && open.runs(t.Steps) {
				return "run " + open.Run
			}
		}
	}
	needs := needsOf(due)
	if run := l.supplier(needs, tick); run != "" {
		return "run " + run
	}
	for _, t := range triggers {
		if intersect(t.Steps, needs) && l.Cursors[t.Step].owesBefore(tick) {
			return "earlier ticks of " + t.Steps[0]
		}
	}
	return ""
}

// needsOf returns the steps whose earlier ticks a tick waits for. A step that is in the
// tick counts too, for a daily report reads every hour, unless its reader may overlap.
func needsOf(due []Trigger) (needs []string) {
	for _, t := range due {
		for _, need := range t.needs {
			inTick := slices.ContainsFunc(due, func(other Trigger) bool { return slices.Contains(other.Steps, need) })
			if !inTick || t.Overlap != flow.OverlapAllow {
				needs = append(needs, need)
			}
		}
	}
	return needs
}

// supplier returns a run of an earlier tick in which one of the steps has not ended.
func (l *Ledger) supplier(steps []string, tick time.Time) string {
	for _, open := range l.Open {
		if open.Time.Before(tick) && open.runs(steps) {
			return open.Run
		}
	}
	return ""
}

// Take marks a ready tick as no longer owed, and returns what it has to run, for
// Admit. That is nothing if a backfill was first; past is the tick's ended runs.
func (l *Ledger) Take(triggers []Trigger, tick time.Time, past []Outcome) Claim {
	claim := Claim{Time: tick}
	var served []string
	for _, outcome := range past {
		served, claim.Keep = union(served, outcome.Steps), union(claim.Keep, outcome.Wrote)
	}
	for _, open := range l.Open {
		if open.Time.Equal(tick) {
			served = union(served, open.Steps)
		}
	}
	for _, t := range triggers {
		if c := l.Cursors[t.Step]; c.oldest().Equal(tick) {
			if c.dropOldest(); !contained(t.Steps, served) {
				claim.Due, claim.Steps = append(claim.Due, t.Step), union(claim.Steps, t.Steps)
			}
		}
	}
	return claim
}

// Admit adds a claim. It holds once the ledger has been written.
func (l *Ledger) Admit(claim Claim) {
	l.Open = append(l.Open, claim)
	for _, step := range claim.Due {
		if !claim.Backfill {
			l.Cursors[step].LastRun = claim.Run
		}
	}
}

// Standing is how one schedule stands.
type Standing struct {
	Trigger
	Next time.Time `json:"next"`
	// Owed counts the ticks that are due and have not started, up to 1,000.
	Owed   int       `json:"owed"`
	Oldest time.Time `json:"oldest_owed,omitzero"`
	// Waiting says why the oldest has not started.
	Waiting string `json:"waiting,omitempty"`
	LastRun string `json:"last_run,omitempty"`
}

// Standings follows Accrue, and returns how each schedule stands.
func (l *Ledger) Standings(triggers []Trigger) []Standing {
	standings := make([]Standing, len(triggers))
	for i, t := range triggers {
		c := l.Cursors[t.Step]
		standings[i] = Standing{Trigger: t, Next: c.Next, Owed: c.countOwed(), Oldest: c.oldest(), LastRun: c.LastRun}
		if len(c.Owed) > 0 {
			standings[i].Waiting = l.obstacle(triggers, c.oldest())
		}
	}
	return standings
}

// parse reads the schedules of a ledger that was stored.
func (l *Ledger) parse() error {
	if l.Cursors == nil {
		l.Cursors = map[string]*cursor{}
	}
	for step, c := range l.Cursors {
		if c == nil {
			return fmt.Errorf("the schedule of %q is empty", step)
		} else if err := c.parse(); err != nil {
			return err
		}
		for i := range c.Owed {
			if err := c.Owed[i].parse(); err != nil {
				return err
			}
		}
	}
	return nil
}
