package simulation

import (
	"context"
	"errors"
	"log/slog"
	"path"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/catalog"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/serve"
	"github.com/jobflow/jobflow/infra"
)

// firstTick is how long after a world begins its schedule first fires: within any storm.
const firstTick = 900 * time.Millisecond

func (w *world) scheduledFlow() *flow.Flow {
	f := w.scheduled.flow()
	f.Schedule = &flow.Schedule{Cron: "* * * * *", Catchup: flow.CatchupAll}
	return f
}

func (w *world) startServer() {
	w.spawn(serving, func(ctx context.Context, p *process) {
		server, err := serve.New(serve.Config{
			Base:  serve.Base{Store: store{p}, Root: root, Runner: tickRunner{p}, User: "sim", Lease: coordinatorLease, Log: slog.New(slog.DiscardHandler)},
			Paths: []string{w.flowFile}, Load: func(string) (*flow.Flow, error) { return w.scheduledFlow(), nil },
			Catalog: catalog.New(store{p}, root), GC: func(context.Context) error { return nil },
		})
		if err != nil {
			w.violate("the server does not start: %v", err)
			return
		}
		server.Run(ctx)
	})
}

// tickRunner coordinates runs for a server.
type tickRunner struct{ *process }

func (t tickRunner) Start(ctx context.Context, order serve.Order) (serve.Wait, error) {
	r := t.tickRun(order.ID)
	submission := r.submission
	submission.Flow, submission.Time, submission.Only, submission.Tick = order.Flow, order.At, order.Steps, order.Tick
	charge, err := t.office().Submit(ctx, order.ID, submission)
	if err != nil {
		return nil, err
	}
	return func() (*history.Run, error) { return charge.Run, t.coordinate(ctx, r, t.preparer(r), charge) }, nil
}

func (t tickRunner) Adopt(ctx context.Context, head journal.Head) (serve.Wait, error) {
	if head.Name != t.scheduled.id {
		return nil, errors.New("the run has a user who looks after it")
	}
	return func() (*history.Run, error) {
		return history.New(head.ID), t.takeOver(ctx, t.tickRun(head.ID), head, false)
	}, nil
}

func (t tickRunner) Resume(context.Context, string) (serve.Wait, error) {
	return nil, errors.New("only a backfill or the web page resumes a run")
}

func (w *world) tickRun(id string) (r *runner) {
	w.locked(func() {
		if r = w.ticks[id]; r == nil {
			r = w.newRunner(*w.scheduled)
			r.id, w.ticks[id] = id, r
		}
	})
	return r
}

// keepSchedule has two servers serve the scheduled flow for two ticks, and checks that each tick starts one run.
func (w *world) keepSchedule() {
	w.startServer()
	w.startServer()
	time.Sleep(firstTick - time.Nanosecond)
	// A tick from before any server had stored that it knows the flow is not owed.
	known := w.objects(root.Join("ticks"), infra.Listing{})
	first := w.began.Add(firstTick)
	time.Sleep(time.Minute + 30*time.Second)
	for _, p := range w.living(serving) {
		p.stop()
	}
	time.Sleep(longestPause)

	var times []time.Time
	for _, object := range w.objects(root.Runs(), infra.Listing{Shallow: true}) {
		if run, _, err := journal.Load(arrived, w.store, root, path.Base(object.Path)); err == nil && run.Submission.Tick != nil {
			times = append(times, run.Submission.Time)
			w.count("tick")
		}
	}
	want := []time.Time{first, first.Add(time.Minute)}
	if !slices.EqualFunc(times, want, time.Time.Equal) && (len(known) > 0 || !slices.EqualFunc(times, want[1:], time.Time.Equal)) {
		w.violate("the ticks %v started runs for %v", want, times)
	}
}
