package serve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/ticks"
	"github.com/jobflow/jobflow/infra"
)

const (
	// backfillPause is how often a backfill looks at runs that are not its own.
	backfillPause = 500 * time.Millisecond
	// settleTime bounds the requests made after a backfill has been interrupted.
	settleTime = 10 * time.Second
	mostTicks  = 1_000_000
)

// Backfill is a range of a flow's ticks to run.
type Backfill struct {
	Flow   *flow.Flow
	File   string
	Params map[string]string
	// From and To are both in the range. Ticks that are still to come are not.
	From, To time.Time
	// Steps, if not empty, leaves out all but these and the unscheduled steps that depend on them.
	Steps []string
	// Concurrency is how many ticks run at once; 0 means 1.
	Concurrency int
	// DryRun only finds the ticks, which come back as pending.
	DryRun bool
}

// Backfilled is what a backfill did.
type Backfilled struct {
	// Already counts the ticks that had succeeded before.
	Already int       `json:"already_succeeded"`
	Ticks   []TickRun `json:"ticks"`
}

// TickRun is a tick that a backfill ran.
type TickRun struct {
	Time  time.Time  `json:"time"`
	Steps []string   `json:"steps"`
	Run   string     `json:"run,omitempty"`
	State flow.State `json:"state"`
	Error string     `json:"error,omitempty"`
}

type backfiller struct {
	Backfill
	*keeper
	version   *version
	selection ticks.Selection
	result    Backfilled
	// unended gives the position in the result of each run that has not been seen to end.
	unended map[string]int
	// awaited is another process's run that is in the way.
	awaited string
}

// Run runs the ticks that have not succeeded, in order. One that fails does not stop the
// rest, and is no error. Cancelling ctx cancels those that are running.
func (b Backfill) Run(ctx context.Context, base Base) (Backfilled, error) {
	selection, err := ticks.Select(b.Flow, b.Steps)
	if err != nil {
		return Backfilled{}, err
	} else if _, err := b.Flow.BindParams(b.Params); err != nil {
		return Backfilled{}, err
	} else if b.To.Before(b.From) {
		return Backfilled{}, fmt.Errorf("the range ends at %s, before it starts at %s: swap --from and --to", b.To.Format(time.RFC3339), b.From.Format(time.RFC3339))
	}
	if now := time.Now(); b.To.After(now) {
		b.To = now
	}
	if b.count(selection) > mostTicks {
		return Backfilled{}, errors.New("the range has over a million ticks: check --from and --to, or backfill it in parts")
	}
	runs, cancel := context.WithCancel(ctx)
	f := &backfiller{
		Backfill: b, keeper: newHost(runs, base, math.MaxInt).newKeeper(b.Flow.Name), selection: selection, unended: map[string]int{},
		version: &version{flow: b.Flow, file: b.File, params: b.Params}, result: Backfilled{Ticks: []TickRun{}},
	}
	if err = f.run(ctx); err == nil {
		// A run that has ended may still be sending its notification.
		f.work.Wait()
	}
	cancel()
	f.drain()
	if err != nil && len(f.unended) > 0 {
		settling, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTime)
		defer cancel()
		// Whoever reads the ledger next does what cannot be done now.
		_, _ = f.advance(settling, b.To.Add(time.Second))
	}
	return f.result, err
}

// count stops once it is past mostTicks.
func (b Backfill) count(selection ticks.Selection) (count int) {
	for tick := selection.Next(b.From.Add(-time.Nanosecond)); !tick.After(b.To) && count <= mostTicks; tick = selection.Next(tick) {
		count++
	}
	return count
}

func (f *backfiller) run(ctx context.Context) error {
	for tick := f.selection.Next(f.From.Add(-time.Nanosecond)); !tick.After(f.To) || len(f.unended) > 0; {
		passed, err := f.advance(ctx, tick)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, infra.ErrChanged):
		case err != nil:
			return err
		case passed:
			tick = f.selection.Next(tick)
		case !tick.After(f.To) || len(f.unended) > 0:
			select {
			case <-f.ended:
			case <-time.After(backfillPause):
			case <-ctx.Done():
			}
		}
	}
	return nil
}

// advance takes note of the runs that have ended, and reports whether it could then deal with a tick.
func (f *backfiller) advance(ctx context.Context, tick time.Time) (passed bool, err error) {
	if f.DryRun {
		return true, f.foresee(ctx, tick)
	}
	ledger, err := f.read(ctx, f.version, func(claim ticks.Claim) bool {
		_, own := f.unended[claim.Run]
		return own || claim.Run == f.awaited
	})
	if err != nil {
		return false, err
	} else if err := f.noteEnded(ctx, ledger); err != nil {
		return false, err
	}
	var claim ticks.Claim
	if !tick.After(f.To) && len(f.unended) < max(f.Concurrency, 1) {
		if claim, passed, err = f.claim(ctx, ledger, tick); err != nil {
			return false, err
		}
	}
	if err := f.book.Write(ctx, ledger); err != nil || !passed {
		return false, err
	} else if claim.Run == "" {
		f.result.Already++
		return true, nil
	}
	f.unended[claim.Run] = len(f.result.Ticks)
	f.result.Ticks = append(f.result.Ticks, TickRun{Time: tick, Steps: claim.Steps, Run: claim.Run, State: flow.Running})
	f.start(f.version, claim)
	return true, nil
}

func (f *backfiller) foresee(ctx context.Context, tick time.Time) error {
	past, err := f.book.Outcomes(ctx, tick)
	if err != nil {
		return err
	}
	resumed, err := f.resumed(ctx, tick, past)
	if claim, _ := f.selection.Missing(&ticks.Ledger{}, tick, past); len(claim.Steps) == 0 || resumed.state == flow.Succeeded {
		f.result.Already++
	} else {
		f.result.Ticks = append(f.result.Ticks, TickRun{Time: tick, Steps: claim.Steps, State: flow.Pending})
	}
	return err
}

// claim adds to the ledger what a tick lacks, if anything. It reports false if the tick must wait.
func (f *backfiller) claim(ctx context.Context, ledger *ticks.Ledger, tick time.Time) (ticks.Claim, bool, error) {
	past, err := f.book.Outcomes(ctx, tick)
	if err != nil {
		return ticks.Claim{}, false, err
	}
	claim, obstacle := f.selection.Missing(ledger, tick, past)
	if len(claim.Steps) == 0 {
		return claim, true, nil
	} else if obstacle != "" {
		if _, own := f.unended[obstacle]; !own && obstacle != f.awaited {
			f.Log.Info("waiting for another process's run", "tick", tick.Format(time.RFC3339), "run", obstacle)
		}
		f.awaited = obstacle
		return claim, false, nil
	}
	if resumed, err := f.resumed(ctx, tick, past); err != nil {
		return claim, false, err
	} else if resumed.Run != "" {
		// Its claim is open again, so that its new end is awaited and recorded like any other.
		ledger.Open = append(ledger.Open, resumed.Claim)
		return claim, false, nil
	}
	claim = f.sign(f.version, claim)
	ledger.Admit(claim)
	return claim, true, nil
}

type resumedRun struct {
	ticks.Claim
	state flow.State
}

// resumed returns a run of the tick that someone has taken up again since its end was recorded.
func (f *backfiller) resumed(ctx context.Context, tick time.Time, past []ticks.Outcome) (resumedRun, error) {
	for _, outcome := range past {
		if outcome.State == flow.Succeeded {
			continue
		}
		head, err := journal.ReadHead(ctx, f.Store, f.Root, outcome.Run)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return resumedRun{}, err
		} else if err == nil && (!head.State.Ended() || head.State == flow.Succeeded) {
			return resumedRun{Claim: ticks.Claim{Time: tick, Tick: outcome.Tick, Steps: outcome.Steps, Run: outcome.Run}, state: head.State}, nil
		}
	}
	return resumedRun{}, nil
}

func (f *backfiller) noteEnded(ctx context.Context, ledger *ticks.Ledger) error {
	for id, at := range f.unended {
		if slices.ContainsFunc(ledger.Open, func(claim ticks.Claim) bool { return claim.Run == id }) {
			// A server tries again and again, but here someone is waiting.
			if err := f.faultOf(id); err != nil {
				return fmt.Errorf("run %s: %w", id, err)
			}
			continue
		}
		head, err := journal.ReadHead(ctx, f.Store, f.Root, id)
		if err != nil {
			return err
		}
		f.result.Ticks[at].State, f.result.Ticks[at].Error = head.State, head.Error
		delete(f.unended, id)
	}
	return nil
}
