package ticks

import (
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/schedule"
)

// mostCounted is where the counting of owed ticks stops.
const mostCounted = 1000

// line is a schedule's times. It is stored as its text.
type line struct {
	Cron     string `json:"cron"`
	Timezone string `json:"timezone,omitempty"`
	spec     schedule.Spec
}

func (t *Trigger) line() line { return line{Cron: t.Cron, Timezone: t.Timezone, spec: t.spec} }

func (l *line) parse() (err error) {
	l.spec, err = schedule.Parse(l.Cron, l.Timezone)
	return err
}

func (l *line) equal(other line) bool { return l.Cron == other.Cron && l.Timezone == other.Timezone }

// from returns the first tick at or after t.
func (l *line) from(t time.Time) time.Time { return l.spec.Next(t.Add(-time.Nanosecond)) }

// latest returns the last tick at or before now. There must be one.
func (l *line) latest(now time.Time) time.Time {
	window := time.Second
	for l.spec.Next(now.Add(-window)).After(now) {
		window *= 2
	}
	tick := l.spec.Next(now.Add(-window))
	for next := l.spec.Next(tick); !next.After(now); next = l.spec.Next(tick) {
		tick = next
	}
	return tick
}

// span is an unbroken series of ticks, so that a backlog of any length is stored in a few bytes.
type span struct {
	line
	First time.Time `json:"first"`
	Until time.Time `json:"until"`
}

// cursor is how far one schedule has been served.
type cursor struct {
	line
	// Next is the first tick that has not fallen due.
	Next time.Time `json:"next"`
	// Owed holds the ticks that have, and are still to start, oldest first.
	Owed []span `json:"owed,omitempty"`
	// LastRun is the run of the latest tick to start.
	LastRun string `json:"last_run,omitempty"`
}

// accrue takes in the ticks that have fallen due. Those before awake were missed.
// It reports whether one was skipped because an earlier one is running or owed.
func (c *cursor) accrue(policy flow.Schedule, awake, now time.Time, running bool) (skipped bool) {
	if c.Next.After(now) {
		return false
	}
	timely := c.Next
	if timely.Before(awake) {
		timely = c.from(awake)
		if policy.Catchup == flow.CatchupAll {
			c.owe(c.Next, awake.Add(-time.Nanosecond))
		} else if policy.Catchup == flow.CatchupLatest && timely.After(now) {
			c.owe(c.latest(now), now)
		}
	}
	c.Next = c.spec.Next(now)
	switch {
	case timely.After(now):
	case policy.Overlap != flow.OverlapSkip:
		c.owe(timely, now)
	case running || len(c.Owed) > 0:
		return true
	default:
		c.owe(timely, timely)
	}
	return false
}

func (c *cursor) owe(first, until time.Time) {
	if n := len(c.Owed); n > 0 && c.Owed[n-1].equal(c.line) && c.spec.Next(c.Owed[n-1].Until).Equal(first) {
		c.Owed[n-1].Until = until.UTC()
		return
	}
	c.Owed = append(c.Owed, span{line: c.line, First: first, Until: until.UTC()})
}

// oldest returns the first owed tick, or the zero time.
func (c *cursor) oldest() time.Time {
	if len(c.Owed) == 0 {
		return time.Time{}
	}
	return c.Owed[0].First
}

func (c *cursor) owesBefore(tick time.Time) bool { return len(c.Owed) > 0 && c.oldest().Before(tick) }

func (c *cursor) owes(tick time.Time) bool {
	return slices.ContainsFunc(c.Owed, func(s span) bool {
		return !tick.Before(s.First) && !tick.After(s.Until) && s.from(tick).Equal(tick)
	})
}

func (c *cursor) dropOldest() {
	s := &c.Owed[0]
	if s.First = s.spec.Next(s.First); s.First.After(s.Until) {
		c.Owed = c.Owed[1:]
	}
}

func (c *cursor) countOwed() (count int) {
	for _, s := range c.Owed {
		for tick := s.First; !tick.After(s.Until) && count < mostCounted; tick = s.spec.Next(tick) {
			count++
		}
	}
	return count
}
