package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/steps/cluster"
)

// ErrExists reports that a run with the requested ID has been submitted already.
var ErrExists = coordinator.ErrExists

// Request says how to run a flow. The zero value runs all of it, now.
type Request struct {
	Params map[string]string
	// At is run.time; the zero value means now.
	At time.Time
	// Steps, if not empty, names the only top-level steps to run.
	Steps []string
	// Engine is "emr", or empty to let the root choose between "local" and "fleet".
	Engine string
	// Fleet takes the tasks of steps that name none.
	Fleet string
	// ID, if set, is the run's id. Only one submission of it succeeds.
	ID string
	// File is the flow file, for messages.
	File     string
	Observer Observer
}

// Run runs a flow to its end. A run that fails is no error: look at its State.
// Cancelling ctx cancels the run.
func (c *Client) Run(ctx context.Context, f *flow.Flow, request Request) (*Run, error) {
	handle, err := c.Start(ctx, f, request)
	if err != nil {
		return nil, err
	}
	return handle.Wait()
}

// Start checks a flow, submits it and coordinates it in this process. An error
// means that nothing has run. Cancelling ctx cancels the run.
func (c *Client) Start(ctx context.Context, f *flow.Flow, request Request) (*Handle, error) {
	id, submission, err := c.submission(f, request)
	if err != nil {
		return nil, err
	}
	crew, err := c.newCrew(ctx, id, submission, request.Observer)
	if err != nil {
		return nil, err
	}
	opened := crew.openQueue(ctx, &submission)
	if err := crew.Preparer.Preflight(ctx); err != nil {
		return nil, err
	}
	return crew.start(ctx, func() (*coordinator.Charge, error) { return c.submit(ctx, id, submission, opened) })
}

// Detach checks a flow, uploads the local files that it needs, and leaves it to a
// worker to coordinate. This machine is not needed afterwards.
func (c *Client) Detach(ctx context.Context, f *flow.Flow, request Request) (*Run, error) {
	id, submission, err := c.submission(f, request)
	if err != nil {
		return nil, err
	} else if !c.root.Remote() {
		return nil, errors.New("a detached run is coordinated by a fleet's worker, so it needs a root on S3: add --root s3://BUCKET/PREFIX")
	}
	submission.Detached = true
	if submission.Shipped, err = c.preparer(id, submission, c.kinds).Ship(ctx); err != nil {
		return nil, err
	}
	run, err := c.office().Detach(ctx, id, submission)
	if err != nil {
		return nil, err
	}
	observer := cmp.Or[Observer](request.Observer, silence{})
	if notify := submission.Flow.Notify; notify != nil {
		observer.Say("a worker sends the notification, so " + notify.WebhookSecret + " must be set on the fleet's workers")
	}
	c.summon(ctx, &submission, observer)
	return run, nil
}

// submission checks all that can be checked of a request without looking at any file.
func (c *Client) submission(f *flow.Flow, request Request) (id string, s history.Submission, err error) {
	now := time.Now()
	id = cmp.Or(request.ID, layout.NewRunID(now))
	s = history.Submission{
		File: request.File, Time: cmp.Or(request.At, now.Truncate(time.Second)).UTC(), Only: request.Steps, User: userName(),
		Fleet: cmp.Or(request.Fleet, layout.DefaultFleet),
	}
	if err := errors.Join(checkName("run id", id, 44), checkFleet(s.Fleet)); err != nil {
		return id, s, err
	}
	if s.Engine, err = c.engine(request.Engine); err != nil {
		return id, s, err
	}
	if s.Flow, err = admit(f, Checks(s.Engine)...); err != nil {
		return id, s, err
	}
	var names []string
	for _, step := range s.Flow.Steps {
		names = append(names, step.Name)
	}
	for _, name := range s.Only {
		if !slices.Contains(names, name) {
			return id, s, fmt.Errorf("the flow has no top-level step %q; it has %s", name, strings.Join(names, ", "))
		}
	}
	s.Params, err = s.Flow.BindParams(request.Params)
	return id, s, err
}

// Checks returns what an engine asks of a flow beyond the usual, for Load.
func Checks[E ~string](engine E) []flow.Check {
	if strings.EqualFold(string(engine), string(history.EMR)) {
		return []flow.Check{cluster.Check}
	}
	return nil
}

func checkFleet(name string) error { return checkName("fleet name", name, 32) }

// checkName refuses what cannot be part of a queue's name.
func checkName(what, name string, longest int) error {
	if !layout.IsName(name) || strings.Contains(name, ".") || len(name) > longest {
		return fmt.Errorf("%q is no %s: use up to %d letters, digits, - and _", name, what, longest)
	}
	return nil
}

func (c *Client) engine(asked string) (history.Engine, error) {
	byRoot := history.Local
	if c.root.Remote() {
		byRoot = history.Fleet
	}
	switch engine := cmp.Or(history.Engine(strings.ToLower(asked)), byRoot); {
	case engine == byRoot, engine == history.EMR && c.root.Remote():
		return engine, nil
	case engine == history.Local:
		return "", fmt.Errorf("the local engine needs a local root, not %s; to run a fleet's tasks here, add --slots", c.root)
	case engine == history.Fleet || engine == history.EMR:
		return "", fmt.Errorf("the %s engine needs a root on S3: add --root s3://BUCKET/PREFIX", engine)
	}
	return "", fmt.Errorf("there is no engine %q: use local, fleet or emr", asked)
}
