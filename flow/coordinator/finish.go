package coordinator

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/journal"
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
		cause := context.Cause(c.ctx)
		ctx, cancel := context.WithTimeout(ctx, tidyTime)
		defer cancel()
		// These only spare others a wait: the notices and the lease also expire.
		_ = c.fleets.withdraw(ctx)
		if head.Lease = 0; !errors.Is(cause, journal.ErrFenced) {
			_ = head.Write(ctx, c.Store, c.Root)
		}
		return cause
	}

	var tidying errgroup.Group
	tidying.Go(func() error { return c.fleets.close(ctx) })
	tidying.Go(func() error { return c.fleets.withdraw(ctx) })
	if c.run.State == flow.Succeeded {
		tidying.Go(func() error { return c.Store.DeleteFolder(ctx, c.Root.Scratch(c.id)) })
	}
	epoch := head.Epoch
	head.Head = c.run.Head()
	head.Epoch = epoch
	// The journal has the outcome, whatever happens to the head.
	if err := errors.Join(head.Write(ctx, c.Store, c.Root), tidying.Wait()); err != nil {
		c.Observer.Say("could not tidy up after the run, which jobflow gc will do: " + err.Error())
	}
	return nil
}
