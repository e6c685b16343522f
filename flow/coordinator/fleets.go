package coordinator

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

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
	// queues holds the queues that have been asked for, by name. It and undeleted belong to the machine's goroutine.
	queues    map[string]*opening
	undeleted []heardReports
}

// heardReports are messages whose content is in the journal once stored is closed.
type heardReports struct {
	receipts []string
	stored   <-chan struct{}
}

// opening is the making of a queue. err is set before done is closed.
type opening struct {
	done chan struct{}
	err  error
}

func newFleets(c *coordinator) *fleets {
	return &fleets{survey: newSurvey(c), c: c, queues: map[string]*opening{}}
}

// start opens the queues that the run is sure to use, while its first job is prepared.
func (f *fleets) start() {
	c := f.c
	if !c.Root.Remote() {
		return
	}
	c.spawn(f.watch)
	if submission := c.run.Submission; submission.Engine == history.Fleet {
		// An error counts only once a task is sent: a flow of commands needs no queue.
		f.openFor(submission.Fleet)
	}
}

// openFor makes a fleet's task queue and the result queue, and listens to the second.
func (f *fleets) openFor(fleet string) []*opening {
	c := f.c
	results := c.Root.ResultQueue(c.id, c.epoch)
	return []*opening{f.open(c.Root.TaskQueue(fleet), 0), f.open(results, listeners)}
}

// open makes a queue, once.
func (f *fleets) open(name string, listeners int) *opening {
	if f.queues[name] != nil {
		return f.queues[name]
	}
	c, o := f.c, &opening{done: make(chan struct{})}
	f.queues[name] = o
	c.work.Go(func() {
		defer close(o.done)
		// A queue whose making was cut short could appear after its removal.
		if o.err = c.Queues.Create(context.WithoutCancel(c.ctx), name); o.err != nil {
			return
		}
		for range listeners {
			c.spawn(func() error { return f.receive(c.Queues.Queue(name)) })
		}
	})
	return o
}

// send queues assignments. The queues retry what can be retried, so a failure ends the coordinator.
func (f *fleets) send(fleet string, assignments []task.Assignment) {
	c, openings, backlog := f.c, f.openFor(fleet), f.backlogged(fleet)
	dropStored := c.dropStored
	c.spawn(func() error {
		// A successor must not take a result that rests on remade data for one that rests on the old.
		if dropStored != nil && !c.await(dropStored) {
			return nil
		}
		for _, o := range openings {
			if !c.await(o.done) {
				return nil
			} else if o.err != nil {
				return o.err
			}
		}
		var bodies [][]byte
		for _, assignment := range assignments {
			assignment.Backlog = backlog
			if body, err := encodeAssignment(assignment); err == nil {
				bodies = append(bodies, body)
			} else {
				result := task.Result{Attempt: assignment.Attempt, Started: time.Now(), Failure: task.FailureOf(err, task.Fatal)}
				c.call(func() { c.hear(task.Report{Results: []task.Result{result}}) })
			}
		}
		// Workers drop the tasks of a coordinator that the head does not name.
		if !c.await(c.lease.held) {
			return nil
		}
		return c.Queues.Queue(c.Root.TaskQueue(fleet)).Send(c.ctx, bodies...)
	})
}

func encodeAssignment(assignment task.Assignment) ([]byte, error) {
	body, err := task.Encode(assignment)
	if err != nil {
		return nil, err
	}
	return body, infra.CheckMessages([][]byte{body})
}

// receive passes reports to the machine.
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
				f.hear(report.Worker)
				reports = append(reports, report)
			}
			if receipts = append(receipts, message.Receipt); report.Inbox {
				infra.Wake(c.checkInbox)
			}
		}
		c.call(func() {
			for _, report := range reports {
				c.hear(report)
			}
			c.flush()
			f.undeleted = append(f.undeleted, heardReports{receipts, c.recorder.written()})
		})
	}
}

// deleteStored deletes, in as few requests as can be, the reports that the journal now has.
func (f *fleets) deleteStored() {
	var receipts []string
	f.undeleted = slices.DeleteFunc(f.undeleted, func(reports heardReports) bool {
		select {
		case <-reports.stored:
			receipts = append(receipts, reports.receipts...)
			return true
		default:
			return false
		}
	})
	if c := f.c; receipts != nil {
		// A report that comes again is ignored.
		c.work.Go(func() { _ = c.Queues.Queue(c.Root.ResultQueue(c.id, c.epoch)).Delete(c.ctx, receipts...) })
	}
}

// close removes the run's result queues. A coordinator that was killed leaves its own.
func (f *fleets) close(ctx context.Context, epochs int) error {
	c := f.c
	if !c.Root.Remote() || len(f.queues) == 0 && epochs == 1 {
		return nil
	}
	var group errgroup.Group
	for epoch := range epochs {
		group.Go(func() error { return c.Queues.Remove(ctx, c.Root.ResultQueue(c.id, epoch+1)) })
	}
	return group.Wait()
}
