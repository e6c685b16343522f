package serve

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/ticks"
)

// version is a flow as its file was at one time. It does not change.
type version struct {
	flow     *flow.Flow
	file     string
	params   map[string]string
	triggers []ticks.Trigger
}

// keeper sees the claims of one flow through. It is not safe for concurrent use.
type keeper struct {
	*host
	book ticks.Book
	// followed holds the open runs that serve several schedules.
	followed map[string]*followedRun
}

type followedRun struct {
	run      *history.Run
	position *journal.Journal
}

func (h *host) newKeeper(name string) *keeper {
	return &keeper{host: h, book: ticks.Open(h.Store, h.Root, name), followed: map[string]*followedRun{}}
}

// read returns the ledger without the claims whose runs have ended. Of the others, it
// takes on those that have lost their process and that wanted admits.
func (k *keeper) read(ctx context.Context, v *version, wanted func(ticks.Claim) bool) (*ticks.Ledger, error) {
	ledger, err := k.book.Read(ctx)
	if err != nil {
		return nil, err
	}
	var open []ticks.Claim
	for _, claim := range ledger.Open {
		if over, err := k.tend(ctx, v, &claim, wanted(claim)); err != nil {
			return nil, err
		} else if !over {
			open = append(open, claim)
		}
	}
	maps.DeleteFunc(k.followed, func(id string, _ *followedRun) bool {
		return !slices.ContainsFunc(open, func(claim ticks.Claim) bool { return claim.Run == id })
	})
	ledger.Open = open
	return ledger, nil
}

func (k *keeper) tend(ctx context.Context, v *version, claim *ticks.Claim, wanted bool) (over bool, err error) {
	head, err := journal.ReadHead(ctx, k.Store, k.Root, claim.Run)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return k.tendUnsubmitted(v, *claim, wanted), nil
	case err != nil:
		return false, err
	case head.State.Ended():
		run, _, err := journal.Load(ctx, k.Store, k.Root, claim.Run)
		if errors.Is(err, fs.ErrNotExist) {
			// gc recorded its end, and left only the head.
			return true, nil
		} else if err != nil || !run.State.Ended() {
			return false, err
		}
		return true, ticks.Record(ctx, k.Store, k.Root, run)
	case wanted:
		k.adopt(head, func(*history.Submission) bool { return true })
	}
	if len(claim.Due) > 1 {
		claim.Ended, err = k.endedSteps(ctx, claim.Run)
	}
	return false, err
}

// tendUnsubmitted submits a run that its claimant has not. If both do, one is refused.
func (k *keeper) tendUnsubmitted(v *version, claim ticks.Claim, wanted bool) (over bool) {
	if time.Since(claim.Claimed) < k.Lease {
		return false
	}
	claim.Steps = slices.DeleteFunc(slices.Clone(claim.Steps), func(name string) bool {
		return !slices.ContainsFunc(v.flow.Steps, func(step flow.Step) bool { return step.Name == name })
	})
	if len(claim.Steps) > 0 && wanted && k.mayTake(claim.Run) {
		k.start(v, claim)
	}
	return len(claim.Steps) == 0
}

// endedSteps lets one schedule go on while another's steps still run in a tick that they shared.
func (k *keeper) endedSteps(ctx context.Context, id string) (ended []string, err error) {
	if k.followed[id] == nil {
		k.followed[id] = &followedRun{run: history.New(id), position: journal.Open(k.Store, k.Root, id)}
	}
	f := k.followed[id]
	if err := f.position.CatchUp(ctx, f.run, nil); err != nil {
		delete(k.followed, id)
		return nil, err
	}
	for _, step := range f.run.Steps {
		if step.State.Ended() {
			ended = append(ended, step.Name)
		}
	}
	return ended, nil
}

// sign gives a claim its run.
func (k *keeper) sign(v *version, claim ticks.Claim) ticks.Claim {
	claim.Run, claim.Claimed, claim.Params = k.newID(), time.Now().UTC(), v.params
	return claim
}

// start submits the run of a claim that is in the stored ledger.
func (k *keeper) start(v *version, claim ticks.Claim) {
	params := declared(v.flow, v.params)
	maps.Copy(params, declared(v.flow, claim.Params))
	f := *v.flow
	f.Steps = slices.Clone(f.Steps)
	for i, step := range f.Steps {
		if slices.Contains(claim.Keep, step.Name) {
			f.Steps[i] = keepingOutputs(step)
		}
	}
	k.launch(claim.Run, f.Name, func() (Wait, error) {
		wait, err := k.Runner.Start(k.ctx, Order{Flow: &f, File: v.file, ID: claim.Run, At: claim.Time, Steps: claim.Steps, Params: params, Tick: &claim.Tick})
		if err == nil {
			k.Log.Info("tick started", "flow", f.Name, "tick", claim.Time.Format(time.RFC3339), "run", claim.Run)
		}
		return wait, err
	})
}

// keepingOutputs stops the outputs of a tick's earlier run from refusing its next.
func keepingOutputs(step flow.Step) flow.Step {
	if step.Output != "" && step.IfExists != flow.IfExistsOverwrite {
		step.IfExists = flow.IfExistsSkip
	}
	step.Steps = slices.Clone(step.Steps)
	for i := range step.Steps {
		step.Steps[i] = keepingOutputs(step.Steps[i])
	}
	return step
}

// declared returns those of the params that a flow has.
func declared(f *flow.Flow, params map[string]string) map[string]string {
	known := map[string]string{}
	for name, value := range params {
		if _, ok := f.Params[name]; ok {
			known[name] = value
		}
	}
	return known
}
