package coordinator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/prepare"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/commit"
)

// turnWait is how long a prepared job waits for an older one, so that the older gets the first slot.
const turnWait = 100 * time.Millisecond

// activeJob is a step's job, from its preparation to the step's end.
type activeJob struct {
	prepare.Ready
	cancel context.CancelFunc
	// among is the step that the job is an item of, if its items have no order.
	among string
	// littered says that tasks have left data in the job's scratch folder.
	littered bool
}

func (c *coordinator) prepare(preparation machine.Preparation) {
	ctx, cancel := context.WithCancel(c.ctx)
	active := &activeJob{cancel: cancel, among: preparation.Among}
	c.jobs[preparation.Path] = active
	request := prepare.Request{Preparation: preparation, ID: c.Preparer.NextJobID(&preparation.Step), Say: c.Observer.Say, Fresh: c.fresh}
	request.Slots = func() int { return c.slotsFor(preparation.Lane) }
	stored, older, ready := c.recorder.barrier(), c.lastReady, make(chan struct{})
	c.lastReady = ready
	logging := c.logsBefore(&preparation)
	c.work.Go(func() {
		defer close(ready)
		job, event := c.makeJob(ctx, request)
		// No task starts before the results that it follows from are safe.
		if !c.await(stored) {
			return
		}
		for _, live := range logging {
			live.AwaitLog()
		}
		if older != nil {
			select {
			case <-older:
			case <-time.After(turnWait):
			}
		}
		c.call(func() {
			if active.Ready = job; job.Job != nil && ctx.Err() == nil {
				c.paths[job.Job.ID] = preparation.Path
			}
			c.handle(event)
		})
	})
}

// makeJob prepares a job, and stores a command that workers will have to read.
func (c *coordinator) makeJob(ctx context.Context, request prepare.Request) (prepare.Ready, machine.Prepared) {
	ready, event := c.Preparer.Job(ctx, request)
	if ready.Job == nil || ready.Saved || request.Lane == machine.Here {
		return ready, event
	}
	name, err := c.packer.Save(c.ctx, ready.Job)
	if err != nil {
		return prepare.Ready{}, machine.Prepared{Path: request.Path, Failure: task.FailureOf(err, task.Transient)}
	}
	ready.Saved, ready.Crate, event.Job.Crate = true, name, name
	return ready, event
}

// slotsFor says how many slots a job should be planned for.
func (c *coordinator) slotsFor(lane string) int {
	if lane == machine.Here || lane == machine.Cluster {
		return c.Executor.Slots
	}
	return c.fleets.slots(lane)
}

// release forgets an ended step's job, and returns the scratch folder that it leaves.
func (c *coordinator) release(path string, state flow.State) []string {
	active := c.jobs[path]
	if active == nil {
		return nil
	}
	active.cancel()
	delete(c.jobs, path)
	if active.Job == nil {
		return nil
	}
	delete(c.paths, active.Job.ID)
	if state == flow.Succeeded && active.littered {
		return []string{active.Job.Scratch}
	}
	return nil
}

func (c *coordinator) commit(request machine.Commit) {
	target := commit.Target{Path: request.Output, IfExists: request.IfExists, Scratch: request.Scratch, Owner: request.Job}
	if active := c.jobs[request.Path]; active != nil {
		_, tasks := c.run.Step(request.Path).Job.Progress()
		active.littered = tasks > 1 || slices.ContainsFunc(request.Parts, func(p task.Part) bool { return p.Object != nil })
	} else {
		hash := fnv.New32a()
		hash.Write([]byte(request.Path))
		target.Owner = fmt.Sprintf("copy_%s_%x", c.id, hash.Sum32())
	}
	stored := c.recorder.barrier()
	c.work.Go(func() {
		if !c.await(stored) {
			return
		}
		event, fresh := machine.Committed{Path: request.Path}, &prepare.Fresh{Store: c.Store, Folder: target.Path}
		store, noted := c.Store, target.Scratch && c.Root.Remote()
		if noted {
			store = fresh
		}
		if err := c.runCommit(store, request, target); c.ctx.Err() != nil {
			return
		} else if err != nil {
			event.Failure = task.FailureOf(err, task.Transient)
			if missing, ok := errors.AsType[*commit.MissingError](err); ok {
				event.Missing = missing.Names
			}
		} else if noted {
			c.call(func() { c.handleFresh(event, fresh) })
			return
		}
		c.post(event)
	})
}

// handleFresh lets the steps that a commit starts know what it wrote. Later ones list the folder, which may have changed.
func (c *coordinator) handleFresh(event machine.Committed, fresh *prepare.Fresh) {
	c.fresh = fresh
	c.handle(event)
	c.flush()
	c.fresh = nil
}

func (c *coordinator) runCommit(store infra.Store, request machine.Commit, target commit.Target) (err error) {
	parts := request.Parts
	if request.From != "" {
		if parts, err = commit.PartsOf(c.ctx, c.Store, request.From); err != nil {
			return err
		}
	}
	return commit.Run(c.ctx, store, target, parts, request.Intent, func(intent json.RawMessage) error {
		if !c.handleAndStore(machine.Intended{Path: request.Path, Intent: intent}) {
			return context.Cause(c.ctx)
		}
		return nil
	})
}

// afterStored does a chore once every outcome so far is in the journal.
func (c *coordinator) afterStored(chore func()) {
	stored := c.recorder.barrier()
	c.chores.Go(func() {
		if c.await(stored) {
			chore()
		}
	})
}

func (c *coordinator) free(folders []string) {
	for _, folder := range folders {
		// What is not removed now goes with the run's scratch space.
		c.afterStored(func() { _ = c.Store.DeleteFolder(c.ctx, folder) })
	}
}
