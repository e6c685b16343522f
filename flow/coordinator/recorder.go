package coordinator

import (
	"context"
	"sync"
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
)

// How long records may gather while nothing waits for them.
const (
	outcomeDelay = 25 * time.Millisecond
	noticeDelay  = 250 * time.Millisecond
)

// recorder writes records to the journal in groups, one group at a time.
type recorder struct {
	journal *journal.Journal
	timer   *time.Timer
	// queued says that tasks' results wait in a queue until they are stored, so that they need not hurry.
	queued bool

	mu      sync.Mutex
	pending []history.Record
	due     time.Time
	// stored is closed once pending has been written.
	stored chan struct{}
	// latest is the stored of the last group that anything must wait for.
	latest chan struct{}
}

func newRecorder(j *journal.Journal, queued bool) *recorder {
	r := &recorder{journal: j, queued: queued, timer: time.NewTimer(0), stored: make(chan struct{}), latest: make(chan struct{})}
	close(r.latest)
	return r
}

func (r *recorder) add(records []history.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(r.pending, records...)
	for _, record := range records {
		if !record.Informs() {
			r.latest = r.stored
		}
		if record.Informs() || r.queued && record.Result != nil {
			r.writeWithin(noticeDelay)
		} else {
			r.writeWithin(outcomeDelay)
		}
	}
}

func (r *recorder) writeWithin(delay time.Duration) {
	if due := time.Now().Add(delay); r.due.IsZero() || due.Before(r.due) {
		r.due = due
		r.timer.Reset(delay)
	}
}

// written returns a channel that is closed once every outcome added so far is stored.
func (r *recorder) written() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}

// barrier is written for one who waits: it has the outcomes stored at once.
func (r *recorder) barrier() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest == r.stored {
		r.writeWithin(0)
	}
	return r.latest
}

// fullBarrier is barrier for every record, even one that is only for people to see.
func (r *recorder) fullBarrier() <-chan struct{} {
	r.mu.Lock()
	r.latest = r.stored
	r.mu.Unlock()
	return r.barrier()
}

func (r *recorder) write(ctx context.Context) error {
	defer r.timer.Stop()
	for {
		select {
		case <-r.timer.C:
		case <-ctx.Done():
			return nil
		}
		r.mu.Lock()
		records, stored := r.pending, r.stored
		r.pending, r.due, r.stored = nil, time.Time{}, make(chan struct{})
		r.mu.Unlock()
		if len(records) > 0 {
			if err := r.journal.Append(ctx, records...); err != nil {
				return err
			}
		}
		close(stored)
	}
}
