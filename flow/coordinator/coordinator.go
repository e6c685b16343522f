// Package coordinator drives one run: it feeds events to the state machine, journals
// the records that come out, and carries out the effects.
package coordinator

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jobflow/jobflow/bootstrap/executor"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/crate"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/prepare"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// ErrStepDown is the cause of a context's end that leaves the run for another
// coordinator. Any other cause cancels the run.
var ErrStepDown = errors.New("the coordinator was stopped; the run can be resumed")

// Observer follows a run. Its methods must return quickly. All but Say are called
// one at a time, and may look at the run; Say may come from any goroutine.
type Observer interface {
	Recorded(run *history.Run, record history.Record)
	Progressed(path string, progress task.Progress)
	// Tick comes several times a second.
	Tick()
	// Say passes on something that the user should know.
	Say(text string)
}

// Config is what a coordinator works with.
type Config struct {
	Root  layout.Root
	Store infra.Store
	// Queues is used only under a remote root.
	Queues   infra.Queues
	Preparer *prepare.Preparer
	// Executor runs what runs on this machine, in its slots.
	Executor *executor.Executor
	// Assist lets those slots take the fleet's tasks too.
	Assist   bool
	Observer Observer
	// Grow asks for a fleet with that many slots, and reports whether the fleet is one that grows.
	Grow func(ctx context.Context, fleet string, slots int) (bool, error)
}

// eventBurst is how many events are handled before their effects are taken.
const eventBurst = 256

// maxLogging is how many ended attempts of this process may have their logs on the way.
const maxLogging = 64

type coordinator struct {
	Config
	run      *history.Run
	id, user string
	epoch    int
	machine  *machine.Machine
	recorder *recorder
	lease    *lease
	fleets   *fleets
	packer   *crate.Packer

	// ctx ends when the coordinator does; abort ends it with the reason.
	ctx   context.Context
	abort context.CancelCauseFunc
	// calls carries work from other goroutines to the one that owns the machine.
	calls chan func()
	// work counts the goroutines that end with ctx, and chores those that may finish first.
	work, chores sync.WaitGroup

	jobs      map[string]*activeJob
	paths     map[string]string
	nearby    map[task.Attempt]*nearbyAttempt
	lastReady <-chan struct{}
	// logging holds the nearby attempts that ended before their logs were stored, each with its job's among.
	logging map[*executor.Live]string
	logRoom chan struct{}
	// fresh is the scratch output whose commit is being handled, if any.
	fresh *prepare.Fresh
	// dropStored is closed once the journal says which finished tasks have had to run again.
	dropStored <-chan struct{}
	// checkInbox is signalled when a request may be waiting.
	checkInbox chan struct{}
	ticks      int
}

// Run drives a run until it ends, and leaves its last state in charge.Run. An error
// means that this coordinator gave up, not that the run failed.
func Run(parent context.Context, config Config, charge *Charge) error {
	ctx, abort := context.WithCancelCause(context.WithoutCancel(parent))
	defer abort(nil)
	run := charge.Run
	c := &coordinator{
		Config: config, run: run, id: run.ID, user: run.Submission.User, epoch: run.Epoch, ctx: ctx, abort: abort,
		calls: make(chan func(), eventBurst), checkInbox: make(chan struct{}, 1),
		logging: map[*executor.Live]string{}, logRoom: make(chan struct{}, maxLogging),
		jobs: map[string]*activeJob{}, paths: map[string]string{}, nearby: map[task.Attempt]*nearbyAttempt{},
	}
	c.recorder, c.lease = newRecorder(charge.journal, config.Root.Remote()), newLease(config.Store, config.Root, charge.head)
	c.fleets, c.packer = newFleets(c), &crate.Packer{Store: config.Store}
	c.spawn(func() error {
		// A first head that came after the journal's end would make an ended run look live again.
		if !c.await(c.lease.held) {
			return nil
		}
		return c.recorder.write(ctx)
	})
	c.spawn(func() error { return c.lease.keep(ctx) })
	if !run.State.Ended() {
		c.machine = machine.New(run, machine.Settings{Slots: c.Executor.Slots, Assist: c.Assist}, time.Now())
		engine := run.Submission.Engine
		c.spawn(func() error { return c.watchInbox(engine) })
		c.fleets.start()
		c.loop(parent)
	}
	return c.finish()
}

// spawn runs a loop whose failure ends the coordinator.
func (c *coordinator) spawn(loop func() error) {
	c.work.Go(func() {
		if err := loop(); err != nil {
			c.abort(err)
		}
	})
}

// call has the machine's goroutine do something, unless the coordinator ends first.
func (c *coordinator) call(do func()) {
	select {
	case c.calls <- do:
	case <-c.ctx.Done():
	}
}

func (c *coordinator) post(event machine.Event) { c.call(func() { c.handle(event) }) }

func (c *coordinator) handle(event machine.Event) { c.machine.Handle(time.Now(), event) }

// await reports whether done was closed before the coordinator ended.
func (c *coordinator) await(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-c.ctx.Done():
		return false
	}
}

func (c *coordinator) loop(parent context.Context) {
	ticker := time.NewTicker(machine.TickInterval)
	defer ticker.Stop()
	interrupted := parent.Done()
	for c.flush(); !c.run.State.Ended(); c.flush() {
		calls := c.calls
		if interrupted != nil && parent.Err() != nil {
			// The interruption goes before anything that could start a task.
			calls = nil
		}
		select {
		case do := <-calls:
			do()
			for range len(c.calls) {
				(<-c.calls)()
			}
		case <-ticker.C:
			c.tick()
		case <-interrupted:
			if interrupted = nil; errors.Is(context.Cause(parent), ErrStepDown) {
				c.await(c.recorder.barrier())
				c.abort(ErrStepDown)
				return
			}
			c.handle(machine.Cancel{Reason: reasonOf(context.Cause(parent))})
		case <-c.ctx.Done():
			return
		}
	}
}

// Cancellation is a cause of a context's end that says who cancelled the run.
type Cancellation struct{ By string }

func (c Cancellation) Error() string { return "the run was cancelled by " + c.By }

func reasonOf(cause error) string {
	if cancellation, ok := errors.AsType[Cancellation](cause); ok {
		return cancellation.Error()
	}
	return "the run was interrupted"
}

// ticksPerProgress and ticksPerSummary space out what is only for people to see.
const (
	ticksPerProgress = 4
	ticksPerSummary  = 20
)

func (c *coordinator) tick() {
	c.handle(machine.Tick{})
	c.fleets.deleteStored()
	if c.ticks++; c.ticks%ticksPerProgress == 0 {
		c.reportNearby()
		c.Observer.Tick()
	}
	if c.ticks%ticksPerSummary == 0 {
		c.lease.showPools(c.machine.Pools())
	}
}

// flush carries out what the machine has decided.
func (c *coordinator) flush() {
	effects := c.machine.Effects()
	c.recorder.add(effects.Records)
	if slices.ContainsFunc(effects.Records, func(record history.Record) bool { return record.Dropped != nil }) {
		c.dropStored = c.recorder.barrier()
	}
	for _, preparation := range effects.Prepare {
		c.prepare(preparation)
	}
	for _, check := range effects.Check {
		c.work.Go(func() { c.post(c.Preparer.Check(c.ctx, check)) })
	}
	for _, listing := range effects.List {
		c.work.Go(func() { c.post(c.Preparer.List(c.ctx, listing)) })
	}
	for _, id := range effects.Stop {
		c.stop(id)
	}
	if c.Root.Remote() {
		c.fleets.want(c.machine.Demand())
		c.lease.order(c.machine.Yielded(), c.machine.Recalled())
	}
	c.send(effects.Send)
	for _, commit := range effects.Commit {
		c.commit(commit)
	}
	for _, record := range effects.Records {
		if record.Finished != nil {
			effects.Free = append(effects.Free, c.release(record.Path, record.Finished.State)...)
		}
		c.Observer.Recorded(c.run, record)
	}
	if c.run.State != flow.Succeeded {
		c.free(effects.Free)
	}
}

// hear takes in a report, from a worker or from this machine.
func (c *coordinator) hear(report task.Report) {
	for _, progress := range report.Running {
		if path, live := c.paths[progress.Attempt.Job]; live {
			c.Observer.Progressed(path, progress)
		}
	}
	c.handle(machine.Reported{Report: report})
}
