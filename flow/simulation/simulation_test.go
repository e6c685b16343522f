// Package simulation runs the real coordinator, state machine, scheduler, preparer,
// commit and worker on a fake clock, store and queue, over random flows and faults.
// docs/testing.md gives the method and its limits.
package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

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

// simulator plays seeds.
type simulator struct{ options }

func newSimulator(t *testing.T) simulator {
	space, err := executor.OpenSpace(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(space.Close)
	file := filepath.Join(t.TempDir(), "scheduled.yaml")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	return simulator{options{space: space, flowFile: file}}
}

func (s simulator) play(t *testing.T, seed uint64) (w *world) {
	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Minute - firstTick)
		w = newWorld(newScenario(seed), s.options)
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
		"run succeeded", "run failed", "tidy run", "added steps", "takeover", "usurper", "resume", "rerun of lost data", "attempt lost", "decline", "tick", "kill server",
		"kill coordinator", "kill worker", "freeze coordinator", "freeze worker", "skew worker", "duplicate message", "dropped message", "lost reply", "outage",
		"convoy", "crate",
	} {
		if seen[what] == 0 {
			t.Errorf("no seed had a case of %q", what)
		}
	}
}

// Each seed fails without the fix beside it, for as long as the generator and the order of requests stay as they are.
func TestRegressions(t *testing.T) {
	s := newSimulator(t)
	for _, seed := range []uint64{
		5,      // Successors do not replace each other while they drain.
		136,    // A resume runs the steps that lacked a failed step's output.
		174,    // A new coordinator finishes a group's begun copy.
		5306,   // A detached run's message stays until the run's end is in its head.
		16589,  // A loser that is stopped as it ends still aborts its uploads.
		89236,  // A run's head is stored before its journal can end.
		91614,  // An outage while a finished command is prepared again does not make it run twice.
		707305, // A resume that was replaced while it drained does not revive the run.
	} {
		s.check(t, seed, map[string]int{})
	}
}

// Go picks at random among ready channels and may preempt a goroutine, so a few replays differ.
func TestSeedsReplay(t *testing.T) {
	s, count, same := newSimulator(t), max(*seedCount/10, 20), uint64(0)
	wanted := count * 2 / 3
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		// The race detector shuffles goroutines on purpose.
		wanted = count / 6
	}
	for i := range count {
		seed := *firstSeed + i
		if first, second := s.play(t, seed), s.play(t, seed); first.fingerprint == second.fingerprint {
			same++
		} else {
			t.Logf("seed %d went differently", seed)
		}
	}
	if t.Logf("%d of %d seeds replayed to the nanosecond", same, count); same < wanted {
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
