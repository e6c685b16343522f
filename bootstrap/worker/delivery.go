package worker

import (
	"context"
	"slices"
	"time"

	"github.com/jobflow/jobflow/bootstrap/executor"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// delivery is one arrival of an assignment, whose attempts take turns on one slot.
// Its session's lock guards the fields that change.
type delivery struct {
	task.Assignment
	seat *seat
	// receipt is empty once the message is due for deletion.
	receipt string
	// started is set if this delivery is the one that runs, once it has its slot.
	started time.Time

	// current is the attempt whose turn it is. Only the delivery's own goroutine replaces it.
	current *attempt
	// waiting holds the attempts after it, and results the unreported ones of those before it.
	waiting []task.Errand
	results []task.Result
}

// attempt is an errand whose turn has come.
type attempt struct {
	task.Errand
	live *executor.Live
	ctx  context.Context
	stop context.CancelFunc
}

func (w *worker) newAttempt(working context.Context, errand task.Errand, seat *seat) *attempt {
	a := &attempt{Errand: errand, live: executor.NewLive(errand.Attempt)}
	a.ctx, a.stop = context.WithCancel(working)
	a.live.Settling = func() { w.slots.settle(seat) }
	return a
}

// gathering reports whether the delivery's news can wait for the rest of its attempts.
func (d *delivery) gathering() bool {
	return len(d.waiting)+len(d.results) > 0 && time.Since(d.started) < reportInterval
}

// admit marks a delivery as running here, and reports whether its current attempt is still wanted.
func (s *session) admit(d *delivery) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.started.IsZero() {
		d.started = time.Now()
	}
	return s.wants(d.current)
}

// isLast reports whether no attempt follows the current one.
func (s *session) isLast(d *delivery) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(d.waiting) == 0
}

// advance keeps the current attempt's result and gives the next its turn, if there is one.
func (s *session) advance(working context.Context, d *delivery, result *task.Result) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(d.waiting) == 0 {
		return false
	}
	d.current.stop()
	d.current, d.waiting = s.w.newAttempt(working, d.waiting[0], d.seat), d.waiting[1:]
	d.results = append(d.results, *result)
	return true
}

// answer puts a delivery's results in the outbox, and hands back the attempts that still wait.
// The caller holds the lock.
func (s *session) answer(d *delivery) {
	for _, errand := range d.waiting {
		d.results = append(d.results, *s.unstarted(errand))
	}
	s.outbox.results = append(s.outbox.results, d.results...)
	d.waiting, d.results = nil, nil
	s.outbox.takeReceipt(d)
}

func (s *session) noteClaimed(d *delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, errand := range d.Errands() {
		s.outbox.claimed = append(s.outbox.claimed, errand.Attempt)
	}
	s.outbox.takeReceipt(d)
}

// leave ends a delivery with the result of its current attempt, or with nil if it had none of its own.
func (s *session) leave(d *delivery, result *task.Result) {
	s.mu.Lock()
	s.deliveries = slices.DeleteFunc(s.deliveries, func(other *delivery) bool { return other == d })
	if d.current.stop(); result != nil {
		d.results = append(d.results, *result)
		s.answer(d)
	}
	s.mu.Unlock()
	infra.Wake(s.wake)
}
