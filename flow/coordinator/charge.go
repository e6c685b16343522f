package coordinator

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// ErrExists reports that a run with the id has been submitted already.
var ErrExists = errors.New("a run with this id exists already")

// Charge is the right to coordinate a run.
type Charge struct {
	Run     *history.Run
	journal *journal.Journal
	head    journal.Head
}

// Office is where charges are taken.
type Office struct {
	Root   layout.Root
	Store  infra.Store
	Queues infra.Queues
	// Lease is how long the new coordinator may be silent.
	Lease time.Duration
}

// Submit stores a new run and takes charge of it.
func (o Office) Submit(ctx context.Context, id string, submission history.Submission) (*Charge, error) {
	charge, err := o.create(ctx, id, history.Record{Submitted: &submission}, history.Record{Began: o.began(1)})
	if err == nil {
		o.sign(&charge.head, charge.Run.Head())
	}
	return charge, err
}

// Detach stores a new run and asks its fleet to coordinate it.
func (o Office) Detach(ctx context.Context, id string, submission history.Submission) (*history.Run, error) {
	queue := o.Root.DetachedQueue(submission.Fleet)
	if err := o.Queues.Create(ctx, queue); err != nil {
		return nil, err
	}
	charge, err := o.create(ctx, id, history.Record{Submitted: &submission})
	if err != nil {
		return nil, err
	}
	head := journal.Head{Head: charge.Run.Head()}
	if err := head.Write(ctx, o.Store, o.Root); err != nil {
		return nil, err
	}
	message, err := task.Encode(task.Handover{Run: id})
	if err != nil {
		return nil, err
	}
	if err := o.Queues.Queue(queue).Send(ctx, message); err != nil {
		return nil, fmt.Errorf("run %s is stored, but workers may not have been told of it; resume or cancel it: %w", id, err)
	}
	return charge.Run, nil
}

func (o Office) create(ctx context.Context, id string, records ...history.Record) (*Charge, error) {
	charge := &Charge{Run: history.New(id), journal: journal.Open(o.Store, o.Root, id)}
	err := charge.record(ctx, records...)
	if errors.Is(err, journal.ErrFenced) {
		return nil, ErrExists
	}
	return charge, err
}

func (c *Charge) record(ctx context.Context, records ...history.Record) error {
	for i := range records {
		records[i].At = time.Now()
	}
	if err := c.journal.Append(ctx, records...); err != nil {
		return err
	}
	for _, record := range records {
		c.Run.Apply(record)
	}
	return nil
}

func (o Office) began(epoch int) *history.Began {
	host, _ := os.Hostname()
	return &history.Began{Epoch: epoch, Host: host}
}

// sign makes a head say that this process is in charge.
func (o Office) sign(head *journal.Head, summary history.Head) {
	summary.Host, _ = os.Hostname()
	summary.PID, summary.PIDSpace, summary.Lease = os.Getpid(), journal.PIDSpace(), o.Lease
	head.Head = summary
}

// Revision is how a run is taken up again. Its Epoch and Host are filled in here.
type Revision = history.Began

// TakeOver takes charge of a run that has ended or been abandoned, as its head
// showed. Unless the revision says Retry, a run that has ended is only tidied up.
// Losing a race for the run is a journal.ErrFenced.
func (o Office) TakeOver(ctx context.Context, head journal.Head, revision Revision) (*Charge, error) {
	run, j, err := journal.Load(ctx, o.Store, o.Root, head.ID)
	if err != nil {
		return nil, err
	}
	charge := &Charge{Run: run, journal: j, head: head}
	claim := head.Head
	claim.Epoch, claim.State, claim.Ended, claim.Error = max(head.Epoch, run.Epoch)+1, flow.Running, time.Time{}, ""
	claim.Orders, claim.Pools = history.Orders{}, nil
	o.sign(&charge.head, claim)
	// Nothing renews the head during the drain, and a shorter lease would have successors replace each other for ever.
	if o.Root.Remote() {
		charge.head.Lease += drainTime
	}
	if err := charge.head.Write(ctx, o.Store, o.Root); err != nil {
		return nil, err
	}
	charge.head.Lease = o.Lease
	began := o.began(claim.Epoch)
	revision.Epoch, revision.Host = began.Epoch, began.Host
	reports, err := o.drain(ctx, run)
	if err != nil {
		return nil, err
	}
	// The last coordinator may be alive after all. Its next write of the head stops it.
	for {
		if err := j.CatchUp(ctx, run, nil); err != nil {
			return nil, err
		} else if run.Epoch >= claim.Epoch {
			return nil, journal.ErrFenced
		}
		records := append(unheardWins(run, reports), history.Record{Began: &revision})
		switch {
		case !run.State.Ended():
		case run.State == flow.Succeeded || !revision.Retry && head.Epoch <= run.Epoch:
			return charge, nil
		case !revision.Retry:
			// Whoever wrote the head may be about to revive the run. An empty entry fences it.
			records = nil
		default:
			if err := o.prepareRevival(ctx, charge); err != nil {
				return nil, err
			}
		}
		if err := charge.record(ctx, records...); !errors.Is(err, journal.ErrFenced) {
			return charge, err
		}
	}
}

// prepareRevival checks that no successor has settled a run that has ended, since it would not notice a revival.
func (o Office) prepareRevival(ctx context.Context, charge *Charge) error {
	if err := charge.head.Write(ctx, o.Store, o.Root); err != nil {
		return err
	}
	// A request that came too late for the last coordinator is not meant for this one.
	return o.Store.DeleteFolder(ctx, o.Root.Inbox(charge.Run.ID))
}

// drainTime is how long the last coordinator's reports may stay hidden.
const drainTime = listeners * reportHidden

// drain reads what workers reported after the last coordinator had stopped listening.
func (o Office) drain(ctx context.Context, run *history.Run) (reports []task.Report, err error) {
	if !o.Root.Remote() || run.State.Ended() || run.Submission.Engine == history.EMR || len(runningJobs(run)) == 0 {
		return nil, nil
	}
	queue := o.Queues.Queue(o.Root.ResultQueue(run.ID, run.Epoch))
	// What that coordinator had received and not journaled stays hidden for a while. Its polls
	// can outlive it, and each may hide a report once more.
	for hiddenUntil := time.Now().Add(drainTime); ; {
		last := time.Now().After(hiddenUntil)
		messages, err := queue.Receive(ctx, reportBatch, time.Second, time.Minute)
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(messages) == 0 && last {
			return reports, nil
		} else if err != nil {
			return nil, fmt.Errorf("read the last coordinator's results: %w", err)
		}
		for _, message := range messages {
			if report, err := task.Decode[task.Report](message.Body); err == nil {
				reports = append(reports, report)
			}
		}
	}
}

// runningJobs returns, by job id, the steps that a late result could still help.
func runningJobs(run *history.Run) map[string]*history.Step {
	running := map[string]*history.Step{}
	for step := range run.All() {
		// After a redo, a result may rest on data that no longer counts.
		if step.Job != nil && !step.State.Ended() && !step.Job.Redone {
			running[step.Job.ID] = step
		}
	}
	return running
}

// unheardWins returns a record for each reported result that finishes a task.
func unheardWins(run *history.Run, reports []task.Report) []history.Record {
	var records []history.Record
	running, won := runningJobs(run), map[string]bool{}
	for _, report := range reports {
		for _, result := range report.Results {
			id := result.Attempt
			step := running[id.Job]
			if result.Output != nil && step != nil && step.Job.Has(id.Ref) && id.Stage == step.Job.Stage() &&
				step.Job.Outputs[id.Stage][id.Index] == nil && !won[id.TaskID()] {
				won[id.TaskID()] = true
				records = append(records, history.Record{Path: step.Path, Result: &result})
			}
		}
	}
	return records
}
