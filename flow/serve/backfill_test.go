package serve_test

import (
	"sync"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/serve"
)

const rollup = `
steps:
  - {name: load, run: x, schedule: {cron: '@hourly', catchup: all}, timeout: 1s}
  - {name: index, run: x}
  - {name: report, run: x, schedule: '30 2 * * *'}`

func TestBackfillRunsWhatHasNotSucceeded(t *testing.T) {
	inWorld(t, rollup, func(w *world) {
		time.Sleep(3*time.Hour + 30*time.Minute)
		w.failing["02:00 index"] = true
		if done := w.backfill("01:00", "23:00", func(b *serve.Backfill) { b.DryRun = true }); len(done.Ticks) != 4 {
			t.Errorf("the dry run found %+v", done)
		}
		w.expect()
		done := w.backfill("01:00", "23:00")
		w.expect("01:00 index,load", "02:00 index,load", "02:30 report", "03:00 index,load")
		if done.Ticks[0].State != flow.Succeeded || done.Ticks[1].State != flow.Failed || w.peak != 1 {
			t.Errorf("it did %+v, %d at once", done, w.peak)
		}
		clear(w.failing)
		time.Sleep(time.Minute)
		w.collect()
		w.backfill("01:00", "03:00")
		w.expect("02:00 index,load")
		if done := w.backfill("01:00", "03:00"); done.Already != 4 {
			t.Errorf("it did %+v", done)
		}
		w.expect()
	})
}

func TestBackfillOfSomeSteps(t *testing.T) {
	inWorld(t, rollup, func(w *world) {
		time.Sleep(24 * time.Hour)
		only := func(step string) func(*serve.Backfill) { return func(b *serve.Backfill) { b.Steps = []string{step} } }
		w.backfill("02:00", "03:00", only("index"))
		w.backfill("02:00", "03:00", only("index"))
		w.expect("02:00 index", "03:00 index")
		w.backfill("02:00", "02:45", only("load"))
		w.expect("02:00 index,load")
		w.backfill("02:00", "03:00")
		w.expect("02:30 report", "03:00 index,load")
	})
}

func TestConcurrentTicksWaitForTheirNeeds(t *testing.T) {
	inWorld(t, rollup, func(w *world) {
		time.Sleep(24 * time.Hour)
		done := w.backfill("00:00", "02:30", func(b *serve.Backfill) { b.Concurrency = 8 })
		if report := done.Ticks[3].Run; w.peak != 3 || report < "20000102-000001" {
			t.Errorf("%d ran at once, and the report is run %s", w.peak, report)
		}
	})
}

func TestBackfillsAndServersShareTicks(t *testing.T) {
	inWorld(t, rollup, func(w *world) {
		w.server().Stop()
		time.Sleep(4*time.Hour + 10*time.Minute)
		var both sync.WaitGroup
		both.Go(func() { w.backfill("01:00", "02:00") })
		both.Go(func() { w.backfill("01:00", "02:00") })
		both.Wait()
		w.expect("01:00 index,load", "02:00 index,load")
		s := w.server()
		w.serve(5*time.Minute, s)
		w.backfill("01:00", "04:00")
		w.expect("02:30 report", "03:00 index,load", "04:00 index,load")
	})
}

func TestAResumedTickHasSucceeded(t *testing.T) {
	for _, removed := range []bool{false, true} {
		inWorld(t, hourly, func(w *world) {
			time.Sleep(2 * time.Hour)
			w.failing["01:00 a"] = true
			id := w.backfill("01:00", "01:00").Ticks[0].Run
			w.expect("01:00 a")
			clear(w.failing)
			time.Sleep(time.Minute)
			wait, err := w.Resume(w.Context(), id)
			w.check(err)
			_, err = wait()
			w.check(err)
			if time.Sleep(time.Minute); removed {
				w.collect()
			}
			w.backfill("01:00", "01:00")
			w.expect()
		})
	}
}

func TestBackfillAdoptsARunInItsWay(t *testing.T) {
	inWorld(t, rollup, func(w *world) {
		s := w.server()
		w.serve(time.Hour, s)
		s.Stop()
		w.backfill("01:00", "01:00")
		if w.expect("01:00 index,load"); len(w.adopted) != 1 {
			t.Errorf("adopted %q", w.adopted)
		}
	})
}
