package client

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/jobflow/jobflow/bootstrap/worker"
	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
)

// Census is the live workers of a root's fleets, and the runs that want them.
type Census = fleet.Census

// Work describes a worker.
type Work struct {
	// Fleet is the one to serve; empty means "default".
	Fleet string
	// IdleExit, if set, ends the worker once it has had no work for that long.
	IdleExit time.Duration
	Log      *slog.Logger
}

// Work runs a fleet's tasks, and coordinates its detached runs, until ctx ends.
// Then it hands them back.
func (c *Client) Work(ctx context.Context, work Work) error {
	name := cmp.Or(work.Fleet, layout.DefaultFleet)
	if !c.root.Remote() {
		return errors.New("workers need a root on S3: add --root s3://BUCKET/PREFIX. Under a local root, jobflow run does the work itself")
	} else if err := checkFleet(name); err != nil {
		return err
	}
	executor, err := c.executor(ctx)
	if err != nil {
		return err
	}
	// Containers often share a host name and a process id.
	executor.Name += "-" + layout.Token()[:4]
	return worker.Run(ctx, worker.Config{
		Root: c.root, Fleet: name, Store: c.store, Queues: c.queues, Executor: executor,
		Lease: cmp.Or(c.options.Lease, worker.DefaultLease), IdleExit: work.IdleExit,
		Coordinate: c.coordinateDetached, Log: cmp.Or(work.Log, slog.New(slog.DiscardHandler)),
	})
}

// coordinateDetached sees an abandoned run through, or steps down when ctx ends.
func (c *Client) coordinateDetached(ctx context.Context, head journal.Head) error {
	running, stepDown := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stepDown(nil)
	defer context.AfterFunc(ctx, func() { stepDown(ErrStepDown) })()
	handle, err := c.Adopt(running, head, nil)
	if err == nil {
		_, err = handle.Wait()
	}
	return err
}

// Workers returns the live workers of every fleet, and what runs ask of them.
func (c *Client) Workers(ctx context.Context) (Census, error) {
	return fleet.Take(ctx, c.store, c.root)
}
