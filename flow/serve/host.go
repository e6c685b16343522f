package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
)

// Order is a run to start.
type Order struct {
	Flow   *flow.Flow
	File   string
	ID     string
	At     time.Time
	Steps  []string
	Params map[string]string
	// Tick, if set, makes a refusal a run that has failed, instead of an error.
	Tick *history.Tick
}

// Wait returns a run once it has ended, or an error if its coordinator gave up.
type Wait func() (*history.Run, error)

// Runner coordinates runs in this process, until the context of the call ends.
type Runner interface {
	// Start is a coordinator.ErrExists if the id has been submitted already.
	Start(ctx context.Context, order Order) (Wait, error)
	Adopt(ctx context.Context, head journal.Head) (Wait, error)
	Resume(ctx context.Context, id string) (Wait, error)
}

// Base is what servers and backfills work with.
type Base struct {
	Store  infra.Store
	Root   layout.Root
	Runner Runner
	// User is who this process runs as.
	User string
	// Lease is how long a process that has claimed a tick has to submit its run.
	Lease time.Duration
	Log   *slog.Logger
}

// How long a run is left alone after this process could not take it.
const (
	retryDelay = 5 * time.Second
	unfitDelay = time.Minute
)

// host keeps the runs that this process coordinates.
type host struct {
	Base
	// ctx is that of the runs.
	ctx  context.Context
	most int
	work sync.WaitGroup
	// ended is signalled when a run has ended.
	ended chan struct{}

	mu sync.Mutex
	// active gives the flow of each run.
	active  map[string]string
	shunned map[string]setback
	lastID  time.Time
	adopted int
}

// setback is why a run is left alone, and until when.
type setback struct {
	cause error
	until time.Time
}

func newHost(ctx context.Context, base Base, most int) *host {
	return &host{Base: base, ctx: ctx, most: most, ended: make(chan struct{}, 1), active: map[string]string{}, shunned: map[string]setback{}}
}

// newID returns a run id that sorts after the last, even within one millisecond.
func (h *host) newID() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastID = h.lastID.Add(time.Millisecond)
	if now := time.Now().Round(0); now.After(h.lastID) {
		h.lastID = now
	}
	return layout.NewRunID(h.lastID)
}

// load counts the runs here: all, and those of one flow.
func (h *host) load(name string) (all, own int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, other := range h.active {
		if other == name {
			own++
		}
	}
	return len(h.active), own
}

// enter counts a run as being here, unless it is already or the host is stopping. leave must follow.
func (h *host) enter(id, name string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, here := h.active[id]; here || h.ctx.Err() != nil {
		return false
	}
	h.active[id] = name
	h.work.Add(1)
	return true
}

func (h *host) leave(id string) {
	h.mu.Lock()
	delete(h.active, id)
	h.mu.Unlock()
	infra.Wake(h.ended)
	h.work.Done()
}

// drain waits for every run to leave. The host's context must have ended.
func (h *host) drain() {
	// Once the lock has been held, nothing more can enter.
	h.load("")
	h.work.Wait()
}

// shun leaves a run alone for a time.
func (h *host) shun(id string, cause error, delay time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(h.shunned, func(_ string, s setback) bool { return s.until.Before(now) })
	h.shunned[id] = setback{cause: cause, until: now.Add(delay)}
}

// faultOf returns why this process has lately failed to see a run through, unless another has taken it.
func (h *host) faultOf(id string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if cause := h.shunned[id].cause; !errors.Is(cause, journal.ErrFenced) {
		return cause
	}
	return nil
}

// mayTake reports whether there is room for a run that another process has left.
func (h *host) mayTake(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, here := h.active[id]
	return !here && len(h.active) < h.most && !time.Now().Before(h.shunned[id].until)
}

// launch takes a run on in the background.
func (h *host) launch(id, name string, begin func() (Wait, error)) {
	if !h.enter(id, name) {
		return
	}
	go func() {
		defer h.leave(id)
		wait, err := begin()
		switch {
		case err == nil:
			h.follow(id, name, wait)
		case errors.Is(err, coordinator.ErrExists), errors.Is(err, journal.ErrFenced), h.ctx.Err() != nil:
		case errors.Is(err, errNotOurs):
			h.shun(id, err, unfitDelay)
		case errors.Is(err, errUnfit):
			h.Log.Warn("the run has lost its coordinator; resume or cancel it", "flow", name, "run", id, "error", err)
			h.shun(id, err, unfitDelay)
		default:
			h.Log.Error("cannot take the run on", "flow", name, "run", id, "error", err)
			h.shun(id, err, retryDelay)
		}
	}()
}

func (h *host) follow(id, name string, wait Wait) {
	log := h.Log.With("flow", name, "run", id)
	switch run, err := wait(); {
	case errors.Is(err, coordinator.ErrStepDown):
		log.Info("run left for the next server")
	case err != nil:
		log.Error("gave the run up", "error", err)
		h.shun(id, err, retryDelay)
	case run.State == flow.Failed:
		log.Warn("run failed", "error", run.Head().Error)
	default:
		log.Info("run " + string(run.State))
	}
}

// errUnfit reports a run that needs something which this process lacks.
var errUnfit = errors.New("cannot run here")

var errNotOurs = errors.New("the run is another's to resume")

// adopt takes an abandoned run over, if it is ours and can run properly here.
func (h *host) adopt(head journal.Head, ours func(*history.Submission) bool) {
	if !head.Abandoned || head.Expired || !h.mayTake(head.ID) {
		return
	}
	h.launch(head.ID, head.Name, func() (Wait, error) {
		run, _, err := journal.Load(h.ctx, h.Store, h.Root, head.ID)
		if err != nil {
			return nil, err
		} else if run.Submission.Detached || !ours(&run.Submission) {
			return nil, errNotOurs
		} else if err := checkFit(&run.Submission); err != nil {
			return nil, err
		}
		wait, err := h.Runner.Adopt(h.ctx, head)
		if err == nil {
			h.Log.Info("run adopted", "flow", head.Name, "run", head.ID)
			h.mu.Lock()
			defer h.mu.Unlock()
			h.adopted++
		}
		return wait, err
	})
}

// checkFit looks for what the steps that run beside a coordinator need.
func checkFit(s *history.Submission) error {
	if _, err := os.Stat(s.Flow.Dir); err != nil && !s.Detached {
		return fmt.Errorf("%w: this machine does not have the flow's folder, %s", errUnfit, s.Flow.Dir)
	}
	for _, name := range s.Flow.Secrets {
		if _, set := os.LookupEnv(name); !set && (s.Engine == history.Local || anyInPlace(s, s.Flow.Steps)) {
			return fmt.Errorf("%w: the secret %s is not set in this process", errUnfit, name)
		}
	}
	return nil
}

func anyInPlace(s *history.Submission, steps []flow.Step) bool {
	for i := range steps {
		if step := &steps[i]; s.InPlace(step) || step.Fleet == "" && anyInPlace(s, step.Steps) {
			return true
		}
	}
	return false
}
