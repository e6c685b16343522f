package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jobflow/jobflow/infra"
)

const (
	// shortTask is the longest task for which the round trips between two are worth
	// hiding.
	shortTask = 2 * time.Second
	// maxAhead is the most tasks that are fetched early for one slot.
	maxAhead = 4
	// leadTrips covers the end of the poll that is under way, the next poll, and the claim.
	leadTrips = 3
)

// slots decides how many messages a worker takes, and when their attempts start. While
// a run has a backlog, a slot's next task is fetched just before the slot comes free.
type slots struct {
	total int
	// patience is how long a task that was fetched early may wait for its slot.
	patience time.Duration
	// changed is signalled when there may be more room.
	changed chan struct{}

	mu    sync.Mutex
	seats []*seat
	// took and roundTrip follow the times of recent attempts and of their claims.
	took, roundTrip time.Duration
}

type seatState int

const (
	claiming seatState = iota
	waiting
	running
	// lent is the state of an attempt that waits for steps it has added, and holds no slot.
	lent
	// settling is the state of an attempt that only waits for the store, and holds no slot either.
	settling
)

// seat is one attempt's place, from the arrival of its message to its end.
type seat struct {
	state   seatState
	granted chan struct{}
	// due, if set, is when the attempt should end and have a successor at hand.
	due time.Time
}

func (s *slots) count(state seatState) (n int) {
	for _, seat := range s.seats {
		if seat.state == state {
			n++
		}
	}
	return n
}

// inUse returns how many slots are running a task.
func (s *slots) inUse() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count(running)
}

// room returns how many messages the worker can take now.
func (s *slots) room() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	room, lead := s.total-len(s.seats)+s.count(lent)+s.count(settling), leadTrips*s.roundTrip
	for _, seat := range s.seats {
		// An attempt that is overdue may take any time yet.
		if seat.state == running && !seat.due.IsZero() && time.Until(seat.due).Abs() <= lead {
			room += min(1+int(lead/s.took), maxAhead)
		}
	}
	return room
}

func (s *slots) reserve() *seat {
	s.mu.Lock()
	defer s.mu.Unlock()
	reserved := &seat{granted: make(chan struct{})}
	s.seats = append(s.seats, reserved)
	return reserved
}

// occupy waits for a slot, and reports whether one came free in time. claim is how long
// the attempt's claim took, and backlog says that many more tasks follow it.
func (s *slots) occupy(ctx context.Context, seat *seat, claim time.Duration, backlog bool) bool {
	s.update(func() { seat.state, s.roundTrip = waiting, follow(s.roundTrip, claim) })
	select {
	case <-seat.granted:
	case <-time.After(s.patience):
		return false
	case <-ctx.Done():
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if backlog && s.took > 0 && s.took <= shortTask {
		seat.due = time.Now().Add(s.took)
		time.AfterFunc(s.took-leadTrips*s.roundTrip, func() { infra.Wake(s.changed) })
	}
	return true
}

// lend gives a running attempt's slot to others, or takes one back even if none is free.
func (s *slots) lend(seat *seat, lend bool) {
	s.update(func() {
		if lend && seat.state == running {
			seat.state = lent
		} else if !lend && seat.state == lent {
			seat.state = running
		}
	})
}

// settle gives a running attempt's slot to others, unless the store is too slow to keep up.
func (s *slots) settle(seat *seat) {
	s.update(func() {
		if seat.state == running && s.count(settling) < s.total {
			seat.state = settling
		}
	})
}

// release gives up a seat, once or more. took is 0 unless the attempt ran to its end.
func (s *slots) release(released *seat, took time.Duration) {
	s.update(func() {
		s.seats = slices.DeleteFunc(s.seats, func(other *seat) bool { return other == released })
		if took > 0 {
			s.took = follow(s.took, took)
		}
	})
}

// update makes a change, and gives the free slots to the attempts that came first.
func (s *slots) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	free := s.total - s.count(running)
	for _, seat := range s.seats {
		if seat.state == waiting && free > 0 {
			seat.state, free = running, free-1
			close(seat.granted)
		}
	}
	infra.Wake(s.changed)
}

// follow moves an estimate towards a new measurement.
func follow(estimate, measured time.Duration) time.Duration {
	if estimate == 0 {
		return measured
	}
	return estimate + (measured-estimate)/4
}
