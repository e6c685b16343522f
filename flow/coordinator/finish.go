package coordinator

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/infra"
)

// tidyTime bounds the requests made after a coordinator has given up.
const tidyTime = 10 * time.Second

var errEnded = errors.New("the run has ended")

// finish stops everything that the coordinator started, and tidies up after the run.
func (c *coordinator) finish() error {
	ended := c.run.State.Ended() && c.await(c.recorder.barrier())
	if ended && c.run.State != flow.Succeeded {
		c.chores.Wait()
	}
	c.abort(errEnded)
	c.work.Wait()
	c.chores.Wait()

	ctx := context.WithoutCancel(c.ctx)
	head := &c.lease.head
	if !ended {
		return c.giveUp(ctx)
	}

	epoch := head.Epoch
	var tidying errgroup.Group
	tidying.Go(func() error { return c.fleets.close(ctx, epoch) })
	tidying.Go(func() error { return c.fleets.withdraw(ctx) })
	if scratch := c.Root.Scratch(c.id); c.run.State == flow.Succeeded {
		tidying.Go(func() error { return c.Store.DeleteFolder(ctx, scratch) })
		if c.Root.Remote() {
			// A worker that was killed leaves its uploads pending.
			tidying.Go(func() error { return abortUploads(ctx, c.Store, scratch) })
		}
	}
	head.Head = c.run.Head()
	head.Epoch = epoch
	// The journal has the outcome, whatever happens to the head.
	if err := errors.Join(head.Write(ctx, c.Store, c.Root), tidying.Wait()); err != nil {
		c.Observer.Say("could not tidy up after the run, which jobflow gc will do: " + err.Error())
	}
	return nil
}

// giveUp leaves the run to another coordinator, and returns why. Its requests only
// spare others a wait: the notices and the lease also expire.
func (c *coordinator) giveUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, tidyTime)
	defer cancel()
	_ = c.fleets.withdraw(ctx)
	cause, head := context.Cause(c.ctx), &c.lease.head
	head.Lease = 0
	// Whatever failed first may have failed because a successor had taken over.
	if errors.Is(cause, journal.ErrFenced) || errors.Is(head.Write(ctx, c.Store, c.Root), journal.ErrFenced) {
		return journal.ErrFenced
	}
	return cause
}

func abortUploads(ctx context.Context, store infra.Uploader, folder string) error {
	for upload, err := range store.Uploads(ctx, folder) {
		if err == nil {
			err = store.AbortUpload(ctx, upload)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
