package worker

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

const (
	// headLife is how long a run's head is trusted, and so how late a stop may be noticed.
	headLife = time.Second
	// orphanLeases is after how many of its leases a missing coordinator's tasks are stopped.
	orphanLeases = 20
)

type sessionKey struct {
	run   string
	epoch int
}

// session is a worker's dealings with one coordinator.
type session struct {
	sessionKey
	w    *worker
	wake chan struct{}
	// reading lets one goroutine fetch the head for all.
	reading chan struct{}
	jobs    *jobs

	mu         sync.Mutex
	deliveries []*delivery
	outbox     outbox
	head       history.Head
	headRead   time.Time
	// over says that the coordinator wants nothing more.
	over bool
}

// enter adds a delivery to its session, which it opens if need be.
func (w *worker) enter(working context.Context, d *delivery) *session {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := sessionKey{d.Run, d.Epoch}
	s := w.sessions[key]
	if s == nil {
		s = &session{sessionKey: key, w: w, wake: make(chan struct{}, 1), reading: make(chan struct{}, 1), jobs: newJobs(w.Store, w.Root, key.run)}
		w.sessions[key] = s
		w.work.Go(func() { s.report(working) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deliveries = append(s.deliveries, d)
	return s
}

// close ends the session if it has nothing left to do.
func (s *session) close() bool {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.deliveries) > 0 || !s.outbox.empty() {
		return false
	}
	delete(s.w.sessions, s.sessionKey)
	return true
}

func (s *session) wants(a *attempt) bool {
	return !s.over && !slices.Contains(s.head.Stop, a.Attempt.ID())
}

// refresh reads the run's head, unless it has been read within maxAge, and acts on it.
func (s *session) refresh(ctx context.Context, maxAge time.Duration) error {
	asked := time.Now()
	s.reading <- struct{}{}
	defer func() { <-s.reading }()
	if asked.Sub(s.headRead) < maxAge {
		return nil
	}
	began := time.Now()
	head, object, err := task.Read[history.Head](ctx, s.w.Store, s.w.Root.Head(s.run))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	orphaned := s.w.Store.Now().Sub(object.Modified) > orphanLeases*max(head.Lease, s.w.Lease)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.head, s.headRead = head, began
	s.over = err != nil || head.State.Ended() || head.Epoch != s.epoch
	for _, d := range s.deliveries {
		a := d.current
		// A coordinator that was only paused hears of orphans as handed back.
		if orphaned || !s.wants(a) {
			a.stop()
		}
		s.w.slots.lend(d.seat, slices.Contains(head.Yielded, a.Attempt.ID()))
	}
	return nil
}

// tidy removes what attempts wrote too late for a run that has succeeded.
func (s *session) tidy(ctx context.Context, results []task.Result) {
	s.mu.Lock()
	succeeded := s.head.State == flow.Succeeded
	s.mu.Unlock()
	if !succeeded {
		return
	}
	for _, result := range results {
		s.dropUploads(ctx, result)
		if err := s.w.Store.DeleteFolder(ctx, s.w.Root.JobScratch(s.run, result.Attempt.Job)); err != nil {
			s.w.Log.Warn("cannot remove scratch data; gc will", "run", s.run, "error", err)
		}
	}
}
