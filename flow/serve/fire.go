package serve

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/jobflow/jobflow/flow/ticks"
	"github.com/jobflow/jobflow/infra"
)

const (
	// After a longer gap between two passes, as when a laptop has slept, the ticks in it were missed.
	longestGap = time.Minute
	// A tick this much older than a server is still on time: another server may be about to take it.
	punctuality = time.Second
	// idleRead is how often the ledger is read while nothing is due, owed or running.
	idleRead = 30 * time.Second
	// mostTaken bounds the ticks that one pass looks up.
	mostTaken = 256
)

// firer fires one flow's schedules. It is not safe for concurrent use.
type firer struct {
	*keeper
	// revised is the version that the ledger has been told of.
	revised *version
	// Passes have been unbroken from awake to passed.
	awake, passed time.Time
	idleUntil     time.Time
	status        FlowStatus
}

// pass starts what is due. A flow that shares the server takes at most half of its room.
func (f *firer) pass(ctx context.Context, v *version, shared bool) (err error) {
	// Only the wall clock goes on while a machine sleeps.
	now := time.Now().Round(0)
	if now.Sub(f.passed) > longestGap {
		f.awake = now.Add(-punctuality)
	}
	if v != f.revised || !now.Before(f.idleUntil) {
		f.describe(v)
		for err = infra.ErrChanged; errors.Is(err, infra.ErrChanged); {
			err = f.fire(ctx, v, now, shared)
		}
	}
	if err == nil {
		f.passed, f.status.Error = now, ""
	} else if err.Error() != f.status.Error && ctx.Err() == nil {
		f.status.Error = err.Error()
		f.Log.Error("cannot fire the flow's schedules", "flow", v.flow.Name, "error", err)
	}
	return err
}

func (f *firer) describe(v *version) {
	params := maps.Clone(v.flow.Params)
	for name, value := range v.params {
		params[name] = &value
	}
	f.status.Name, f.status.File, f.status.Params = v.flow.Name, v.file, params
}

func (f *firer) room(v *version, shared bool) int {
	all, own := f.load(v.flow.Name)
	if shared {
		return min(f.most-all, (f.most+1)/2-own)
	}
	return f.most - all
}

// fire changes the ledger and then acts on the change. If another process changed it first, it is an infra.ErrChanged.
func (f *firer) fire(ctx context.Context, v *version, now time.Time, shared bool) error {
	ledger, err := f.read(ctx, v, func(ticks.Claim) bool { return true })
	if err != nil {
		return err
	}
	skipped := ledger.Accrue(v.triggers, f.awake, now)
	if v != f.revised {
		ledger.Revise(v.triggers, now)
	}
	claims, err := f.claim(ctx, v, ledger, f.room(v, shared))
	if err != nil {
		return err
	} else if err := f.book.Write(ctx, ledger); err != nil {
		return err
	}
	for _, claim := range claims {
		f.start(v, claim)
	}
	for _, step := range skipped {
		f.Log.Warn("tick skipped: an earlier one has not ended", "flow", v.flow.Name, "step", step)
	}
	f.revised = v
	f.status.Started, f.status.Skipped = f.status.Started+len(claims), f.status.Skipped+len(skipped)
	f.status.Schedules = ledger.Standings(v.triggers)
	f.idleUntil = idleUntil(ledger, f.status.Schedules, now)
	return nil
}

func (f *firer) claim(ctx context.Context, v *version, ledger *ticks.Ledger, room int) (claims []ticks.Claim, err error) {
	for range mostTaken {
		tick, found := ledger.Ready(v.triggers)
		if !found || len(claims) >= room {
			break
		}
		past, err := f.book.Outcomes(ctx, tick)
		if err != nil {
			return nil, err
		}
		if claim := ledger.Take(v.triggers, tick, past); len(claim.Steps) > 0 {
			claims = append(claims, f.sign(v, claim))
			ledger.Admit(claims[len(claims)-1])
		}
	}
	return claims, nil
}

func idleUntil(ledger *ticks.Ledger, standings []ticks.Standing, now time.Time) time.Time {
	until := now.Add(idleRead)
	for _, standing := range standings {
		if standing.Owed > 0 || len(ledger.Open) > 0 {
			return time.Time{}
		} else if standing.Next.Before(until) {
			until = standing.Next
		}
	}
	return until
}
