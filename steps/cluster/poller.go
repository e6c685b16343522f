package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jobflow/jobflow/infra"
)

const (
	// These are in paces: by default a poll every 6 s, 1 min for EMR to take a cancellation and
	// 1 more for the step to end, and 10 min of failed polls before the steps are given up.
	pollPaces   = 3
	cancelPaces = 30
	outagePaces = 300
	// maxStepIDs is the most steps that one listing can name.
	maxStepIDs = 10
)

// ending is how a step ended, or else how its cluster did, or why that cannot be learnt.
type ending struct {
	step, cluster Status
	err           error
}

// watcher is one job that waits for its step.
type watcher struct {
	status func(string)
	ended  chan ending
	// cancelled, if set, asks for the step to be cancelled, and is closed once EMR has taken that.
	cancelled chan struct{}
}

// poller follows all awaited steps of one cluster, with calls that hardly grow with their number.
type poller struct {
	engine  *Engine
	cluster string

	mu       sync.Mutex
	watchers map[string]*watcher
	// stop ends the polling goroutine, which runs only while there are watchers.
	stop context.CancelFunc
	said string
}

// await returns when the step has ended. If ctx ends first, it cancels the step.
func (p *poller) await(ctx context.Context, step string, status func(string)) ending {
	w := &watcher{status: status, ended: make(chan ending, 1)}
	defer p.watch(step, w)()
	select {
	case end := <-w.ended:
		return end
	case <-ctx.Done():
	}
	p.cancel(step, w)
	return ending{err: context.Cause(ctx)}
}

func (p *poller) watch(step string, w *watcher) (forget func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.watchers) == 0 {
		var ctx context.Context
		ctx, p.stop = context.WithCancel(context.Background())
		go p.run(ctx)
		go p.keepCancelling(ctx)
	}
	p.watchers[step] = w
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if delete(p.watchers, step); len(p.watchers) == 0 {
			p.stop()
		}
	}
}

func (p *poller) run(ctx context.Context) {
	answered := time.Now()
	for infra.Sleep(ctx, pollPaces*p.engine.pace) == nil {
		switch err := p.poll(ctx); {
		case ctx.Err() != nil:
		case err == nil:
			answered = time.Now()
		case time.Since(answered) < outagePaces*p.engine.pace:
			p.sayOnce("cannot be polled, still trying: " + err.Error())
		default:
			p.endAll(ending{err: fmt.Errorf("poll EMR cluster %s: %w", p.cluster, err)})
		}
	}
}

func (p *poller) poll(ctx context.Context) error {
	// The cluster is read first, so that a step which finished before it ended still counts.
	cluster, err := p.engine.describe(ctx, p.cluster)
	if err != nil {
		return err
	}
	if cluster.State != "RUNNING" && cluster.State != "WAITING" {
		p.sayOnce("is " + cluster.String())
	}
	p.mu.Lock()
	unseen := maps.Clone(p.watchers)
	p.mu.Unlock()
	note := func(step Status) bool {
		if w := unseen[step.ID]; w != nil {
			delete(unseen, step.ID)
			p.tell(step, cluster)
		}
		return true
	}
	if len(unseen) > maxStepIDs {
		if err := p.engine.eachStep(ctx, StepQuery{Cluster: p.cluster, Active: true}, note); err != nil {
			return err
		}
	}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(unseen)), maxStepIDs) {
		if err := p.engine.eachStep(ctx, StepQuery{Cluster: p.cluster, IDs: ids}, note); err != nil {
			return err
		}
	}
	if cluster.ended() {
		p.endAll(ending{cluster: cluster})
	}
	return nil
}

func (p *poller) tell(step, cluster Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch w := p.watchers[step.ID]; {
	case w == nil:
	case step.ended():
		w.end(ending{step: step, cluster: cluster})
	default:
		w.status(fmt.Sprintf("EMR step %s is %s", step.ID, step.State))
	}
}

func (p *poller) endAll(end ending) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.watchers {
		w.end(end)
	}
}

// end keeps only the first ending.
func (w *watcher) end(end ending) {
	select {
	case w.ended <- end:
	default:
	}
}

func (p *poller) sayOnce(news string) {
	p.mu.Lock()
	repeated := p.said == news
	p.said = news
	p.mu.Unlock()
	if !repeated {
		p.engine.say("EMR cluster %s %s", p.cluster, news)
	}
}

// eachStep visits the steps of a query until visit returns false.
func (e *Engine) eachStep(ctx context.Context, query StepQuery, visit func(Status) bool) error {
	for {
		var page []Status
		var next string
		err := e.lists.repeat(ctx, func() (err error) {
			page, next, err = e.api.ListSteps(ctx, query)
			return err
		})
		if err != nil {
			return err
		}
		for _, step := range page {
			if !visit(step) {
				return nil
			}
		}
		if query.Marker = next; next == "" {
			return nil
		}
	}
}
