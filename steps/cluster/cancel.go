package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jobflow/jobflow/infra"
)

// cancel has a step cancelled, and waits a while for it to end.
func (p *poller) cancel(step string, w *watcher) {
	taken, patience := make(chan struct{}), cancelPaces*p.engine.pace
	p.mu.Lock()
	w.cancelled = taken
	p.mu.Unlock()
	select {
	case <-taken:
		select {
		case <-w.ended:
		case <-time.After(patience):
			p.engine.say("EMR step %s on %s has not confirmed its cancellation", step, p.cluster)
		}
		return
	case end := <-w.ended:
		if end.err == nil {
			return
		}
	case <-time.After(patience):
	}
	p.engine.say("EMR step %[1]s could not be cancelled, and runs on while its cluster does: aws emr cancel-steps --cluster-id %[2]s --step-ids %[1]s", step, p.cluster)
}

// keepCancelling asks for all wanted cancellations in one call, and again if that fails.
// It runs beside the polls, which throttling can hold up for minutes.
func (p *poller) keepCancelling(ctx context.Context) {
	for infra.Sleep(ctx, p.engine.pace) == nil {
		p.mu.Lock()
		wanted := maps.Clone(p.watchers)
		maps.DeleteFunc(wanted, func(_ string, w *watcher) bool { return w.cancelled == nil })
		p.mu.Unlock()
		if len(wanted) == 0 {
			continue
		}
		ids := slices.Sorted(maps.Keys(wanted))
		if err := p.engine.others.once(ctx, func() error { return p.engine.api.CancelSteps(ctx, p.cluster, ids) }); err != nil {
			if ctx.Err() == nil {
				p.sayOnce("did not take a cancellation: " + err.Error())
			}
			continue
		}
		p.mu.Lock()
		for _, w := range wanted {
			if w.cancelled != nil {
				close(w.cancelled)
				w.cancelled = nil
			}
		}
		p.mu.Unlock()
	}
}
