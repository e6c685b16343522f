package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jobflow/jobflow/bootstrap"
	"github.com/jobflow/jobflow/bootstrap/executor"
	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/bootstrap/worker"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/prepare"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// This file wires the real parts together as package client does, over the simulated services.

const (
	fleetName        = layout.DefaultFleet
	workerLease      = time.Second
	coordinatorLease = 2 * time.Second
)

func (p *process) executor(slots int) *executor.Executor {
	cache := staging.NewCache(store{p}, "", 0)
	return &executor.Executor{
		Name: p.name, Store: store{p}, Kinds: steps.Kinds{MapReduce: kind{p}, Command: kind{p}},
		Cache: cache, Node: bootstrap.NewNode("", cache), Space: p.space, Slots: slots,
	}
}

func (p *process) office() coordinator.Office {
	return coordinator.Office{Root: root, Store: store{p}, Queues: queues{p.queues, p}, Lease: coordinatorLease}
}

func (p *process) preparer(r *runner) *prepare.Preparer {
	return prepare.New(store{p}, root, r.id, r.submission, p.executor(1).Kinds)
}

// startWorker starts a worker, and starts it again if it gives up, as a service manager would.
func (w *world) startWorker(slots int, broken bool) *process {
	return w.spawn(working, func(ctx context.Context, p *process) {
		for p.broken = broken; ctx.Err() == nil; _ = infra.Sleep(ctx, time.Second) {
			err := worker.Run(ctx, worker.Config{
				Root: root, Fleet: fleetName, Store: store{p}, Queues: queues{w.queues, p}, Executor: p.executor(slots), Lease: workerLease,
				Coordinate: func(ctx context.Context, head journal.Head) error {
					return p.takeOver(ctx, w.runs[head.ID], head, false)
				},
				Log: slog.New(slog.DiscardHandler),
			})
			p.note(p.name, "exits", fmt.Sprint(err))
		}
	})
}

func (p *process) submit(ctx context.Context, r *runner) error {
	preparer := p.preparer(r)
	if err := preparer.Preflight(ctx); err != nil {
		return err
	}
	if r.detached {
		_, err := p.office().Detach(ctx, r.id, r.submission)
		p.locked(func() { r.handedOver = err == nil && !p.dead })
		return err
	}
	charge, err := p.office().Submit(ctx, r.id, r.submission)
	if err != nil {
		return err
	}
	return p.coordinate(ctx, r, preparer, charge)
}

func (p *process) takeOver(ctx context.Context, r *runner, head journal.Head, retry bool) error {
	preparer := p.preparer(r)
	charge, err := p.office().TakeOver(context.WithoutCancel(ctx), head, coordinator.Revision{Retry: retry})
	if err != nil {
		return err
	}
	p.count("takeover")
	return p.coordinate(ctx, r, preparer, charge)
}

// coordinate steps down when ctx ends.
func (p *process) coordinate(ctx context.Context, r *runner, preparer *prepare.Preparer, charge *coordinator.Charge) error {
	running, stepDown := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stepDown(nil)
	defer context.AfterFunc(ctx, func() { stepDown(coordinator.ErrStepDown) })()
	err := coordinator.Run(running, coordinator.Config{
		Root: root, Store: store{p}, Queues: queues{p.queues, p}, Preparer: preparer, Executor: p.executor(2),
		Assist: r.assist && !r.detached, Observer: observer{p, r},
		Grow: func(context.Context, string, int) (bool, error) { return false, nil },
	}, charge)
	p.note(p.name, "leaves "+r.id, fmt.Sprint(err))
	return err
}

// observer is called by the goroutine that owns the state machine, so it can freeze that.
type observer struct {
	p *process
	r *runner
}

func (o observer) Tick()                            { _ = o.p.await(&o.p.frozen) }
func (o observer) Progressed(string, task.Progress) {}
func (o observer) Say(string)                       {}

func (o observer) Recorded(_ *history.Run, record history.Record) {
	o.Tick()
	switch {
	case record.Dropped != nil:
		o.p.count("rerun of lost data")
		o.p.locked(func() { o.r.redone[record.Path] = true })
		o.p.note(o.p.name, "drops", fmt.Sprint(record.Path, record.Dropped))
	case record.Added != nil:
		o.p.count("added steps")
	case record.Result != nil && record.Result.Failure != nil:
		o.p.count("attempt " + string(record.Result.Failure.Class))
		o.p.note(o.p.name, "hears", record.Result.Attempt.ID()+" "+record.Result.Failure.Message)
	case record.Finished != nil && record.Finished.State == flow.Failed:
		o.p.note(o.p.name, "ends", record.Path+" failed: "+record.Finished.Error.Message)
	case record.Finished != nil:
		o.p.note(o.p.name, "ends", record.Path+" "+string(record.Finished.State))
	}
}
