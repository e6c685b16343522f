// Package simulation runs the real coordinator, state machine, scheduler, preparer,
// commit and worker on a fake clock, store and queue, over random flows and faults.
// docs/testing.md gives the method and its limits.
package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/jobflow/jobflow/bootstrap/executor"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed to simulate")
	seedCount = flag.Uint64("seeds", 300, "how many seeds to simulate")
	tracing   = flag.Bool("events", false, "print each seed's flows and everything that happens")
)

func TestMain(m *testing.M) {
	// On one thread, goroutines that wake at one instant nearly always run in the same order.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(1000)
	os.Exit(m.Run())
}

// simulator plays seeds. The executor makes an empty folder for each attempt, which is all the disk that they use.
type simulator struct {
	options
	space *executor.Space
}

func newSimulator(t *testing.T) simulator {
	space, err := executor.OpenSpace(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(space.Close)
	return simulator{space: space}
}

func (s simulator) play(t *testing.T, seed uint64) (w *world) {
	synctest.Test(t, func(*testing.T) {
		w = newWorld(newScenario(seed), s.options, s.space)
		w.play()
		w.judge()
	})
	return w
}

// check plays a seed as a subtest, and adds what happened in it to seen.
func (s simulator) check(t *testing.T, seed uint64, seen map[string]int) {
	t.Run(fmt.Sprint(seed), func(t *testing.T) {
		if *tracing {
			s.trace = t.Output()
			for _, p := range newScenario(seed).plays {
				text, _ := p.flow().YAML()
				t.Logf("detached: %t, assisted: %t\n%s", p.detached, p.assist, text)
			}
		}
		w := s.play(t, seed)
		for what, times := range w.seen {
			seen[what] += times
		}
		if len(w.violations) > 0 {
			t.Errorf("%s\nsee it with: go test ./flow/simulation -run TestSeeds -first %d -seeds 1 -events", strings.Join(w.violations, "\n"), seed)
		}
	})
}

func TestSeeds(t *testing.T) {
	s, seen := newSimulator(t), map[string]int{}
	for i := range *seedCount {
		s.check(t, *firstSeed+i, seen)
	}
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%8d %s", seen[what], what)
	}
	if *seedCount < 200 {
		return
	}
	for _, what := range []string{
		"run succeeded", "run failed", "tidy run", "added steps", "takeover", "usurper", "resume", "rerun of lost data", "attempt lost", "decline",
		"kill coordinator", "kill worker", "freeze coordinator", "freeze worker", "skew worker", "duplicate message", "dropped message", "lost reply", "outage",
	} {
		if seen[what] == 0 {
			t.Errorf("no seed had a case of %q", what)
		}
	}
}

// Go picks at random among ready channels and may preempt a goroutine, so a few replays differ.
func TestSeedsReplay(t *testing.T) {
	s, count, same := newSimulator(t), max(*seedCount/10, 20), uint64(0)
	for i := range count {
		if seed := *firstSeed + i; s.play(t, seed).fingerprint == s.play(t, seed).fingerprint {
			same++
		} else {
			t.Logf("seed %d went differently", seed)
		}
	}
	if t.Logf("%d of %d seeds replayed to the nanosecond", same, count); same < count/2 {
		t.Error("something other than the seed decides what happens")
	}
}

func TestWithoutTheFenceSeedsFail(t *testing.T) {
	s := newSimulator(t)
	s.unfenced = true
	for seed := range uint64(300) {
		if w := s.play(t, seed); len(w.violations) > 0 {
			t.Logf("seed %d: %s", seed, w.violations[0])
			return
		}
	}
	t.Error("the simulation does not notice two coordinators writing one journal")
}
