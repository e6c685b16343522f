package client

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/machine"
)

// fleetsOf names the fleets that a run's steps send tasks to, in order.
func fleetsOf(submission *history.Submission) (names []string) {
	var visit func(step flow.Step, inherited string)
	visit = func(step flow.Step, inherited string) {
		step.Fleet = cmp.Or(step.Fleet, inherited)
		for _, member := range step.Steps {
			visit(member, step.Fleet)
		}
		if lane := machine.LaneOf(submission, &step); step.Steps == nil && lane != machine.Here && lane != machine.Cluster {
			names = append(names, lane)
		}
	}
	for _, step := range submission.Flow.Steps {
		if submission.Selects(step.Name) {
			visit(step, "")
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// openQueue begins to make a queue that the run cannot do without, if there is one.
// The answer comes while the run is checked and stored, so it adds no round trip.
func (w *crew) openQueue(ctx context.Context, submission *history.Submission) (opened func() error) {
	var group errgroup.Group
	needed := slices.DeleteFunc(fleetsOf(submission), func(name string) bool { return w.Assist && name == submission.Fleet })
	if len(needed) > 0 {
		group.Go(func() error { return w.Queues.Create(ctx, w.Root.TaskQueue(needed[0])) })
	}
	return group.Wait
}

// submit stores a run, and takes it back if its queue could not be opened.
func (c *Client) submit(ctx context.Context, id string, submission history.Submission, opened func() error) (*coordinator.Charge, error) {
	charge, err := c.office().Submit(ctx, id, submission)
	if err != nil {
		return nil, err
	}
	if err := opened(); err != nil {
		// What cannot be removed is an abandoned run in which nothing has happened.
		_ = c.store.DeleteFolder(context.WithoutCancel(ctx), c.root.Run(id))
		return nil, err
	}
	return charge, nil
}

// summon starts a machine to coordinate a detached run if there is none, and tells
// the user of each fleet that the run would wait for.
func (c *Client) summon(ctx context.Context, submission *history.Submission, observer Observer) {
	// A census that fails is empty, and a machine too many ends by itself.
	census, _ := fleet.Take(ctx, c.store, c.root)
	others := slices.DeleteFunc(fleetsOf(submission), func(name string) bool { return name == submission.Fleet })
	for _, name := range append([]string{submission.Fleet}, others...) {
		if census.Slots(name) > 0 {
			continue
		}
		// The other fleets grow when their steps are due.
		slots := 0
		if name == submission.Fleet {
			slots = 1
		}
		growing, err := c.grow(ctx, name, slots)
		if err != nil {
			observer.Say("cannot grow the fleet: " + err.Error())
		}
		if slots > 0 || !growing {
			observer.Say(coordinator.NoWorkers(c.root, name, growing))
		}
	}
}
