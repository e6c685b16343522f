package worker

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

const (
	// handoverBatch is how many detached runs are looked at per poll.
	handoverBatch = 10
	// After maxFalseStarts failures in a row, each within falseStart, a run is left for
	// its user to resume. Trying for ever would keep a machine from idling out.
	maxFalseStarts = 20
	falseStart     = 5 * time.Minute
)

// consumeHandovers watches over detached runs. A run's message comes round once
// per lease until the run has ended, and whoever finds it abandoned takes it over.
func (w *worker) consumeHandovers(polling, working context.Context) {
	name := w.Root.DetachedQueue(w.Fleet)
	queue := w.Queues.Queue(name)
	for polling.Err() == nil {
		for _, message := range w.receive(polling, name, handoverBatch, min(w.Lease, journal.DefaultLease)) {
			handover, err := task.Decode[task.Handover](message.Body)
			if err == nil {
				err = checkNames(handover.Run)
			}
			if err != nil {
				w.reject(working, queue, message, err)
			} else if w.beginWatch(handover.Run) {
				w.work.Go(func() {
					defer w.endWatch(handover.Run)
					if err := w.watch(working, queue, message, handover.Run); err != nil && working.Err() == nil {
						w.Log.Warn("cannot coordinate", "run", handover.Run, "error", err)
					}
				})
			}
		}
	}
}

func (w *worker) beginWatch(run string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	already := w.coordinating[run]
	w.coordinating[run] = true
	return !already
}

func (w *worker) endWatch(run string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.coordinating, run)
}

// countFalseStarts notes how coordinating a run went, and returns how many tries in a row have soon failed.
func (w *worker) countFalseStarts(run string, failedSoon bool) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.falseStarts[run]++; !failedSoon {
		delete(w.falseStarts, run)
	}
	return w.falseStarts[run]
}

func (w *worker) watch(ctx context.Context, queue infra.Queue, message infra.Message, run string) error {
	head, err := journal.ReadHead(ctx, w.Store, w.Root, run)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && head.State.Ended():
		return queue.Delete(ctx, message.Receipt)
	case err != nil || !head.Abandoned:
		return err
	}
	defer w.beBusy()()
	w.Log.Info("coordinating", "run", run)
	began := time.Now()
	err = w.Coordinate(ctx, head)
	switch falseStarts := w.countFalseStarts(run, err != nil && !errors.Is(err, journal.ErrFenced) && time.Since(began) < falseStart); {
	case errors.Is(err, journal.ErrFenced):
		return nil
	case falseStarts >= maxFalseStarts && ctx.Err() == nil:
		w.Log.Error("giving up on a detached run: cure the fault, then jobflow resume it", "run", run, "error", err)
	case err != nil && ctx.Err() == nil:
		return err
	case err != nil:
		// This worker is stopping. With a new message, another need not wait for the old one.
		if err := queue.Send(w.leaving, message.Body); err != nil {
			return err
		}
	default:
		// If the run's end did not reach its head, the message must bring someone to put it there.
		if head, err := journal.ReadHead(w.leaving, w.Store, w.Root, run); err != nil || !head.State.Ended() {
			return err
		}
	}
	// If this receipt has gone stale, the message comes round again and is deleted then.
	return queue.Delete(w.leaving, message.Receipt)
}
