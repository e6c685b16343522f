package worker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/bootstrap/worker"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/mapreduce"
)

func TestAnIdleWorkerMakesAtMostTenRequestsAMinute(t *testing.T) {
	simulate(t, func(r *rig) {
		r.workers(1, 64)
		r.start(napping("work", 100, "1s"))()
		time.Sleep(time.Minute)
		for range 10 {
			r.network.requests.Store(0)
			time.Sleep(time.Minute)
			if requests := r.network.requests.Load(); requests > 10 {
				r.Errorf("%d requests in a minute", requests)
			}
		}
		if census, err := fleet.Take(r.Context(), r.store, root); err != nil || census.Slots(layout.DefaultFleet) != 64 {
			r.Errorf("the census is %+v, %v", census, err)
		}
	})
}

func TestIdleExitCountsFromTheLastTask(t *testing.T) {
	simulate(t, func(r *rig) {
		config := r.config(1)
		config.IdleExit = time.Minute
		wait := r.start(napping("work", 1, "5m"))
		r.check(worker.Run(r.Context(), config))
		wait()
		if idle := time.Since(r.naps.of("work")[0].to); idle < time.Minute || idle > time.Minute+time.Second {
			r.Errorf("it left after %s with no work", idle)
		}
	})
}

func TestAWorkerWhoseCoordinatorIsGoneStillIdlesOut(t *testing.T) {
	simulate(t, func(r *rig) {
		config := r.config(1)
		config.IdleExit = time.Minute
		ctx, stop := context.WithCancelCause(r.Context())
		defer stop(nil)
		r.startIn(ctx, napping("work", 1, "1h"))
		began := time.Now()
		time.AfterFunc(time.Minute, func() { stop(coordinator.ErrStepDown) })
		r.check(worker.Run(r.Context(), config))
		if took := time.Since(began); took > 13*time.Minute {
			r.Errorf("it left after %s", took)
		}
	})
}

func TestARunThatCannotBeCoordinatedDoesNotKeepAWorkerForEver(t *testing.T) {
	simulate(t, func(r *rig) {
		f, err := flow.Parse("flow.yaml", []byte(napping("work", 1, "1s")))
		r.check(err)
		office := coordinator.Office{Root: root, Store: r.store, Queues: r.queues}
		_, err = office.Detach(r.Context(), layout.NewRunID(time.Now()), history.Submission{Flow: f, Fleet: layout.DefaultFleet, Detached: true})
		r.check(err)
		config := r.config(1)
		config.IdleExit = time.Minute
		config.Coordinate = func(context.Context, journal.Head) error { return errors.New("the journal is damaged") }
		ctx, stop := context.WithTimeout(r.Context(), time.Hour)
		defer stop()
		began := time.Now()
		r.check(worker.Run(ctx, config))
		if took := time.Since(began); took < 5*time.Minute || took > 10*time.Minute {
			r.Errorf("it left after %s", took)
		}
		// A message that stayed would bring the next machine.
		left, err := r.queues.Queue(root.DetachedQueue(layout.DefaultFleet)).Receive(r.Context(), 1, 20*time.Second, time.Second)
		if err != nil || len(left) > 0 {
			r.Errorf("%d messages are left, %v", len(left), err)
		}
	})
}

func TestALongTaskRunsOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.workers(2, 1)
		r.start(napping("work", 1, "10m"))()
		if naps := r.naps.of("work"); len(naps) != 1 {
			r.Errorf("it ran %d times", len(naps))
		}
	})
}

// The budgets are 25 round trips for a tiny job and 12 for a round, less some for real work.
func TestSequentialRoundTrips(t *testing.T) {
	simulate(t, func(r *rig) {
		r.kinds.MapReduce = mapreduce.New(r.store)
		r.workers(1, 2)
		trips := func(keys string) int {
			began := time.Now()
			r.start("steps: [{name: a, input: 's3://bucket/in', reducer: sum, " + keys + "}]")()
			return int(time.Since(began) / roundTrip)
		}
		tiny, round := trips("output: 's3://bucket/out'"), (trips("loop: {max: 21}")-trips("loop: {max: 1}"))/20
		if r.Logf("a tiny job takes %d, and a round %d", tiny, round); tiny > 18 || round > 7 {
			r.Error("that is too many")
		}
	})
}

func TestSlotsStayBusy(t *testing.T) {
	for _, c := range []struct {
		workers, slots, tasks int
		times                 string
		busy                  float64
	}{
		{1, 64, 640, "1s", 0.90},
		{8, 8, 640, "1s", 0.90},
		{16, 4, 640, "0.5s 1.5s 1s 0.8s 1.2s", 0.90},
		{3, 2, 300, "100ms", 0.90},
		{2, 1, 200, "30ms", 0.85},
	} {
		t.Run(fmt.Sprintf("%dx%d of %s", c.workers, c.slots, c.times), func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.workers(c.workers, c.slots)
				r.start(napping("work", c.tasks, c.times))()
				naps := r.naps.of("work")
				busy := r.naps.slotsUsed("work", naps[0].from, naps[len(naps)-1].from) / float64(c.workers*c.slots)
				if r.Logf("%.1f%% busy", 100*busy); busy < c.busy || busy > 1 || len(naps) != c.tasks {
					r.Errorf("want %.0f%% and %d attempts; there were %d", 100*c.busy, c.tasks, len(naps))
				}
			})
		})
	}
}

func TestItemsKeepSlotsBusy(t *testing.T) {
	simulate(t, func(r *rig) {
		r.workers(8, 8)
		r.start("steps: [{name: work, each: {range: 640}, fleet: default, run: nap, env: {TASKS: 1, TIMES: 1s}}]")()
		naps := r.naps.of("work")
		busy := r.naps.slotsUsed("work", naps[0].from, naps[len(naps)-1].from) / 64
		if r.Logf("%.1f%% busy", 100*busy); busy < 0.9 {
			r.Error("want 90%")
		}
	})
}

// sweep returns a flow of that many items on the fleet, whose time an expression gives.
func sweep(items int, time string) string {
	return fmt.Sprintf(`steps: [{name: work, each: {range: %d}, fleet: default, run: nap, env: {TASKS: 1, TIMES: '${{ %s }}'}}]`, items, time)
}

func TestShortItemsShareTheirRequests(t *testing.T) {
	simulate(t, func(r *rig) {
		r.workers(2, 2)
		r.network.requests.Store(0)
		r.start(sweep(2000, `"1ms"`))()
		requests, ran := r.network.requests.Load(), len(r.naps.of("work"))
		if r.Logf("%d requests", requests); requests > 1000 || ran != 2000 {
			r.Errorf("want at most one for two items, and 2000 attempts; there were %d", ran)
		}
	})
}

func TestItemsDoNotWaitForEachOthersLogsButTheRunDoes(t *testing.T) {
	for name, place := range map[string]string{"on the fleet": "fleet: default,", "beside the coordinator": ""} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.workers(1, 1)
				run := r.start(`steps: [{name: work, each: {range: 500}, ` + place + ` run: nap, env: {TASKS: 1, TIMES: 2ms, SAY: hello}}]`)()
				naps := r.naps.of("work")
				// One log after another would take 10 s.
				if took := naps[len(naps)-1].to.Sub(naps[0].from); len(naps) != 500 || took > 3*time.Second {
					r.Errorf("%d attempts took %s", len(naps), took)
				}
				if logs := r.count(root.Logs(run.ID)); logs != 500 {
					r.Errorf("%d logs are stored", logs)
				}
			})
		})
	}
}

// slowLogs takes longer than any lease to store a log.
type slowLogs struct{ infra.Store }

func (s slowLogs) Put(ctx context.Context, path string, body []byte, w infra.Write) (infra.Object, error) {
	if bytes.HasPrefix(body, []byte("jobflow log")) {
		time.Sleep(10 * time.Minute)
	}
	return s.Store.Put(ctx, path, body, w)
}

func TestAnItemWhoseLogIsSlowRunsOnceAndEndsWithItsLog(t *testing.T) {
	simulate(t, func(r *rig) {
		r.store = slowLogs{r.store}
		r.workers(2, 1)
		run := r.start(`steps: [{name: work, each: {range: 400}, fleet: default, run: nap, env: {TASKS: 1, TIMES: 1ms, SAY: '${{ item % 100 == 0 ? "hello" : "" }}'}}]`)()
		if ran, logs := len(r.naps.of("work")), r.count(root.Logs(run.ID)); ran != 400 || logs != 4 {
			r.Errorf("%d attempts left %d logs", ran, logs)
		}
	})
}

func TestAStepStartsOnlyOnceTheLogsBeforeItAreStored(t *testing.T) {
	simulate(t, func(r *rig) {
		r.store = slowLogs{r.store}
		const body = "run: nap, env: {TASKS: 1, TIMES: 1ms, SAY: hello}"
		r.start(`steps: [{name: a, ` + body + `}, {name: b, each: [1, 2], ` + body + `}, {name: c, each: [1, 2], ` + body + `}]`)()
		for _, pair := range [][2]string{{"a", "b"}, {"b", "c"}} {
			if gap := r.naps.of(pair[1])[0].from.Sub(r.naps.of(pair[0])[0].to); gap < 10*time.Minute || gap > 11*time.Minute {
				r.Errorf("%s began %s after %s", pair[1], gap, pair[0])
			}
		}
	})
}

func TestShortItemsDoNotWaitBehindALongOne(t *testing.T) {
	simulate(t, func(r *rig) {
		r.workers(2, 1)
		run := r.start(sweep(1000, `item == 500 ? "1m" : "1ms"`))()
		naps := r.naps.of("work")
		if last := naps[len(naps)-1].from.Sub(naps[0].from); len(naps) != 1000 || last > 10*time.Second {
			r.Errorf("the last of %d attempts began after %s", len(naps), last)
		}
		if next := run.Step(history.ItemPath("work", 501)).Job.Attempts; len(next) != 2 || next[0].Failure.Class != task.HandedBack {
			r.Errorf("the next item was not handed back: it has %d attempts", len(next))
		}
	})
}

func TestItemsThatTurnLongSpreadOverTheFleet(t *testing.T) {
	simulate(t, func(r *rig) {
		r.workers(4, 2)
		r.start(sweep(1080, `item > 1000 ? "10s" : "1ms"`))()
		naps := r.naps.of("work")
		if used := r.naps.slotsUsed("work", naps[0].from, naps[len(naps)-1].from); used < 7.5 {
			r.Errorf("%.2f of 8 slots were at work", used)
		}
	})
}

func TestAFailureRecallsQueuedItemsAndLetsRunningOnesFinish(t *testing.T) {
	simulate(t, func(r *rig) {
		r.workers(1, 2)
		// The short items leave many messages in the queue.
		r.start(sweep(2000, `item <= 1000 ? "1ms" : item == 1001 ? "not a time" : "3s"`))
		time.Sleep(time.Hour)
		naps := r.naps.of("work")
		failure := naps[slices.IndexFunc(naps, func(one nap) bool { return one.from.Equal(one.to) })]
		if late := naps[len(naps)-1].from.Sub(failure.to); late > 1500*time.Millisecond {
			r.Errorf("an item began %s after the failure", late)
		}
		for _, one := range naps {
			if took := one.to.Sub(one.from); took > time.Millisecond && took != 3*time.Second {
				r.Errorf("a running item was stopped after %s", took)
			}
		}
	})
}

func TestAConvoyEndsAtItsFirstFailure(t *testing.T) {
	simulate(t, func(r *rig) {
		r.workers(1, 2)
		r.start(sweep(2000, `item <= 1000 ? "1ms" : "not a time"`))
		time.Sleep(10 * time.Minute)
		failed := len(r.naps.of("work")) - 1000
		if r.Logf("%d failed", failed); failed > 80 {
			r.Error("want at most one for each message that can be queued")
		}
	})
}

func TestTheNextTaskRunsWhileOutputIsStored(t *testing.T) {
	simulate(t, func(r *rig) {
		r.workers(1, 2)
		r.start(napping("work", 100, "3s+1s"))()
		naps := r.naps.of("work")
		if used := r.naps.slotsUsed("work", naps[10].from, naps[90].from); used < 1.8 || used > 2 {
			r.Errorf("%.2f of 2 slots were at work", used)
		}
	})
}

func TestATaskFetchedEarlyDoesNotWaitBehindAStraggler(t *testing.T) {
	simulate(t, func(r *rig) {
		r.workers(2, 1)
		r.start(napping("work", 100, strings.Repeat("100ms ", 20)+"1m"+strings.Repeat(" 100ms", 79)))()
		naps := r.naps.of("work")
		if last := naps[len(naps)-1].from.Sub(naps[0].from); len(naps) != 100 || last > 15*time.Second {
			r.Errorf("the last of %d attempts began after %s", len(naps), last)
		}
	})
}

func TestRunsShareAFleetByWeight(t *testing.T) {
	for _, c := range []struct {
		workers, slots int
		heavy, light   string
	}{
		{1, 1, "1s", "1s"}, {1, 2, "1s", "1s"}, {3, 2, "300ms", "300ms"}, {1, 4, "200ms", "200ms"}, {5, 2, "3s", "3s"},
		{2, 4, "1s 2s 0.5s", "1s 0.3s"}, {1, 2, "300ms", "1s"}, {1, 2, "1s", "300ms"}, {3, 2, "200ms", "2s"},
	} {
		t.Run(fmt.Sprintf("%dx%d of %s and %s", c.workers, c.slots, c.heavy, c.light), func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.workers(c.workers, c.slots)
				r.start("weight: 1\n" + napping("light", 10_000, c.light))
				r.start("weight: 3\n" + napping("heavy", 10_000, c.heavy))
				from := time.Now().Add(5 * time.Second)
				time.Sleep(50 * time.Second)
				to := time.Now().Add(-5 * time.Second)
				heavy, light := r.naps.slotsUsed("heavy", from, to), r.naps.slotsUsed("light", from, to)
				share, busy := 100*heavy/(heavy+light), 100*(heavy+light)/float64(c.workers*c.slots)
				if r.Logf("%.1f%% of the slot time, %.1f%% busy", share, busy); math.Abs(share-75) > 5 || busy < 90 {
					r.Error("want 75% and 90%")
				}
			})
		})
	}
}

func TestASmallFlowDoesNotQueueBehindALargeOne(t *testing.T) {
	simulate(t, func(r *rig) {
		r.workers(2, 4)
		r.start(napping("large", 1000, "5s"))
		time.Sleep(301 * time.Second)
		submitted := time.Now()
		r.start(napping("small", 4, "5s"))()
		naps := r.naps.of("small")
		if first, last := naps[0].from.Sub(submitted), naps[3].from.Sub(submitted); first > 5500*time.Millisecond || last > 11*time.Second {
			r.Errorf("its tasks began after %s to %s", first, last)
		}
	})
}
