package coordinator

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

const (
	reportBatch = 10
	reportWait  = 20 * time.Second
	// reportHidden is short so that a successor soon sees what this coordinator had only received.
	reportHidden = 2 * time.Second
	// listeners keeps a poll open while another's reports are being handled.
	listeners = 2
)

// fleets is a coordinator's link to workers: their queues, and its own for their reports.
type fleets struct {
	*survey
	c *coordinator
	// listen makes the result queue and starts to read it, once.
	listen func() error
	opened atomic.Bool

	mu     sync.Mutex
	queues map[string]func() error
}

func newFleets(c *coordinator) *fleets {
	f := &fleets{survey: newSurvey(c), c: c, queues: map[string]func() error{}}
	f.listen = sync.OnceValue(func() error {
		name := c.Root.ResultQueue(c.id, c.epoch)
		f.opened.Store(true)
		// A queue whose making was cut short could appear after its removal.
		if err := c.Queues.Create(context.WithoutCancel(c.ctx), name); err != nil {
			return err
		}
		for range listeners {
			c.spawn(func() error { return f.receive(c.Queues.Queue(name)) })
		}
		return nil
	})
	return f
}

// start opens the queues that the run is sure to use, while its first job is prepared.
func (f *fleets) start() {
	c := f.c
	if !c.Root.Remote() {
		return
	}
	c.spawn(f.survey.watch)
	if submission := c.run.Submission; submission.Engine == history.Fleet {
		// An error comes back when the first task is sent.
		c.work.Go(func() { _ = f.listen() })
		c.work.Go(func() { _ = f.open(submission.Fleet) })
	}
}

// open makes a fleet's task queue, once.
func (f *fleets) open(fleet string) error {
	f.mu.Lock()
	if f.queues[fleet] == nil {
		f.queues[fleet] = sync.OnceValue(func() error { return f.c.Queues.Create(f.c.ctx, f.c.Root.TaskQueue(fleet)) })
	}
	create := f.queues[fleet]
	f.mu.Unlock()
	return create()
}

// send queues assignments. If that cannot be done, their attempts fail.
func (f *fleets) send(fleet string, assignments []task.Assignment) {
	err := f.enqueue(fleet, assignments)
	if err == nil || f.c.ctx.Err() != nil {
		return
	}
	var report task.Report
	for _, a := range assignments {
		report.Results = append(report.Results, task.Result{Attempt: a.Attempt, Started: time.Now(), Failure: task.FailureOf(err, task.Transient)})
	}
	f.c.call(func() { f.c.hear(report) })
}

func (f *fleets) enqueue(fleet string, assignments []task.Assignment) error {
	c := f.c
	if err := f.listen(); err != nil {
		return err
	} else if err := f.open(fleet); err != nil {
		return err
	}
	bodies := make([][]byte, len(assignments))
	for i, assignment := range assignments {
		var err error
		if bodies[i], err = task.Encode(assignment); err != nil {
			return err
		}
	}
	// Workers drop the tasks of a coordinator that the head does not name.
	if !c.await(c.lease.held) {
		return c.ctx.Err()
	}
	return c.Queues.Queue(c.Root.TaskQueue(fleet)).Send(c.ctx, bodies...)
}

// receive passes reports to the machine, and deletes them once they are in the journal.
func (f *fleets) receive(queue infra.Queue) error {
	c := f.c
	for {
		messages, err := queue.Receive(c.ctx, reportBatch, reportWait, reportHidden)
		if c.ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		} else if len(messages) == 0 {
			continue
		}
		var reports []task.Report
		var receipts []string
		for _, message := range messages {
			report, err := task.Decode[task.Report](message.Body)
			if _, newer := errors.AsType[*task.NewerFormatError](err); newer {
				c.Observer.Say("ignoring a worker's report: it is " + err.Error())
			} else if err == nil {
				reports = append(reports, report)
			}
			if receipts = append(receipts, message.Receipt); report.Inbox {
				signal(c.checkInbox)
			}
		}
		c.call(func() {
			for _, report := range reports {
				c.hear(report)
			}
			c.flush()
			stored := c.recorder.barrier()
			c.work.Go(func() {
				if c.await(stored) {
					// A report that comes again is ignored.
					_ = queue.Delete(c.ctx, receipts...)
				}
			})
		})
	}
}

// close removes the result queue.
func (f *fleets) close(ctx context.Context) error {
	if !f.opened.Load() {
		return nil
	}
	return f.c.Queues.Remove(ctx, f.c.Root.ResultQueue(f.c.id, f.c.epoch))
}
