package coordinator

import (
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/infra"
)

// How often the inbox is read unasked. On a fleet, whoever posts also sends a hint.
var inboxIntervals = map[history.Engine]time.Duration{
	history.Local: 25 * time.Millisecond,
	history.EMR:   time.Second,
	history.Fleet: 5 * time.Second,
}

// watchInbox passes requests to the machine.
func (c *coordinator) watchInbox(engine history.Engine) error {
	ticker := time.NewTicker(inboxIntervals[engine])
	defer ticker.Stop()
	if c.epoch > 1 {
		infra.Wake(c.checkInbox)
	}
	for {
		select {
		case <-ticker.C:
		case <-c.checkInbox:
		case <-c.ctx.Done():
			return nil
		}
		requests, err := journal.Requests(c.ctx, c.Store, c.Root, c.id)
		if err != nil {
			return err
		}
		for _, request := range requests {
			if err := c.serve(request); err != nil {
				return err
			}
		}
	}
}

// serve returns once a request's answer is in the journal. A cancellation stays in
// the inbox, for a successor to find.
func (c *coordinator) serve(request journal.Request) error {
	if request.Add == nil {
		c.post(machine.Cancel{Reason: Cancellation{By: request.Cancel}.Error()})
		return nil
	}
	if !c.handleAndStore(machine.Add{Addition: *request.Add}) {
		return nil
	}
	return c.Store.Delete(c.ctx, infra.Object{Path: request.Path})
}

// handleAndStore gives the machine an event, and reports whether its records were then stored.
func (c *coordinator) handleAndStore(event machine.Event) bool {
	stored := make(chan struct{})
	c.call(func() {
		c.handle(event)
		c.flush()
		c.afterStored(func() { close(stored) })
	})
	return c.await(stored)
}
