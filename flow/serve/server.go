// Package serve fires flows' schedules, backfills them, and takes over runs that have
// lost their coordinator. Any number of servers may share a root.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/catalog"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/infra"
)

// DefaultMaxRuns is how many runs a server coordinates at once, unless told otherwise.
const DefaultMaxRuns = 16

// How often each chore is done.
const (
	passEvery   = time.Second
	rescueEvery = 10 * time.Second
	firstGC     = time.Minute
	gcEvery     = time.Hour
)

// Config describes a server.
type Config struct {
	Base
	// Paths holds flow files and folders of them.
	Paths []string
	Load  func(file string) (*flow.Flow, error)
	// Params go to every flow that has them.
	Params  map[string]string
	MaxRuns int
	Catalog *catalog.Catalog
	GC      func(context.Context) error
}

// Server fires the schedules of some flow files. It is safe for concurrent use.
type Server struct {
	config   Config
	host     *host
	stepDown context.CancelCauseFunc

	// passing guards what only a pass uses.
	passing sync.Mutex
	shelf   *shelf
	firers  map[string]*firer
	turn    int

	mu       sync.Mutex
	versions []*version
	status   Status
}

// New reads the flow files and returns a server that has started nothing.
func New(config Config) (*Server, error) {
	s := &Server{config: config, firers: map[string]*firer{}}
	s.shelf = &shelf{params: config.Params, load: config.Load, log: slog.New(slog.DiscardHandler), files: map[string]*flowFile{}}
	for _, given := range config.Paths {
		path, err := filepath.Abs(given)
		if err == nil {
			_, err = Files(path)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: name flow files, or folders of them", err)
		}
		s.shelf.paths = append(s.shelf.paths, path)
	}
	s.shelf.scan()
	if err := s.shelf.check(); err != nil {
		return nil, err
	}
	// The next scan says what it finds, now that the server is known to start.
	s.versions, s.shelf.files, s.shelf.log = s.shelf.versions(), map[string]*flowFile{}, config.Log
	s.status = Status{Passed: time.Now(), Flows: []FlowStatus{}, Problems: []Problem{}}
	var runs context.Context
	runs, s.stepDown = context.WithCancelCause(context.Background())
	s.host = newHost(runs, config.Base, cmp.Or(config.MaxRuns, DefaultMaxRuns))
	return s, nil
}

// Run does the server's chores until ctx ends, and then stops it.
func (s *Server) Run(ctx context.Context) {
	defer s.Stop()
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(func() { s.repeat(ctx, "look for abandoned runs", 0, rescueEvery, s.Rescue) })
	chores.Go(func() { s.repeat(ctx, "remove old runs", firstGC, gcEvery, s.config.GC) })
	for ctx.Err() == nil {
		// A pass logs its own faults. One that has begun to claim a tick goes on to start it.
		pass, cancel := context.WithCancel(context.WithoutCancel(ctx))
		stop := context.AfterFunc(ctx, func() { time.AfterFunc(passEvery, cancel) })
		_ = s.Pass(pass)
		stop()
		cancel()
		select {
		case <-time.After(time.Until(time.Now().Truncate(passEvery).Add(passEvery))):
		case <-s.host.ended:
		case <-ctx.Done():
		}
	}
}

func (s *Server) repeat(ctx context.Context, what string, first, every time.Duration, chore func(context.Context) error) {
	for pause := first; infra.Sleep(ctx, pause) == nil; pause = every {
		if err := chore(ctx); err != nil && ctx.Err() == nil {
			s.config.Log.Error("cannot "+what, "error", err)
		}
	}
}

// Stop leaves the server's runs for another server, or this one's successor, to go on with.
func (s *Server) Stop() {
	s.stepDown(coordinator.ErrStepDown)
	s.host.drain()
}

// Pass reads the files that have changed, and starts the ticks that are due and may start.
func (s *Server) Pass(ctx context.Context) error {
	s.passing.Lock()
	defer s.passing.Unlock()
	s.shelf.scan()
	versions := s.shelf.versions()
	firers := make(map[string]*firer, len(versions))
	status := Status{Flows: make([]FlowStatus, len(versions)), Problems: s.shelf.problems()}
	var errs []error
	// The flows take turns at going first, and so at any room that has come free.
	s.turn++
	for i := range versions {
		at := (s.turn + i) % len(versions)
		name := versions[at].flow.Name
		f := s.firers[name]
		if f == nil {
			f = &firer{keeper: s.host.newKeeper(name)}
		}
		errs = append(errs, f.pass(ctx, versions[at], len(versions) > 1))
		firers[name], status.Flows[at] = f, f.status
	}
	s.firers, status.Passed = firers, time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.versions, s.status = versions, status
	return errors.Join(errs...)
}

// Rescue adopts this user's abandoned runs that were last on this machine, or are of
// a flow that is served here. Passes see to the runs of ticks sooner, and whoever's they are.
func (s *Server) Rescue(ctx context.Context) error {
	heads, err := s.config.Catalog.Heads(ctx)
	here, _ := os.Hostname()
	for _, head := range slices.Backward(heads) {
		if !head.Abandoned || head.User != s.config.User {
			continue
		}
		s.host.adopt(*head, func(submission *history.Submission) bool {
			v := s.version(head.Name)
			return head.Host == here || v != nil && (submission.Tick != nil || v.flow.Dir == submission.Flow.Dir)
		})
	}
	return err
}

func (s *Server) version(name string) *version {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.IndexFunc(s.versions, func(v *version) bool { return v.flow.Name == name }); at >= 0 {
		return s.versions[at]
	}
	return nil
}
