package coordinator

import (
	"context"
	"maps"

	"github.com/jobflow/jobflow/bootstrap/executor"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
)

// nearbyAttempt is an attempt that this process runs.
type nearbyAttempt struct {
	live *executor.Live
	stop context.CancelFunc
}

func (c *coordinator) send(dispatches []machine.Dispatch) {
	var byFleet map[string][]task.Assignment
	for i, d := range dispatches {
		active := c.jobs[d.Path]
		work := active.Plan.Work(d.Attempt.Ref, d.Earlier)
		if d.Lane == machine.Here || d.Lane == machine.Cluster {
			c.runNearby(active, d.Attempt, work)
			continue
		}
		if byFleet == nil {
			byFleet = map[string][]task.Assignment{}
		}
		errand, assignments := task.Errand{Attempt: d.Attempt, Crate: active.Crate}, byFleet[d.Lane]
		if i > 0 && dispatches[i-1].Lead == d.Lead {
			last := &assignments[len(assignments)-1]
			last.Then = append(last.Then, errand)
			continue
		}
		assignment := task.Assignment{Run: c.id, Epoch: c.epoch, User: c.user, Errand: errand, Work: work}
		if d.Lead != d.Attempt {
			assignment.Claim = d.Lead.ID()
		}
		byFleet[d.Lane] = append(assignments, assignment)
	}
	for name, assignments := range byFleet {
		c.fleets.send(name, assignments)
	}
}

func (c *coordinator) runNearby(active *activeJob, id task.Attempt, work task.Work) {
	ctx, stop := context.WithCancel(c.ctx)
	live, ready := executor.NewLive(id), active.Ready
	live.Settling = func() { c.post(machine.Settling{Attempt: id}) }
	c.nearby[id] = &nearbyAttempt{live: live, stop: stop}
	var planned <-chan struct{}
	if ready.Job.OnCluster {
		// A later coordinator finds the cluster's step by the job's id.
		planned = c.recorder.fullBarrier()
	}
	c.work.Go(func() {
		defer stop()
		if planned != nil && !c.await(planned) {
			return
		}
		result := c.Executor.Run(ctx, ready.Job, work, live)
		if result.Failure != nil && !ready.Saved {
			// Only replay needs it, and the failure is what must be reported.
			_ = steps.Save(c.ctx, c.Store, ready.Job, ready.Plan)
		}
		c.logRoom <- struct{}{}
		logging := live.Logging()
		c.call(func() {
			if delete(c.nearby, id); logging {
				maps.DeleteFunc(c.logging, func(other *executor.Live, _ string) bool { return !other.Logging() })
				c.logging[live] = active.among
			}
			c.hear(task.Report{Results: []task.Result{result}})
		})
		live.AwaitLog()
		<-c.logRoom
	})
}

// logsBefore returns the ended attempts whose logs a step must wait for, since it may read them.
// Items that have no order do not wait for each other's.
func (c *coordinator) logsBefore(preparation *machine.Preparation) (earlier []*executor.Live) {
	for live, among := range c.logging {
		if among == "" || among != preparation.Among {
			earlier = append(earlier, live)
		}
	}
	return earlier
}

func (c *coordinator) reportNearby() {
	report := task.Report{Worker: c.Executor.Name}
	for _, attempt := range c.nearby {
		report.Running = append(report.Running, attempt.live.Progress())
	}
	c.hear(report)
}

func (c *coordinator) stop(id task.Attempt) {
	if attempt := c.nearby[id]; attempt != nil {
		attempt.stop()
	} else {
		c.lease.addStop(id.ID())
	}
}
