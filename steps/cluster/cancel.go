package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jobflow/jobflow/infra"
)

// cancel has a step cancelled, and waits a while for it to end. It reports whether the step has ended or will.
func (p *poller) cancel(step string, w *watcher) bool {
	taken := make(chan struct{})
	p.mu.Lock()
	w.cancelled = taken
	p.mu.Unlock()
	var end ending
	select {
	case end = <-w.ended:
	case <-time.After(outagePaces * p.engine.pace):
		end.running = true
	case <-taken:
		select {
		case <-w.ended:
		case <-time.After(cancelPaces * p.engine.pace):
			p.engine.say("EMR step %s on %s has not confirmed its cancellation", step, p.cluster)
		}
	}
	if end.running {
		p.engine.say("EMR step %s on %s could not be cancelled, and may still be running", step, p.cluster)
	}
	return !end.running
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
