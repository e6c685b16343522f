package worker_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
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
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps"
)

const root = layout.Root("s3://bucket/jobflow")

// rig is real workers and coordinators on a fake clock, over a store and queues in memory.
type rig struct {
	*testing.T
	network network
	store   infra.Store
	queues  infra.Queues
	kinds   steps.Kinds
	naps    naps
	// others counts the goroutines that end with the test.
	others sync.WaitGroup
}

func simulate(t *testing.T, test func(r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.store, r.queues = slowStore{memory.NewStore(), &r.network}, slowQueues{memory.NewQueues(), &r.network}
		r.kinds = steps.Kinds{MapReduce: &r.naps, Command: &r.naps}
		_, err := r.store.Put(t.Context(), "s3://bucket/in/a", []byte("a\t1\n"), infra.Write{})
		r.check(err)
		t.Cleanup(r.others.Wait)
		test(r)
	})
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// count returns how many objects a folder holds.
func (r *rig) count(folder string) (n int) {
	for _, err := range r.store.List(r.Context(), folder, infra.Listing{}) {
		r.check(err)
		n++
	}
	return n
}

func (r *rig) executor(slots int) *executor.Executor {
	dir := r.TempDir()
	space, err := executor.OpenSpace(r.Context(), dir)
	r.check(err)
	r.Cleanup(func() {
		r.others.Wait()
		space.Close()
	})
	cache := staging.NewCache(r.store, dir, staging.DefaultCacheLimit)
	return &executor.Executor{
		Name: layout.Token(), Store: r.store, Kinds: r.kinds, Cache: cache, Node: bootstrap.NewNode(dir, cache), Space: space, Slots: slots,
	}
}

func (r *rig) config(slots int) worker.Config {
	return worker.Config{
		Root: root, Fleet: layout.DefaultFleet, Store: r.store, Queues: r.queues, Executor: r.executor(slots),
		Lease: worker.DefaultLease, Log: slog.New(slog.DiscardHandler),
	}
}

// workers starts workers, and lets them settle.
func (r *rig) workers(count, slots int) {
	for range count {
		r.worker(r.config(slots))
	}
	time.Sleep(time.Second)
}

func (r *rig) worker(config worker.Config) {
	r.others.Go(func() {
		if err := worker.Run(r.Context(), config); err != nil {
			r.Error(err)
		}
	})
}

// start coordinates a flow, and returns a function that waits for it to succeed.
func (r *rig) start(text string) (wait func() *history.Run) { return r.startIn(r.Context(), text) }

func (r *rig) startIn(ctx context.Context, text string) (wait func() *history.Run) {
	f, err := flow.Parse("flow.yaml", []byte(text))
	r.check(err)
	f.Dir = os.TempDir()
	id, submission := layout.NewRunID(time.Now()), history.Submission{Flow: f, User: "tester", Engine: history.Fleet, Fleet: layout.DefaultFleet}
	config := coordinator.Config{
		Root: root, Store: r.store, Queues: r.queues, Preparer: prepare.New(r.store, root, id, submission, r.kinds), Executor: r.executor(1),
		Observer: unobserved{}, Grow: func(context.Context, string, int) (bool, error) { return false, nil },
	}
	r.check(config.Preparer.Preflight(r.Context()))
	office := coordinator.Office{Root: root, Store: r.store, Queues: r.queues, Lease: journal.DefaultLease}
	charge, err := office.Submit(r.Context(), id, submission)
	r.check(err)
	ended := make(chan error, 1)
	r.others.Go(func() { ended <- coordinator.Run(ctx, config, charge) })
	return func() *history.Run {
		r.check(<-ended)
		if charge.Run.State != flow.Succeeded {
			r.Fatalf("the run %s: %v", charge.Run.State, charge.Run.Error)
		}
		return charge.Run
	}
}

type unobserved struct{}

func (unobserved) Recorded(*history.Run, history.Record) {}
func (unobserved) Progressed(string, task.Progress)      {}
func (unobserved) Tick()                                 {}
func (unobserved) Say(string)                            {}

// napping returns a flow whose one step has that many tasks, which take these times in turn.
func napping(step string, tasks int, times string) string {
	return fmt.Sprintf("steps: [{name: %s, input: 's3://bucket/in', mapper: nap, env: {TASKS: %d, TIMES: %s}}]\n", step, tasks, times)
}

// naps is a kind of step whose tasks only take time, and the record of those that have.
// A time of 3s+1s is three seconds of work, then one of waiting for the store.
type naps struct {
	mu    sync.Mutex
	taken []nap
}

type nap struct {
	step     string
	from, to time.Time
}

type napPlan struct{ tasks int }

func (p napPlan) Work(task.Ref, [][]*task.Output) task.Work { return task.Work{} }
func (p napPlan) Encode() ([]byte, error)                   { return []byte("naps"), nil }
func (p napPlan) Outline() steps.Outline {
	return steps.Outline{Stages: []task.Stage{{Name: "map", Tasks: p.tasks}}, Attempts: 1}
}

func (n *naps) Plan(_ context.Context, job *steps.Job, _ []task.File, _ int) (steps.Plan, error) {
	return n.Restore(job, nil)
}

func (n *naps) Restore(job *steps.Job, _ []byte) (steps.Plan, error) {
	tasks, err := strconv.Atoi(job.Step.Env["TASKS"])
	return napPlan{tasks}, err
}

func (n *naps) Run(ctx context.Context, attempt *steps.Attempt) (task.Output, error) {
	times, from := strings.Fields(attempt.Job.Step.Env["TIMES"]), time.Now()
	working, storing, settles := strings.Cut(times[attempt.ID.Index%len(times)], "+")
	_, _ = io.WriteString(attempt.Stderr, attempt.Job.Step.Env["SAY"])
	err := sleepFor(ctx, working)
	n.mu.Lock()
	n.taken = append(n.taken, nap{attempt.Job.Step.Name, from, time.Now()})
	n.mu.Unlock()
	if err == nil && settles {
		attempt.Settling()
		err = sleepFor(ctx, storing)
	}
	return task.Output{}, err
}

func sleepFor(ctx context.Context, text string) error {
	length, err := time.ParseDuration(text)
	if err != nil {
		return err
	}
	return infra.Sleep(ctx, length)
}

// of returns a step's naps, in the order in which they began.
func (n *naps) of(step string) []nap {
	n.mu.Lock()
	defer n.mu.Unlock()
	taken := slices.DeleteFunc(slices.Clone(n.taken), func(one nap) bool { return one.step != step })
	slices.SortFunc(taken, func(a, b nap) int { return a.from.Compare(b.from) })
	return taken
}

// slotsUsed returns how many slots a step held on average, between two times.
func (n *naps) slotsUsed(step string, from, to time.Time) float64 {
	var used time.Duration
	for _, one := range n.of(step) {
		used += max(0, min(one.to.Sub(from), to.Sub(from))-max(one.from.Sub(from), 0))
	}
	return float64(used) / float64(to.Sub(from))
}
