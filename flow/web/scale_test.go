package web_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/catalog"
	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/serve"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/flow/web"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps"
)

// archive is a root of made-up runs, and the server of one flow.
type archive struct {
	testing.TB
	store  infra.Store
	root   layout.Root
	status serve.Status
}

func newArchive(tb testing.TB) *archive {
	return &archive{TB: tb, store: memory.NewStore(), root: "s3://bucket/root", status: serve.Status{Passed: time.Now(), Flows: []serve.FlowStatus{{Name: "f"}}}}
}

func (a *archive) Status() serve.Status                                       { return a.status }
func (a *archive) RunNow(string, []string, map[string]string) (string, error) { return "id", nil }
func (a *archive) Resume(context.Context, journal.Head) error                 { return nil }

func (a *archive) config() web.Config {
	return web.Config{Store: a.store, Root: a.root, Catalog: catalog.New(a.store, a.root), Server: a}
}

func (a *archive) check(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

func (a *archive) get(handler http.Handler, path string, wanted ...string) string {
	a.Helper()
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil))
	if missing := firstMissing(response.Body.String(), wanted); missing != "" || wanted == nil && response.Code != http.StatusOK {
		a.Fatalf("%s gave %d and lacks %s:\n%.2000s", path, response.Code, missing, response.Body)
	}
	return response.Body.String()
}

func (a *archive) writeHead(head history.Head) {
	_, err := task.Write(a.Context(), a.store, a.root.Head(head.ID), head, infra.Write{Volatile: true})
	a.check(err)
}

// addRuns adds runs of 20 flows, of which every tenth failed.
func (a *archive) addRuns(count int) (heads []history.Head) {
	for i := range count {
		started := time.Now().Add(-time.Duration(i+1) * time.Hour)
		head := history.Head{ID: layout.NewRunID(started), Name: fmt.Sprint("flow", i%20), State: flow.Succeeded, Started: started, Ended: started}
		if i%10 == 0 {
			head.State = flow.Failed
		}
		a.writeHead(head)
		heads = append(heads, head)
	}
	return heads
}

// addJob adds the run "big", and returns what finishes a range of its tasks: one second each, two at a time on each worker.
func (a *archive) addJob(tasks, workers int) (finish func(from, to int)) {
	j, start := journal.Open(a.store, a.root, "big"), time.Now().Add(-24*time.Hour)
	f := &flow.Flow{Name: "big", Steps: []flow.Step{{Name: "count", MapReduce: &flow.MapReduce{}}}}
	a.check(j.Append(a.Context(),
		history.Record{At: start, Submitted: &history.Submission{Flow: f, Time: start}},
		history.Record{At: start, Began: &history.Began{Epoch: 1}},
		history.Record{At: start, Path: "count", Started: &history.Start{}},
		history.Record{Path: "count", Planned: &history.Planned{ID: "job_1_0001", Outline: steps.Outline{Splits: tasks, Stages: []task.Stage{{Name: "map", Tasks: tasks}}}}}))
	return func(from, to int) {
		var records []history.Record
		for i := from; i < to; i++ {
			records = append(records, history.Record{Path: "count", Result: &task.Result{
				Attempt: task.Attempt{Job: "job_1_0001", Kind: "m", Ref: task.Ref{Index: i}}, Worker: fmt.Sprintf("worker-%02d", i%workers),
				Started: start.Add(time.Duration(i/workers/2) * time.Second), Took: time.Second, Output: &task.Output{Counters: flow.Counters{"words": {"seen": 2}}},
			}})
		}
		for group := range slices.Chunk(records, 50) {
			a.check(j.Append(a.Context(), group...))
		}
	}
}

func TestABigRunIsFollowedAndSummedUp(t *testing.T) {
	a := newArchive(t)
	finish, handler := a.addJob(6000, 50), web.Handler(a.config())
	finish(0, 3000)
	a.get(handler, "/api/runs/big/step?path=count", `"progress":"map 3000/6000"`, `"seen":6000`)
	// What has been read is not read again.
	a.check(a.store.Delete(t.Context(), infra.Object{Path: infra.Join(a.root.Journal("big"), "0000000002")}))
	finish(3000, 6000)
	a.get(handler, "/api/runs/big/attempts?offset=5999", `"total":6000,"attempts":[{"id":"attempt_1_0001_m_005999_0"`, `"succeeded":6000`)

	var timeline struct {
		Seconds float64
		Lanes   []struct{ Busy []float64 }
	}
	text := a.get(handler, "/api/runs/big/timeline", `"other workers"`)
	a.check(json.Unmarshal([]byte(text), &timeline))
	work := 0.0
	for _, lane := range timeline.Lanes {
		for _, busy := range lane.Busy {
			work += busy * timeline.Seconds / float64(len(lane.Busy))
		}
	}
	if math.Abs(work-6000) > 1 || len(timeline.Lanes) != 41 || len(text) > 50_000 {
		t.Errorf("the timeline holds %g s of work in %d lanes and %d bytes", work, len(timeline.Lanes), len(text))
	}
}

func TestTheListFollowsTheRoot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newArchive(t)
		heads, handler := a.addRuns(400), web.Handler(a.config())
		a.get(handler, "/api/runs?state=failed&offset=1&limit=1", `"total":40,"runs":[{"id":"`+heads[10].ID, `"succeeded":360`)

		resumed := heads[390]
		resumed.State = flow.Succeeded
		a.writeHead(resumed)
		a.check(journal.Remove(t.Context(), a.store, a.root, heads[1].ID))
		_, err := a.store.Put(t.Context(), a.root.Head("later"), []byte(`{"format": 99}`), infra.Write{})
		a.check(err)
		for range 4 {
			time.Sleep(20 * time.Second)
			a.get(handler, "/api/runs")
		}
		a.get(handler, "/api/runs?q=upgrade", `"id":"later"`)
		a.get(handler, "/api/runs?q="+resumed.ID, `"states":{"succeeded":1}`)
		a.get(handler, "/api/runs?q="+heads[1].ID, `"total":0`)
	})
}

func TestFleetsMetricsAndHealth(t *testing.T) {
	a := newArchive(t)
	a.addRuns(40)
	a.status.Flows = []serve.FlowStatus{{Name: "flow1"}, {Name: "a\"b\\\n"}}
	a.check((&fleet.Board{Store: a.store, Root: a.root}).PostWorker(t.Context(), fleet.Worker{ID: "w", Fleet: "big", Slots: 8, Running: 8}))
	for id, weight := range map[string]float64{"heavy": 3, "light": 1} {
		a.check((&fleet.Board{Store: a.store, Root: a.root}).PostRun(t.Context(), fleet.Run{ID: id, Fleet: "big", Weight: weight, Demand: 50}))
	}
	handler := web.Handler(a.config())
	a.get(handler, "/api/workers", `"weight":3,"demand":50,"share":6`, `"weight":1,"demand":50,"share":2`)
	text := a.get(handler, "/metrics", "# TYPE jobflow_ticks_started_total counter\n", `jobflow_fleet_demand{fleet="big"} 100`,
		`jobflow_runs{flow="",state="succeeded"} 34`, `jobflow_runs{flow="flow1",state="succeeded"} 2`, `{flow="a\"b\\\n"} 0`)
	if strings.Contains(text, "flow2") {
		t.Error("a flow that is not served has a label")
	}
	a.status.Passed = time.Now().Add(-time.Hour)
	a.get(handler, "/healthz", "not being fired")
}

func BenchmarkPage(b *testing.B) {
	a := newArchive(b)
	a.store, a.root = local.NewStore(), layout.Root(b.TempDir())
	a.addRuns(10_000)
	a.addJob(100_000, 32)(0, 100_000)
	a.writeHead(history.Head{ID: "big", State: flow.Running})
	config := a.config()
	handler := web.Handler(config)
	for _, path := range []string{"/api/runs", "/api/runs/big"} {
		b.Run("first"+path, func(b *testing.B) {
			for b.Loop() {
				a.get(web.Handler(a.config()), path)
			}
		})
	}
	for _, path := range []string{"/api/runs", "/api/runs?q=flow7", "/metrics", "/api/runs/big", "/api/runs/big/step?path=count", "/api/runs/big/attempts", "/api/runs/big/timeline"} {
		b.Run("again"+path, func(b *testing.B) {
			size := len(a.get(handler, path))
			for b.Loop() {
				// As for a page that asks once a second, nothing is fresh enough.
				config.Catalog.Touch("big")
				a.get(handler, path)
			}
			b.ReportMetric(float64(size), "bytes")
		})
	}
}
