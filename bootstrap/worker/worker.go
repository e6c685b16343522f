// Package worker consumes a fleet's tasks.
//
// A worker claims each assignment under the root, tells the run's coordinator that it
// has it, and then deletes the message. From there its reports are the lease, so a
// task may take longer than SQS would keep a message hidden.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/bootstrap/executor"
	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

const (
	// DefaultLease is how long a worker may be silent before its tasks go to others.
	DefaultLease = 30 * time.Second
	longPoll     = 20 * time.Second
	// maxHidden only has to outlast the first report of an attempt.
	maxHidden = 5 * time.Second
	// farewell bounds the requests that a stopping worker still makes.
	farewell   = 20 * time.Second
	retryPause = time.Second
)

// Config describes one worker. Its name and slots are its executor's.
type Config struct {
	Root     layout.Root
	Fleet    string
	Store    infra.Store
	Queues   infra.Queues
	Executor *executor.Executor
	Lease    time.Duration
	// IdleExit, if set, ends the worker once it has had no work for that long.
	IdleExit time.Duration
	// Coordinate takes an abandoned run over and returns when it has ended, or ctx has.
	Coordinate func(ctx context.Context, head journal.Head) error
	Log        *slog.Logger
}

type worker struct {
	Config
	tasks infra.Queue
	// work counts the goroutines that must end before the worker does.
	work  sync.WaitGroup
	slots *slots
	// leaving ends a while after the worker has stopped: it is for handing work back.
	leaving context.Context
	// quit stops the worker, with the reason.
	quit context.CancelCauseFunc

	mu sync.Mutex
	// busy counts the attempts and the coordinated runs.
	busy         int
	idleSince    time.Time
	sessions     map[sessionKey]*session
	coordinating map[string]bool
	falseStarts  map[string]int
}

// Run consumes tasks until ctx ends or the worker has been idle for too long. It
// hands back what is still running.
func Run(ctx context.Context, config Config) error {
	w := &worker{
		Config: config, tasks: config.Queues.Queue(config.Root.TaskQueue(config.Fleet)),
		slots:     &slots{total: config.Executor.Slots, patience: min(shortTask, config.Lease/2), changed: make(chan struct{}, 1)},
		idleSince: time.Now(), sessions: map[sessionKey]*session{}, coordinating: map[string]bool{}, falseStarts: map[string]int{},
	}
	board := &fleet.Board{Store: w.Store, Root: w.Root}
	if err := w.join(ctx, board); err != nil {
		return err
	}
	w.Log.Info("waiting for tasks", "worker", w.Executor.Name, "fleet", w.Fleet, "slots", w.Executor.Slots, "root", string(w.Root))

	// Polling stops before anything is handed back, or this worker would be sent it again.
	polling, stopPolling := context.WithCancelCause(ctx)
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	leaving, leave := context.WithCancel(context.WithoutCancel(ctx))
	defer leave()
	w.leaving, w.quit = leaving, stopPolling
	var loops sync.WaitGroup
	loops.Go(func() { w.consume(polling, working) })
	loops.Go(func() { w.consumeHandovers(polling, working) })
	w.stay(polling, board)
	stopPolling(nil)
	loops.Wait()
	stopWorking()

	defer time.AfterFunc(farewell, leave).Stop()
	if err := board.Remove(leaving); err != nil {
		w.Log.Warn("cannot take this worker's notice down; it will expire", "error", err)
	}
	w.work.Wait()
	if cause := context.Cause(polling); errors.Is(cause, fs.ErrPermission) {
		return cause
	}
	return nil
}

// join makes the fleet's queues and announces the worker.
func (w *worker) join(ctx context.Context, board *fleet.Board) error {
	var group errgroup.Group
	for _, name := range []string{w.Root.TaskQueue(w.Fleet), w.Root.DetachedQueue(w.Fleet), w.Root.DeadLetterQueue()} {
		group.Go(func() error { return w.Queues.Create(ctx, name) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return w.announce(ctx, board)
}

func (w *worker) announce(ctx context.Context, board *fleet.Board) error {
	return board.PostWorker(ctx, fleet.Worker{ID: w.Executor.Name, Fleet: w.Fleet, Slots: w.Executor.Slots, Lease: w.Lease, Running: w.slots.inUse()})
}

// stay renews the worker's notice until ctx ends or the worker has idled out.
func (w *worker) stay(ctx context.Context, board *fleet.Board) {
	renew := time.NewTicker(fleet.WorkerRefresh)
	defer renew.Stop()
	for {
		var idledOut <-chan time.Time
		if w.IdleExit > 0 {
			left := w.IdleExit - w.idleFor()
			if left <= 0 {
				w.Log.Info("leaving: no work", "for", w.IdleExit)
				return
			}
			idledOut = time.After(left)
		}
		select {
		case <-ctx.Done():
			return
		case <-idledOut:
		case <-renew.C:
			if err := w.announce(ctx, board); err != nil && ctx.Err() == nil {
				w.Log.Warn("cannot renew this worker's notice", "error", err)
			}
		}
	}
}

func (w *worker) idleFor() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy > 0 {
		return 0
	}
	return time.Since(w.idleSince)
}

// beBusy keeps the worker from idling until done is called.
func (w *worker) beBusy() (done func()) {
	count := func(change int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.busy, w.idleSince = w.busy+change, time.Now()
	}
	count(1)
	return func() { count(-1) }
}

func (w *worker) consume(polling, working context.Context) {
	for polling.Err() == nil {
		room := w.slots.room()
		if room <= 0 {
			select {
			case <-w.slots.changed:
			case <-polling.Done():
			}
			continue
		}
		for _, message := range w.receive(polling, w.Root.TaskQueue(w.Fleet), room, min(w.Lease, maxHidden)) {
			assignment, err := task.Decode[task.Assignment](message.Body)
			if err == nil {
				err = checkAssignment(assignment)
			}
			if err != nil {
				w.reject(working, w.tasks, message, err)
			} else {
				w.start(working, assignment, message.Receipt)
			}
		}
	}
}

// receive polls once. A worker that may not poll quits, so that it is not counted as live.
func (w *worker) receive(ctx context.Context, queue string, limit int, hidden time.Duration) []infra.Message {
	messages, err := w.Queues.Queue(queue).Receive(ctx, limit, longPoll, hidden)
	if errors.Is(err, fs.ErrNotExist) {
		err = w.Queues.Create(ctx, queue)
	}
	if errors.Is(err, fs.ErrPermission) {
		w.quit(err)
	} else if err != nil && ctx.Err() == nil {
		w.Log.Warn("cannot receive", "queue", queue, "error", err)
		_ = infra.Sleep(ctx, 5*retryPause)
	}
	return messages
}

func checkAssignment(a task.Assignment) error {
	names := []string{a.Run, a.User, cmp.Or(a.Claim, a.Run)}
	for _, errand := range a.Errands() {
		names = append(names, errand.Attempt.Job, errand.Attempt.Kind, cmp.Or(errand.Crate, errand.Attempt.Job))
	}
	return checkNames(names...)
}

// checkNames keeps a message from pointing outside the root's own folders.
func checkNames(names ...string) error {
	for _, name := range names {
		if !layout.IsName(name) {
			return fmt.Errorf("%.40q is not a plain name", name)
		}
	}
	return nil
}

// reject sets a malformed message aside. One of a newer format is left for a newer worker.
func (w *worker) reject(ctx context.Context, from infra.Queue, message infra.Message, cause error) {
	if _, newer := errors.AsType[*task.NewerFormatError](cause); newer {
		w.Log.Warn("leaving a message for another worker", "error", cause)
		return
	}
	err := w.Queues.Queue(w.Root.DeadLetterQueue()).Send(ctx, message.Body)
	if err == nil {
		err = from.Delete(ctx, message.Receipt)
	}
	w.Log.Warn("malformed message set aside", "queue", w.Root.DeadLetterQueue(), "error", errors.Join(cause, err))
}
