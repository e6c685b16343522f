package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/revision"
	"github.com/jobflow/jobflow/infra"
)

// ErrSucceeded reports that a run has nothing left to resume.
var ErrSucceeded = errors.New("has succeeded already")

// Resumption says how to take a run up again. The zero value goes on with the stored flow.
type Resumption struct {
	// Flow is an edited flow. The steps that the edit touches run again.
	Flow *flow.Flow
	// Params change the run's parameters, like an edit.
	Params   map[string]string
	Observer Observer
}

// Resume finishes a run that failed, was cancelled or lost its coordinator, in this
// process. It repeats no finished task whose output still exists.
func (c *Client) Resume(ctx context.Context, id string, resumption Resumption) (*Handle, error) {
	observer := cmp.Or[Observer](resumption.Observer, silence{})
	head, err := c.awaitVacancy(ctx, id, observer)
	if err != nil {
		return nil, err
	}
	run, _, err := journal.Load(ctx, c.store, c.root, head.ID)
	if err != nil {
		return nil, err
	}
	submission, began := run.Submission, coordinator.Revision{Retry: true}
	if resumption.Flow != nil || len(resumption.Params) > 0 {
		if began, err = c.revise(ctx, run, resumption, observer); err != nil {
			return nil, err
		}
		submission.Flow, submission.Params = began.Flow, began.Params
	}
	return c.takeOver(ctx, head, submission, began, observer)
}

// Adopt takes an abandoned run over from where its coordinator stopped. Unlike
// Resume, it lets the failures so far stand.
func (c *Client) Adopt(ctx context.Context, head Head, observer Observer) (*Handle, error) {
	if !head.Abandoned {
		return nil, fmt.Errorf("run %s is not abandoned", head.ID)
	}
	run, _, err := journal.Load(context.WithoutCancel(ctx), c.store, c.root, head.ID)
	if err != nil {
		return nil, err
	}
	return c.takeOver(ctx, head, run.Submission, coordinator.Revision{}, observer)
}

func (c *Client) takeOver(ctx context.Context, head Head, submission history.Submission, began coordinator.Revision, observer Observer) (*Handle, error) {
	// A run that is taken over only to be cancelled comes with a context that has ended.
	taking := context.WithoutCancel(ctx)
	crew, err := c.newCrew(taking, head.ID, submission, observer)
	if err != nil {
		return nil, err
	}
	return crew.start(ctx, func() (*coordinator.Charge, error) { return c.office().TakeOver(taking, head, began) })
}

// awaitVacancy returns a run's head once it has no coordinator. One that is merely
// silent has until its lease ends to show that it lives.
func (c *Client) awaitVacancy(ctx context.Context, id string, observer Observer) (Head, error) {
	first, err := c.Head(ctx, id)
	head, waiting := first, false
	for ; err == nil; head, err = c.Head(ctx, first.ID) {
		switch {
		case head.State == flow.Succeeded:
			return head, fmt.Errorf("run %s %w", head.ID, ErrSucceeded)
		case head.Expired:
			return head, fmt.Errorf("run %s can no longer be resumed: gc has removed its scratch data. Run the flow again", head.ID)
		case head.State.Ended() || head.Abandoned:
			return head, nil
		case head.Nonce != first.Nonce:
			return head, fmt.Errorf("run %s is still running, as process %d on %s", head.ID, head.PID, head.Host)
		case !waiting:
			waiting = true
			observer.Say(fmt.Sprintf("waiting up to %s to see whether the run's coordinator on %s is alive", head.Lease, head.Host))
		}
		if err := infra.Sleep(ctx, 200*time.Millisecond); err != nil {
			return head, err
		}
	}
	return head, err
}

// revise works out what an edit makes stale, and says so.
func (c *Client) revise(ctx context.Context, run *Run, resumption Resumption, observer Observer) (coordinator.Revision, error) {
	before := run.Submission
	if before.Detached {
		return coordinator.Revision{}, errors.New("a detached run keeps the files that it was submitted with: run the edited flow afresh, with if_exists: skip on the steps to keep")
	}
	edited, err := admit(cmp.Or(resumption.Flow, before.Flow), Checks(before.Engine)...)
	if err != nil {
		return coordinator.Revision{}, err
	}
	// What was given for the run holds. What came from a default follows the file.
	given := maps.Clone(before.Params)
	maps.DeleteFunc(given, func(name, value string) bool {
		_, declared := edited.Params[name]
		fallback := before.Flow.Params[name]
		return !declared || fallback != nil && *fallback == value
	})
	if given == nil {
		given = map[string]string{}
	}
	maps.Copy(given, resumption.Params)
	began := coordinator.Revision{Retry: true, Flow: edited}
	if began.Params, err = edited.BindParams(given); err != nil {
		return began, err
	}
	extended := *edited
	extended.Steps = slices.Concat(edited.Steps, run.Definitions()[len(before.Flow.Steps):])
	if err := extended.Validate(); err != nil {
		return began, fmt.Errorf("with the steps that were added to the run: %w", err)
	}
	changes := revision.Compare(run, edited, began.Params, c.stagedFiles(ctx, edited))
	for _, change := range changes {
		observer.Say(fmt.Sprintf("%s runs again: %s", change.Step, change.Reason))
		began.Forget = append(began.Forget, change.Step)
	}
	if len(changes) == 0 {
		observer.Say("no change touches a step that has run")
	}
	return began, nil
}
