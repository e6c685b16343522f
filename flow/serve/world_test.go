package serve_test

import (
	"context"
	"errors"
	"io"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/catalog"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/serve"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
)

const root = layout.Root("s3://bucket/root")

// world is a root, a folder of flows and a fake clock, which starts on 1 January 2000.
// Its runs keep real journals and heads, and take the time that a step's timeout says.
type world struct {
	*testing.T
	store *countingStore
	dir   string

	mu sync.Mutex
	// started holds the run.time and steps of each run that was submitted.
	started []string
	orders  []serve.Order
	adopted []string
	failing map[string]bool
	// dying makes every submission hang, as in a process that was killed after it had claimed a tick.
	dying         bool
	running, peak int
	edits         int
}

func inWorld(t *testing.T, text string, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, store: &countingStore{Store: memory.NewStore()}, dir: t.TempDir(), failing: map[string]bool{}}
		w.write("flow.yaml", text)
		test(w)
	})
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) write(name, text string) {
	path := filepath.Join(w.dir, name)
	w.check(os.WriteFile(path, []byte(text), 0o600))
	w.edits++
	w.check(os.Chtimes(path, time.Time{}, time.Unix(int64(w.edits), 0)))
}

func (w *world) base() serve.Base {
	return serve.Base{Store: w.store, Root: root, Runner: w, User: "ada", Lease: 15 * time.Second, Log: slog.New(slog.DiscardHandler)}
}

func (w *world) config() serve.Config {
	return serve.Config{
		Base: w.base(), Paths: []string{w.dir}, Catalog: catalog.New(w.store, root),
		Load: func(file string) (*flow.Flow, error) { return client.Load(file) },
	}
}

// server returns one that has made its first pass.
func (w *world) server(adjust ...func(*serve.Config)) *serve.Server {
	config := w.config()
	for _, change := range adjust {
		change(&config)
	}
	s, err := serve.New(config)
	w.check(err)
	w.Cleanup(s.Stop)
	w.pass(s)
	return s
}

func (w *world) pass(servers ...*serve.Server) {
	synctest.Wait()
	var passes sync.WaitGroup
	for _, s := range servers {
		passes.Go(func() {
			if err := s.Pass(w.Context()); err != nil {
				w.Error(err)
			}
		})
	}
	passes.Wait()
	synctest.Wait()
}

// serve lets time go by, with a pass every minute.
func (w *world) serve(d time.Duration, servers ...*serve.Server) {
	for range d / time.Minute {
		time.Sleep(time.Minute)
		w.pass(servers...)
	}
}

func (w *world) backfill(from, to string, adjust ...func(*serve.Backfill)) serve.Backfilled {
	f, err := client.Load(filepath.Join(w.dir, "flow.yaml"))
	w.check(err)
	b := serve.Backfill{Flow: f, From: at(from), To: at(to)}
	for _, change := range adjust {
		change(&b)
	}
	done, err := b.Run(w.Context(), w.base())
	if err != nil {
		w.Error(err)
	}
	return done
}

func at(clock string) time.Time {
	t, _ := time.Parse("2006-01-02 15:04", "2000-01-01 "+clock)
	return t
}

// expect checks the runs that have started since it was last called, in the order of their ids.
func (w *world) expect(want ...string) {
	w.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.Sort(w.started)
	var got []string
	for _, entry := range w.started {
		_, tick, _ := strings.Cut(entry, " ")
		got = append(got, strings.TrimPrefix(tick, "01-01 "))
	}
	if w.started = nil; !cmp.Equal(want, got, cmpopts.EquateEmpty()) {
		w.Errorf("at %s the runs were %q, want %q", time.Now().UTC().Format("15:04:05"), got, want)
	}
}

func (w *world) Start(ctx context.Context, order serve.Order) (serve.Wait, error) {
	w.mu.Lock()
	dying := w.dying
	w.mu.Unlock()
	if dying {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	submission := history.Submission{Flow: order.Flow, Time: order.At, Only: order.Steps, Params: order.Params, Tick: order.Tick, User: "ada", Engine: history.Local}
	err := journal.Open(w.store, root, order.ID).Append(ctx, history.Record{At: time.Now(), Submitted: &submission})
	if errors.Is(err, journal.ErrFenced) {
		return nil, coordinator.ErrExists
	}
	w.mu.Lock()
	w.started = append(w.started, order.ID+" "+order.At.UTC().Format("01-02 15:04 ")+strings.Join(order.Steps, ","))
	w.orders = append(w.orders, order)
	w.mu.Unlock()
	return w.Resume(ctx, order.ID)
}

func (w *world) Adopt(ctx context.Context, head journal.Head) (serve.Wait, error) {
	wait, err := w.coordinate(ctx, head)
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.adopted = append(w.adopted, head.ID)
	}
	return wait, err
}

func (w *world) Resume(ctx context.Context, id string) (serve.Wait, error) {
	head, err := journal.ReadHead(context.Background(), w.store, root, id)
	if err != nil {
		return nil, err
	}
	return w.coordinate(ctx, head)
}

func (w *world) coordinate(ctx context.Context, head journal.Head) (serve.Wait, error) {
	always := context.WithoutCancel(ctx)
	head.State, head.Lease = flow.Running, 1000*time.Hour
	if err := head.Write(always, w.store, root); err != nil {
		return nil, err
	}
	run, j, err := journal.Load(always, w.store, root, head.ID)
	note := func(record history.Record) {
		record.At = time.Now()
		run.Apply(record)
		err = errors.Join(err, j.Append(always, record))
	}
	note(history.Record{Began: &history.Began{Epoch: run.Epoch + 1, Retry: true}})
	return func() (*history.Run, error) {
		w.count(1)
		defer w.count(-1)
		outcome := history.Outcome{State: flow.Succeeded}
		for _, step := range run.Submission.Flow.Steps {
			if !slices.Contains(run.Submission.Only, step.Name) {
				continue
			} else if infra.Sleep(ctx, step.Timeout) != nil {
				head.Lease = 0
				return run, errors.Join(context.Cause(ctx), head.Write(always, w.store, root))
			}
			w.mu.Lock()
			if w.failing[run.Submission.Time.Format("15:04 ")+step.Name] {
				outcome = history.Outcome{State: flow.Failed, Error: &task.Failure{Step: step.Name, Message: "exit 1"}}
			}
			w.mu.Unlock()
			note(history.Record{Path: step.Name, Finished: &outcome})
		}
		note(history.Record{Ended: &history.Ending{State: outcome.State, Error: outcome.Error}})
		head.Head = run.Head()
		return run, errors.Join(err, head.Write(always, w.store, root))
	}, err
}

func (w *world) count(change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running += change
	w.peak = max(w.peak, w.running)
}

// countingStore counts the objects that are read or listed.
type countingStore struct {
	infra.Store
	reads atomic.Int64
}

func (s *countingStore) Open(ctx context.Context, path string, r infra.Range) (io.ReadCloser, infra.Object, error) {
	s.reads.Add(1)
	return s.Store.Open(ctx, path, r)
}

func (s *countingStore) List(ctx context.Context, folder string, l infra.Listing) iter.Seq2[infra.Object, error] {
	return func(yield func(infra.Object, error) bool) {
		for object, err := range s.Store.List(ctx, folder, l) {
			if s.reads.Add(1); !yield(object, err) {
				return
			}
		}
	}
}
