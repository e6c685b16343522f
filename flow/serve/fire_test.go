package serve_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow/gc"
	"github.com/jobflow/jobflow/flow/serve"
	"github.com/jobflow/jobflow/flow/ticks"
	"github.com/jobflow/jobflow/infra/memory"
)

const hourly = "schedule: '@hourly'\nsteps: [{name: a, run: x}]"

func (w *world) collect() {
	_, err := gc.Collect(w.Context(), w.store, memory.NewQueues(), root, gc.Options{Resumable: time.Nanosecond, KeepRuns: time.Nanosecond})
	w.check(err)
}

func TestDowntime(t *testing.T) {
	all, latest := []string{"01:00 a", "02:00 a", "03:00 a", "04:00 a", "05:00 a"}, []string{"05:00 a"}
	for text, want := range map[string][]string{
		"schedule: {cron: '@hourly', catchup: none}\nsteps: [{name: a, run: x}]":               nil,
		"schedule: {cron: '@hourly', catchup: latest}\nsteps: [{name: a, run: x}]":             latest,
		"schedule: {cron: '@hourly', catchup: all}\nsteps: [{name: a, run: x}]":                all,
		"schedule: {cron: '@hourly', catchup: all, overlap: skip}\nsteps: [{name: a, run: x}]": all,
		hourly: latest,
		"schedule: '@hourly'\nsteps: [{name: a, run: [x, '${{ run.time }}']}]":         all,
		"schedule: '@hourly'\nsteps: [{name: a, run: 'echo $JOBFLOW_RUN_TIME'}]":       all,
		"schedule: '@hourly'\nenv: {T: '${{ run.time }}'}\nsteps: [{name: a, run: x}]": all,
	} {
		for _, restarted := range []bool{true, false} {
			inWorld(t, text, func(w *world) {
				s := w.server()
				w.expect()
				// A server that was not restarted is on a machine that slept.
				if time.Sleep(5*time.Hour + 30*time.Minute); restarted {
					s = w.server()
				}
				w.serve(10*time.Minute, s)
				w.expect(want...)
				w.serve(20*time.Minute, s)
				w.expect("06:00 a")
			})
		}
	}
}

func TestDaylightSaving(t *testing.T) {
	for _, test := range []struct {
		cron, from string
		hours      time.Duration
		want       []string
	}{
		{"30 2 * * *", "2000-04-02T05:00:00Z", 6, []string{"04-02 07:00 a"}},
		{"30 1 * * *", "2000-10-29T04:00:00Z", 6, []string{"10-29 05:30 a"}},
		{"*/15 * * * *", "2000-10-29T05:30:00Z", 1, []string{"10-29 05:45 a", "10-29 06:00 a", "10-29 06:15 a", "10-29 06:30 a"}},
	} {
		inWorld(t, fmt.Sprintf("schedule: {cron: '%s', timezone: America/New_York, catchup: all}\nsteps: [{name: a, run: x}]", test.cron), func(w *world) {
			from, _ := time.Parse(time.RFC3339, test.from)
			time.Sleep(time.Until(from))
			w.serve(test.hours*time.Hour, w.server())
			w.expect(test.want...)
		})
	}
}

func TestOverlapAcrossServers(t *testing.T) {
	for overlap, test := range map[string]struct {
		want []string
		peak int
	}{
		"queue": {[]string{"00:10 a", "00:20 a", "00:30 a"}, 1},
		"skip":  {[]string{"00:10 a", "00:40 a"}, 1},
		"allow": {[]string{"00:10 a", "00:20 a", "00:30 a", "00:40 a", "00:50 a", "01:00 a"}, 3},
	} {
		inWorld(t, "schedule: {cron: '*/10 * * * *', overlap: "+overlap+"}\nsteps: [{name: a, run: x, timeout: 25m}]", func(w *world) {
			w.serve(65*time.Minute, w.server(), w.server())
			if w.expect(test.want...); w.peak != test.peak {
				t.Errorf("%s: %d ran at once, want %d", overlap, w.peak, test.peak)
			}
		})
	}
}

func TestStepsOfATick(t *testing.T) {
	const steps = `
steps:
  - {name: setup, run: x}
  - {name: often, run: x, schedule: '*/30 * * * *'}
  - {name: after, run: x}
  - {name: seldom, run: x, schedule: '@hourly'}
  - {name: last, run: x}`
	inWorld(t, steps, func(w *world) {
		w.serve(time.Hour, w.server())
		w.expect("00:30 after,often", "01:00 after,last,often,seldom")
	})
	inWorld(t, "schedule: '45 * * * *'"+steps, func(w *world) {
		w.serve(time.Hour, w.server())
		w.expect("00:30 often", "00:45 after,last,setup", "01:00 often,seldom")
	})
}

func TestANeedWaitsForEarlierTicks(t *testing.T) {
	inWorld(t, `
steps:
  - {name: load, run: x, schedule: {cron: '@hourly', catchup: all}, timeout: 5m}
  - {name: report, run: x, schedule: '30 3 * * *'}
  - {name: apart, run: x, schedule: '31 3 * * *', needs: []}`, func(w *world) {
		w.server().Stop()
		time.Sleep(3*time.Hour + 40*time.Minute)
		s := w.server()
		w.expect("01:00 load", "03:31 apart")
		if load, report := s.Status().Flows[0].Schedules[0], s.Status().Flows[0].Schedules[1]; load.Owed != 2 || report.Waiting != "run "+load.LastRun {
			t.Errorf("the schedules stand as %+v and %+v", load, report)
		}
		w.serve(14*time.Minute, s)
		w.expect("02:00 load", "03:00 load")
		w.serve(time.Minute, s)
		w.expect("03:30 report")
	})
}

func TestASlowStepDoesNotHoldUpAnotherSchedule(t *testing.T) {
	inWorld(t, `
steps:
  - {name: quick, run: x, schedule: '*/20 * * * *'}
  - {name: slow, run: x, schedule: '20 * * * *', timeout: 50m}`, func(w *world) {
		w.serve(time.Hour, w.server())
		w.expect("00:20 quick,slow", "00:40 quick", "01:00 quick")
	})
}

func TestEachTickStartsOnceWhereverServersDie(t *testing.T) {
	for seed := range uint64(4) {
		inWorld(t, "schedule: {cron: '*/2 * * * *', catchup: all, overlap: allow}\nsteps: [{name: a, run: x, timeout: 3m}]", func(w *world) {
			random, servers := rand.New(rand.NewPCG(seed, 0)), []*serve.Server{w.server(), w.server(), w.server()}
			for range 120 {
				w.dying = random.IntN(4) == 0
				w.serve(time.Minute, servers...)
				died := w.dying
				w.dying = false
				for i := range servers {
					if died || random.IntN(10) == 0 {
						servers[i].Stop()
						servers[i] = w.server()
					}
				}
			}
			w.serve(2*time.Minute, servers...)
			var want []string
			for tick := at("00:02"); !tick.After(at("02:02")); tick = tick.Add(2 * time.Minute) {
				want = append(want, tick.Format("15:04 a"))
			}
			if w.expect(want...); len(w.adopted) == 0 {
				t.Error("no run was adopted")
			}
		})
	}
}

func TestARemovedRunIsNotStartedAgain(t *testing.T) {
	inWorld(t, "schedule: '@hourly'\nsteps: [{name: a, run: x, timeout: 1s}]", func(w *world) {
		w.serve(time.Hour, w.server())
		w.expect("01:00 a")
		// No server sees the run end.
		time.Sleep(20 * time.Minute)
		w.collect()
		w.serve(5*time.Minute, w.server())
		if done := w.backfill("01:00", "01:00"); done.Already != 1 {
			t.Errorf("the backfill did %+v", done)
		}
		w.expect()
		if ledger, err := ticks.Open(w.store, root, "flow").Read(w.Context()); err != nil || len(ledger.Open) > 0 {
			t.Errorf("the ledger is %+v, %v", ledger, err)
		}
	})
}

func TestAPassReadsNoMoreAsTicksPileUp(t *testing.T) {
	inWorld(t, "schedule: '* * * * *'\nsteps: [{name: a, run: x, timeout: 1s}]", func(w *world) {
		s := w.server()
		cost := func() int64 {
			before := w.store.reads.Load()
			w.serve(5*time.Minute, s)
			return w.store.reads.Load() - before
		}
		cost()
		early := cost()
		w.serve(5*time.Hour, s)
		if late := cost(); late > early {
			t.Errorf("five passes read %d objects at first, and %d after 300 ticks", early, late)
		}
	})
}

func TestABacklogIsBounded(t *testing.T) {
	inWorld(t, "schedule: {cron: '@every 1s', catchup: all, overlap: allow}\nsteps: [{name: a, run: x, timeout: 1h}]", func(w *world) {
		w.write("other.yaml", "schedule: '5 * * * *'\nsteps: [{name: b, run: x}]")
		w.server().Stop()
		time.Sleep(366*24*time.Hour + 2*time.Minute)
		s := w.server(func(c *serve.Config) { c.MaxRuns = 4 })
		w.serve(3*time.Minute, s)
		if others := slices.DeleteFunc(w.started, func(run string) bool { return strings.HasSuffix(run, " a") }); len(w.orders) != 4 || len(others) != 2 {
			t.Errorf("%d runs started, of which the other flow's were %q", len(w.orders), others)
		}
		if owed := s.Status().Flows[0].Schedules[0].Owed; owed != 1000 {
			t.Errorf("%d owed", owed)
		}
	})
}

func TestRunFiresOnTimeAndCollects(t *testing.T) {
	inWorld(t, "schedule: '@every 30s'\nsteps: [{name: a, run: x}]", func(w *world) {
		collected := 0
		s := w.server(func(c *serve.Config) { c.GC = func(context.Context) error { collected++; return nil } })
		ctx, stop := context.WithTimeout(w.Context(), 100*time.Second)
		defer stop()
		s.Run(ctx)
		w.expect("00:00 a", "00:01 a", "00:01 a")
		if id := w.orders[2].ID; !strings.HasPrefix(id, "20000101-000130-000") || collected != 1 {
			t.Errorf("the third run is %s, and gc ran %d times", id, collected)
		}
	})
}
