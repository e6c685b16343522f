package machine_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/task"
)

// floor runs a flow's tasks on a fake clock. Its steps are told apart by their first letters.
type floor struct {
	*rig
	length  func(step string) time.Duration
	running []shift
	// started counts each step's tasks, and busy sums their time.
	started map[string]int
	busy    map[string]time.Duration
}

type shift struct {
	id   task.Attempt
	ends time.Time
}

func newFloor(tb testing.TB, text string, slots int, length func(step string) time.Duration) *floor {
	f := &floor{length: length, started: map[string]int{}, busy: map[string]time.Duration{}}
	f.rig = newRig(tb, parse(tb, text), history.Local, machine.Settings{Slots: slots}, func(effects machine.Effects) {
		for _, d := range effects.Send {
			f.running = append(f.running, shift{d.Attempt, f.now.Add(length(d.Path[:1]))})
			f.started[d.Path[:1]]++
		}
	})
	f.settle()
	return f
}

func (f *floor) count(step string) (n int) {
	for _, s := range f.running {
		if s.id.Job[:1] == step {
			n++
		}
	}
	return n
}

// step moves the clock to the end of the next task.
func (f *floor) step() {
	slices.SortStableFunc(f.running, func(a, b shift) int { return a.ends.Compare(b.ends) })
	next := f.running[0]
	for _, s := range f.running {
		f.busy[s.id.Job[:1]] += next.ends.Sub(f.now)
	}
	f.now, f.running = next.ends, f.running[1:]
	f.succeed(next.id)
}

func oneSecond(string) time.Duration { return time.Second }

// flowOf returns a flow whose steps a, b, … start at once, each in the pool of its name.
func flowOf(scheduler, pools string, tasks ...int) string {
	text := fmt.Sprintf("bootstrap: {scheduler: %s, pools: {%s}}\nsteps:\n", scheduler, pools)
	for i, count := range tasks {
		text += fmt.Sprintf("- {name: %c, pool: %[1]c, needs: [], input: in, mapper: tasks %d}\n", 'a'+i, count)
	}
	return text
}

func TestWeightsDivideSlotTime(t *testing.T) {
	for _, slots := range []int{1, 2, 3, 4, 7} {
		for _, means := range [][2]time.Duration{{time.Second, time.Second}, {5 * time.Second, time.Second}, {time.Second, 7 * time.Second}} {
			t.Run(fmt.Sprint(slots, means), func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, 2))
				f := newFloor(t, flowOf("fair", "a: {weight: 3}, b: {weight: 1}", 1e5, 1e5), slots, func(step string) time.Duration {
					return time.Duration(float64(means[step[0]-'a']) * (0.5 + random.Float64()))
				})
				for f.now.Unix() < 300 {
					f.step()
				}
				if share := 100 * float64(f.busy["a"]) / float64(f.busy["a"]+f.busy["b"]); math.Abs(share-75) > 5 {
					t.Errorf("the pool of weight 3 had %.1f%% of the slot time", share)
				}
			})
		}
	}
}

func TestPoolsHoldTheirSlots(t *testing.T) {
	for _, c := range []struct {
		scheduler, pools string
		a, b             int
	}{
		{"fair", "a: {weight: 100}, b: {min: 3}", 5, 3},
		{"fair", "a: {weight: 100, max: 2}, b: {}", 2, 6},
		{"fair", "a: {max: 2}, b: {max: 3}", 2, 3},
		{"fair", "a: {min: 12}, b: {min: 4}", 6, 2},
		{"fifo", "a: {}, b: {weight: 100}", 8, 0},
		{"fifo", "a: {max: 3}, b: {}", 3, 5},
	} {
		t.Run(c.scheduler+" "+c.pools, func(t *testing.T) {
			f := newFloor(t, flowOf(c.scheduler, c.pools, 1000, 1000), 8, oneSecond)
			for range 200 {
				if a, b := f.count("a"), f.count("b"); a != c.a || b != c.b {
					t.Fatalf("at %ds the pools run %d and %d tasks, want %d and %d", f.now.Unix(), a, b, c.a, c.b)
				}
				f.step()
			}
		})
	}
}

func TestFIFOServesTheOlderStepFirst(t *testing.T) {
	f := newFloor(t, `steps:
- {name: gate, run: x}
- {name: young, input: in, mapper: tasks 20}
- {name: old, needs: [], each: {range: 200}, run: x}`, 3, oneSecond)
	for len(f.running) > 0 {
		if f.step(); f.started["y"] > 0 && f.started["o"] < 200 {
			t.Fatalf("the younger step began after only %d of the older one's items", f.started["o"])
		}
	}
	if f.started["y"] != 20 {
		t.Errorf("the younger step ran %d tasks", f.started["y"])
	}
}

func TestFairStartsASmallJobWithinOneTask(t *testing.T) {
	for _, backlog := range []string{"input: in, mapper: tasks 1000", "each: {range: 1000}, run: x"} {
		for _, slots := range []int{1, 2, 4, 16} {
			for _, pool := range []string{"default", "other"} {
				f := newFloor(t, fmt.Sprintf(`bootstrap: {scheduler: fair, pools: {other: {}}}
steps:
- {name: gate, run: x}
- {name: small, pool: %s, input: in, mapper: tasks 4}
- {name: a, needs: [], %s}
- {name: b, needs: [], %[2]s}`, pool, backlog), slots, oneSecond)
				for f.started["s"] == 0 {
					f.step()
				}
				// With one slot, the two older jobs each have a turn first.
				if waited := f.now.Sub(f.run.Step("small").Started); waited > time.Second && slots > 1 || waited > 2*time.Second {
					t.Errorf("behind %q, in the pool %s on %d slots, the small job waited %s", backlog, pool, slots, waited)
				}
			}
		}
	}
}

func TestNoSlotIdles(t *testing.T) {
	rapid.Check(t, func(property *rapid.T) {
		slots, tasks := rapid.IntRange(1, 9).Draw(property, "slots"), rapid.SliceOfN(rapid.IntRange(1, 30), 1, 4).Draw(property, "tasks")
		var pools []string
		var caps []int
		for i := range tasks {
			limit := rapid.IntRange(1, 10).Draw(property, "max")
			pools = append(pools, fmt.Sprintf("%c: {weight: %d, min: %d, max: %d}", 'a'+i, rapid.IntRange(1, 5).Draw(property, "weight"), rapid.IntRange(0, limit).Draw(property, "min"), limit))
			caps = append(caps, limit)
		}
		text := flowOf(rapid.SampledFrom([]string{"fifo", "fair"}).Draw(property, "scheduler"), strings.Join(pools, ", "), tasks...)
		f := newFloor(t, text, slots, func(string) time.Duration {
			return time.Duration(rapid.IntRange(1, 9).Draw(property, "seconds")) * time.Second
		})
		for ; !f.run.State.Ended(); f.step() {
			usable := 0
			for i, total := range tasks {
				step := string(rune('a' + i))
				if usable += min(total-f.started[step]+f.count(step), caps[i]); f.count(step) > caps[i] {
					property.Fatalf("the pool %s runs %d tasks, past its max", step, f.count(step))
				}
			}
			if len(f.running) != min(usable, slots) {
				property.Fatalf("%d tasks run on %d slots, where %d could", len(f.running), slots, usable)
			}
		}
	})
}
