package client

import (
	"cmp"
	"context"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/plan"
	"github.com/jobflow/jobflow/steps/process"
)

// Plan is what is known of a run before it starts.
type Plan = plan.Plan

// Plan works out what a request would do, and changes nothing. For the estimate, a loop
// with `until` is taken to run that many rounds, or plan.DefaultRounds if it is 0.
func (c *Client) Plan(ctx context.Context, f *flow.Flow, request Request, rounds int) (*Plan, error) {
	id, submission, err := c.submission(f, request)
	if err != nil {
		return nil, err
	}
	crew, err := c.newCrew(ctx, id, submission, request.Observer)
	if err != nil {
		return nil, err
	}
	setting := plan.Setting{
		Store: c.store, Root: c.root, Submission: submission, Preparer: crew.Preparer, Kinds: crew.kinds, Cluster: crew.cluster,
		Slots: cmp.Or(c.options.Slots, process.Cores()), Rounds: rounds, Now: cmp.Or(request.At, time.Now()),
	}
	if submission.Engine == history.Fleet {
		census, err := c.Workers(ctx)
		if err != nil {
			return nil, err
		}
		slots := c.options.Slots
		for _, worker := range census.Workers {
			if worker.Fleet == submission.Fleet {
				slots, setting.Workers = slots+worker.Slots, setting.Workers+1
			}
		}
		setting.Slots = cmp.Or(slots, coordinator.UnseenSlots)
	}
	return plan.Make(ctx, setting)
}
