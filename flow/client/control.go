package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/hadoop"
)

// post leaves a request for a live run's coordinator.
func (c *Client) post(ctx context.Context, head Head, request journal.Request) error {
	if head.State.Ended() {
		return fmt.Errorf("run %s has ended already: it %s", head.ID, head.State)
	}
	if err := journal.Post(ctx, c.store, c.root, head.ID, request); err != nil {
		return err
	}
	if hint, err := task.Encode(task.Report{Inbox: true}); err == nil && head.Engine == history.Fleet && !head.Abandoned {
		// Without the hint, the coordinator finds the request a few seconds later.
		_ = c.queues.Queue(c.root.ResultQueue(head.ID, head.Epoch)).Send(ctx, hint)
	}
	return nil
}

// Cancel stops a run, wherever it is coordinated, and returns it once it has ended.
func (c *Client) Cancel(ctx context.Context, id string) (*Run, error) {
	head, err := c.Head(ctx, id)
	if err != nil {
		return nil, err
	}
	if err := c.post(ctx, head, journal.Request{Cancel: userName()}); err != nil {
		return nil, err
	}
	for {
		run, err := c.Follow(ctx, head.ID, func(_ *Run, latest Head) bool {
			head = latest
			return head.State.Ended() || head.Abandoned
		})
		if err != nil || !head.Abandoned {
			return run, err
		}
		// Nobody is left to act on the request, so this process does.
		cancelled, cancel := context.WithCancelCause(ctx)
		cancel(coordinator.Cancellation{By: userName()})
		handle, err := c.Adopt(cancelled, head, nil)
		if err == nil {
			return handle.Wait()
		} else if !errors.Is(err, journal.ErrFenced) {
			return nil, err
		}
	}
}

// AddSteps adds steps to a live run; the first starts at once. With wait it returns
// once they have ended. Called from one of the run's own steps, it lends that step's
// slot while it waits, and adds nothing that an earlier attempt of the step added.
func (c *Client) AddSteps(ctx context.Context, id string, steps []flow.Step, wait bool) (*Run, error) {
	head, err := c.Head(ctx, id)
	if err != nil {
		return nil, err
	}
	alone := &flow.Flow{Steps: slices.Clone(steps)}
	for _, check := range Checks(head.Engine) {
		if problems := check(alone); len(problems) > 0 {
			return nil, problems
		}
	}
	if err := hadoop.Normalize(alone); err != nil {
		return nil, err
	}
	addition := &history.Addition{ID: layout.Token(), Steps: alone.Steps, Wait: wait}
	if os.Getenv("JOBFLOW_RUN_ID") == head.ID {
		addition.Driver, addition.Attempt = os.Getenv("JOBFLOW_STEP"), os.Getenv("JOBFLOW_ATTEMPT_ID")
	}
	if err := c.post(ctx, head, journal.Request{Add: addition}); err != nil {
		return nil, err
	}
	var answer *history.Addition
	run, err := c.await(ctx, head.ID, func(run *Run) bool {
		if answer = run.Addition(addition.ID); answer == nil {
			return false
		}
		return answer.Refused != "" || !wait || !slices.ContainsFunc(steps, func(s flow.Step) bool { return !run.Step(s.Name).State.Ended() })
	})
	if err != nil {
		return nil, err
	} else if answer = run.Addition(addition.ID); answer == nil {
		return nil, fmt.Errorf("run %s ended before the steps could be added", run.ID)
	} else if answer.Refused != "" {
		return nil, fmt.Errorf("the steps were not added: %s", answer.Refused)
	}
	return run, nil
}
