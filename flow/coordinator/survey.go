package coordinator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/machine"
)

const (
	surveyInterval = 500 * time.Millisecond
	// A run that has had a fleet to itself for this many surveys makes only every quietStride-th.
	quietSurveys = 120
	quietStride  = 4
	growInterval = 15 * time.Second
	// unanswered is how long a fleet's workers may all be silent before the user is told. One that was killed stays listed for longer.
	unanswered = 8 * time.Second
	// UnseenSlots is what a job is planned for while its fleet has no workers yet.
	UnseenSlots = 16
)

// survey keeps track of what the fleets offer, and tells them what the run wants.
type survey struct {
	c      *coordinator
	weight float64
	// assisted names the fleet whose tasks can also run here, if any.
	assisted string
	// taken is closed after the first census.
	taken  chan struct{}
	fleets map[string]*standing

	mu     sync.Mutex
	census fleet.Census
	// demand is the run's now, and peak its highest since the last survey.
	demand, peak map[string]int
	// heard holds the workers that have reported since the last census.
	heard map[string]bool
}

// standing is the run's notice on one fleet, and what it has said about that fleet.
type standing struct {
	// refusal is the last error from growing the fleet, which is said once.
	refusal       string
	board         fleet.Board
	demand        int
	posted, grown time.Time
	// answered is when the run last had no reason to wonder where the workers are.
	answered time.Time
	growing  bool
	said     string
}

func newSurvey(c *coordinator) *survey {
	s := &survey{
		c: c, weight: c.run.Submission.Flow.Weight, taken: make(chan struct{}),
		fleets: map[string]*standing{}, peak: map[string]int{}, heard: map[string]bool{},
	}
	if c.Assist {
		s.assisted = c.run.Submission.Fleet
	}
	return s
}

func (s *survey) want(demand map[string]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.demand = demand
	for name, tasks := range demand {
		s.peak[name] = max(s.peak[name], tasks)
	}
}

func (s *survey) hear(worker string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard[worker] = true
}

// backlogged reports whether the run has work for all of a fleet's slots, and as much again.
func (s *survey) backlogged(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.demand[name] > 2*s.census.Slots(name)
}

// slots says how many slots a job on a fleet should be planned for.
func (s *survey) slots(name string) int {
	s.c.await(s.taken)
	s.mu.Lock()
	defer s.mu.Unlock()
	slots := s.census.Slots(name)
	if name == s.assisted {
		return slots + s.c.Executor.Slots
	} else if slots == 0 {
		return UnseenSlots
	}
	return slots
}

func (s *survey) watch() error {
	ctx := s.c.ctx
	if _, err := s.look(ctx, nil); err != nil {
		return err
	}
	close(s.taken)
	ticker := time.NewTicker(surveyInterval)
	defer ticker.Stop()
	for quiet := 0; ; quiet++ {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
		s.mu.Lock()
		wanted := s.peak
		s.peak = map[string]int{}
		maps.Copy(s.peak, s.demand)
		s.mu.Unlock()
		if len(wanted) == 0 {
			continue
		}
		err := s.post(ctx, wanted)
		if err == nil && (quiet < quietSurveys || quiet%quietStride == 0) {
			var contended bool
			if contended, err = s.look(ctx, wanted); contended {
				quiet = 0
			}
		}
		if err != nil && ctx.Err() == nil {
			s.c.Observer.Say("cannot see the fleet: " + err.Error())
		}
	}
}

func (s *survey) post(ctx context.Context, wanted map[string]int) error {
	for name, demand := range wanted {
		if s.fleets[name] == nil {
			s.fleets[name] = &standing{board: fleet.Board{Store: s.c.Store, Root: s.c.Root}, answered: time.Now()}
		}
		f := s.fleets[name]
		// Small moves of a large demand change nobody's share.
		moved := 4*max(demand-f.demand, f.demand-demand) > f.demand
		if moved || demand > 0 && time.Since(f.posted) >= fleet.RunRefresh {
			// A write that is cut short could land after the notice has been taken down.
			err := f.board.PostRun(context.WithoutCancel(ctx), fleet.Run{ID: s.c.id, Fleet: name, Weight: s.weight, Demand: demand})
			if err != nil {
				return err
			}
			f.demand, f.posted = demand, time.Now()
		}
	}
	return nil
}

// look takes a census and tells the machine. It reports whether other runs want the same fleets.
func (s *survey) look(ctx context.Context, wanted map[string]int) (contended bool, err error) {
	census, err := fleet.Take(ctx, s.c.Store, s.c.Root)
	if err != nil {
		return false, err
	}
	s.mu.Lock()
	heard := s.heard
	s.census, s.heard = census, map[string]bool{}
	s.mu.Unlock()
	names := map[string]int{}
	for _, worker := range census.Workers {
		names[worker.Fleet] = 0
	}
	maps.Copy(names, wanted)
	offers := machine.Surveyed{}
	for name, demand := range names {
		offers[name] = census.Offer(fleet.Run{ID: s.c.id, Fleet: name, Weight: s.weight, Demand: demand})
	}
	s.c.post(offers)
	for name, demand := range wanted {
		offer := offers[name]
		if demand == 0 || offer.Contended || slices.ContainsFunc(offer.Workers, func(id string) bool { return heard[id] }) {
			s.fleets[name].answered = time.Now()
		}
		if demand > 0 {
			contended = contended || offer.Contended
			s.supply(ctx, name, offer.Slots, offer.Demand)
		}
	}
	return contended, nil
}

// supply grows a fleet that is short of slots, and tells the user of one that seems to have none.
func (s *survey) supply(ctx context.Context, name string, slots, demand int) {
	f := s.fleets[name]
	if demand > slots && time.Since(f.grown) >= growInterval {
		var err error
		if f.growing, err = s.c.Grow(ctx, name, demand); err != nil && ctx.Err() == nil && err.Error() != f.refusal {
			f.refusal = err.Error()
			s.c.Observer.Say(fmt.Sprintf("cannot grow the fleet %s: %v", name, err))
		}
		f.grown = time.Now()
	}
	var news string
	switch {
	case name == s.assisted:
	case slots == 0:
		news, f.answered = NoWorkers(s.c.Root, name, f.growing), time.Now()
	case time.Since(f.answered) > unanswered:
		news = fmt.Sprintf("no worker of the fleet %s has answered for %s. If they are gone, start one: %s", name, unanswered, workerCommand(s.c.Root, name))
	}
	if news != "" && news != f.said {
		s.c.Observer.Say(news)
	}
	f.said = news
}

// NoWorkers tells the user that a fleet is empty, and what to do about it.
func NoWorkers(root layout.Root, name string, growing bool) string {
	if growing {
		return fmt.Sprintf("the fleet %s has no live worker yet: its machines are starting, which takes a minute or two", name)
	}
	return fmt.Sprintf("the fleet %s has no live worker, so tasks wait. Start one: %s", name, workerCommand(root, name))
}

func workerCommand(root layout.Root, fleet string) string {
	command := "jobflow worker --root " + string(root)
	if fleet != layout.DefaultFleet {
		command += " --fleet " + fleet
	}
	return command
}

// withdraw takes the run's notices down.
func (s *survey) withdraw(ctx context.Context) (err error) {
	for _, f := range s.fleets {
		err = errors.Join(err, f.board.Remove(ctx))
	}
	return err
}
