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
	// waiting holds the attempts after it, and ended the unreported ones of those before it.
	waiting []task.Errand
	ended   []*attempt
}

// attempt is an errand whose turn has come.
type attempt struct {
	task.Errand
	live *executor.Live
	ctx  context.Context
	stop context.CancelFunc
	// result is set once the attempt is among the ended.
	result *task.Result
}

func (w *worker) newAttempt(working context.Context, errand task.Errand, seat *seat) *attempt {
	a := &attempt{Errand: errand, live: executor.NewLive(errand.Attempt)}
	a.ctx, a.stop = context.WithCancel(working)
	a.live.Settling = func() { w.slots.settle(seat) }
	return a
}

// gathering reports whether the delivery's news can wait for the rest of its attempts.
func (d *delivery) gathering() bool {
	return len(d.waiting)+len(d.ended) > 0 && time.Since(d.started) < reportInterval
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

// recalled reports whether the coordinator wants no more of a delivery's attempts started.
func (s *session) recalled(d *delivery) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.head.Recalled) > 0 && slices.Contains(s.head.Recalled, d.ClaimName())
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
	d.end(result)
	d.current, d.waiting = s.w.newAttempt(working, d.waiting[0], d.seat), d.waiting[1:]
	return true
}

func (d *delivery) end(result *task.Result) {
	d.current.stop()
	d.current.result, d.ended = result, append(d.ended, d.current)
}

// awaitLogs waits for the logs of the attempts that have had their turn, so that all can be answered.
func (s *session) awaitLogs(d *delivery) {
	s.mu.Lock()
	attempts := append(slices.Clone(d.ended), d.current)
	s.mu.Unlock()
	for _, a := range attempts {
		a.live.AwaitLog()
	}
}

// answer puts a delivery's results in the outbox, and hands back the attempts that still wait.
// A result stays until its log is stored. The caller holds the lock.
func (s *session) answer(d *delivery) {
	for len(d.ended) > 0 && !d.ended[0].live.Logging() {
		s.outbox.results, d.ended = append(s.outbox.results, *d.ended[0].result), d.ended[1:]
	}
	for _, errand := range d.waiting {
		s.outbox.results = append(s.outbox.results, *s.unstarted(errand))
	}
	d.waiting = nil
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
		d.end(result)
		s.answer(d)
	}
	s.mu.Unlock()
	infra.Wake(s.wake)
}
