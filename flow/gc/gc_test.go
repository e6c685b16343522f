package gc_test

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/crate"
	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/gc"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps"
)

const (
	root layout.Root = "s3://b/root"
	day              = 24 * time.Hour
)

// world is a root under a fake clock. Its hooks, if set, run before a write or a delete.
type world struct {
	*testing.T
	infra.Store
	queues          infra.Queues
	onPut, onDelete func(path string)
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) { test(&world{T: t, Store: memory.NewStore(), queues: memory.NewQueues()}) })
}

func (w *world) Put(ctx context.Context, path string, body []byte, write infra.Write) (infra.Object, error) {
	if w.onPut != nil {
		w.onPut(path)
	}
	return w.Store.Put(ctx, path, body, write)
}

func (w *world) Delete(ctx context.Context, objects ...infra.Object) error {
	if w.onDelete != nil && len(objects) > 0 {
		w.onDelete(objects[0].Path)
	}
	return w.Store.Delete(ctx, objects...)
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) put(path, text string) {
	_, err := w.Store.Put(w.Context(), path, []byte(text), infra.Write{})
	w.check(err)
}

func (w *world) collect(options gc.Options) gc.Report {
	w.Helper()
	report, err := gc.Collect(w.Context(), w, w.queues, root, options)
	w.check(err)
	return report
}

// stage stores a file of that name and content, with a replica.
func (w *world) stage(name string) []steps.Artifact {
	w.put("s3://b/src/"+name, name)
	stager := staging.NewStager(w.Store, string(root), flow.Staging{Replication: flow.TierMultiRegion, Replicas: []string{"s3://b/west"}})
	artifacts, err := stager.Stage(w.Context(), "s3://b/src", &flow.Step{Resources: flow.Resources{Files: []string{name}}})
	w.check(err)
	return artifacts
}

// run leaves all that a run can leave, and returns its coordinator's journal and head.
func (w *world) run(id string, state flow.State, output string) (*journal.Journal, *journal.Head) {
	ctx, run, j := w.Context(), history.New(id), journal.Open(w.Store, root, id)
	records := []history.Record{
		{Submitted: &history.Submission{Flow: &flow.Flow{Steps: []flow.Step{{Name: "s"}}}}},
		{Began: &history.Began{Epoch: 1}}, {Path: "s", Started: &history.Start{}},
		{Path: "s", Planned: &history.Planned{ID: "job_" + id, Output: output}},
	}
	if state.Ended() {
		records = append(records, history.Record{Ended: &history.Ending{State: state}})
	}
	for _, record := range records {
		record.At = time.Now()
		w.check(j.Append(ctx, record))
		run.Apply(record)
	}
	head := &journal.Head{Head: run.Head()}
	head.Lease = journal.DefaultLease
	w.check(head.Write(ctx, w.Store, root))
	_, err := task.Write(ctx, w.Store, root.Staging("u", "job_"+id)+"/job.json", steps.Job{Run: id, Artifacts: w.stage(id)}, infra.Write{})
	w.check(err)
	for _, path := range []string{root.Scratch(id) + "/shuffle", root.Claim(id, "a"), root.Logs(id) + "/a", output + "/part-00000"} {
		w.put(path, "x")
	}
	for _, folder := range []string{output, root.JobOutput(id, "job")} {
		draft, err := w.BeginUpload(ctx, folder+"/"+id)
		w.check(err)
		_, err = draft.Hold()
		w.check(err)
	}
	w.check(w.queues.Create(ctx, root.ResultQueue(id, 1)))
	return j, head
}

// has checks what is left of a run.
func (w *world) has(id, want string) {
	w.Helper()
	var got []string
	for name, folder := range map[string]string{"scratch": root.Scratch(id), "claims": root.Claim(id, ""), "logs": root.Logs(id), "job": root.Staging("u", "job_"+id)} {
		if w.count(folder) > 0 {
			got = append(got, name)
		}
	}
	for upload, err := range w.Uploads(w.Context(), "s3://b") {
		if w.check(err); strings.HasSuffix(upload.Path, "/"+id) {
			got = append(got, "upload")
		}
	}
	if queues, _ := w.queues.List(w.Context(), root.ResultQueue(id, 1)); len(queues) > 0 {
		got = append(got, "queue")
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		w.Errorf("run %s has %v, want %s", id, got, want)
	}
}

func (w *world) count(folder string) int {
	objects, err := infra.Gather(w.List(w.Context(), folder, infra.Listing{}))
	w.check(err)
	return len(objects)
}

const (
	everything = "claims job logs queue scratch upload upload"
	resumable  = "claims job logs scratch upload upload"
)

func TestRunsAgeAway(t *testing.T) {
	inWorld(t, func(w *world) {
		w.run("good", flow.Succeeded, "s3://b/out/good")
		w.run("bad", flow.Failed, "s3://b/out/bad")
		w.run("lost", flow.Running, "s3://b/out/lost")
		_, live := w.run("live", flow.Running, "s3://b/out/live")
		after := func(d time.Duration, good, bad, lost string) {
			w.Helper()
			time.Sleep(d)
			w.check(live.Write(w.Context(), w.Store, root))
			before := w.count("s3://b")
			foreseen := w.collect(gc.Options{DryRun: true})
			if w.count("s3://b") != before {
				w.Error("a dry run changed the root")
			} else if done := w.collect(gc.Options{}); !slices.Equal(foreseen.Removed, done.Removed) {
				w.Errorf("foresaw %v, and removed %v", foreseen.Removed, done.Removed)
			} else if again := w.collect(gc.Options{}); len(again.Removed) > 0 {
				w.Errorf("a second pass removed %v", again.Removed)
			}
			for id, want := range map[string]string{"good": good, "bad": bad, "lost": lost, "live": everything} {
				w.has(id, want)
			}
		}
		after(time.Minute, "job logs", resumable, everything)
		after(6*day, "job logs", resumable, everything)
		after(day, "job logs", "job logs", "job logs")
		if run, _, err := journal.Load(w.Context(), w, root, "lost"); err != nil || run.State != flow.Failed || run.Steps[0].State != flow.Cancelled {
			w.Errorf("the abandoned run is %+v, %v", run, err)
		} else if w.count(root.Join("artifacts")) != 4 {
			w.Error("an artifact that a kept job lists is gone")
		}
		after(23*day, "", "", "")
		ids, _ := journal.RunIDs(w.Context(), w, root)
		if !slices.Equal(ids, []string{"live"}) || w.count(root.Join("artifacts")) != 1 || w.count("s3://b/west") != 1 || w.count("s3://b/out") != 4 {
			w.Errorf("left runs %v, %d artifacts, %d replicas, %d outputs", ids, w.count(root.Join("artifacts")), w.count("s3://b/west"), w.count("s3://b/out"))
		}
	})
}

func TestATombstoneFencesAndKeepsTheID(t *testing.T) {
	inWorld(t, func(w *world) {
		frozen, head := w.run("tick", flow.Running, "s3://b/out")
		time.Sleep(31 * day)
		w.collect(gc.Options{})
		for name, err := range map[string]error{
			"journal": frozen.Append(w.Context(), history.Record{}), "head": head.Write(w.Context(), w, root),
			"id": journal.Open(w, root, "tick").Append(w.Context(), history.Record{}),
		} {
			if !errors.Is(err, journal.ErrFenced) {
				w.Errorf("writing the %s: %v", name, err)
			}
		}
		if _, _, err := journal.Load(w.Context(), w, root, "tick"); !errors.Is(err, fs.ErrNotExist) || w.count(root.Run("tick")) != 3 {
			w.Errorf("%d objects are left, and loading gives %v", w.count(root.Run("tick")), err)
		}
	})
}

func TestARunResumedDuringThePassKeepsEverything(t *testing.T) {
	inWorld(t, func(w *world) {
		_, head := w.run("bad", flow.Failed, "s3://b/out")
		time.Sleep(31 * day)
		resume := sync.OnceFunc(func() {
			head.State, head.Epoch = flow.Running, 2
			w.check(head.Write(w.Context(), w.Store, root))
		})
		w.onPut = func(string) { resume() }
		w.collect(gc.Options{})
		if w.has("bad", resumable); w.count(root.Join("artifacts")) != 1 {
			w.Error("its artifact is gone")
		}
	})
}

func TestUploadsAtAnOutputThatAnotherRunIsAtStay(t *testing.T) {
	inWorld(t, func(w *world) {
		w.run("live", flow.Running, "s3://b/out")
		w.run("good", flow.Succeeded, "s3://b/out")
		w.collect(gc.Options{})
		w.has("live", everything)
	})
}

func TestAnArtifactStagedDuringThePassStays(t *testing.T) {
	for _, moment := range []string{"notice", "delete"} {
		inWorld(t, func(w *world) {
			location := w.stage("script")[0].Copies[0]
			time.Sleep(8 * day)
			var staging sync.WaitGroup
			race := sync.OnceFunc(func() {
				staging.Go(func() { w.stage("script") })
				time.Sleep(time.Second)
			})
			hook := func(path string) {
				if strings.HasPrefix(path, location) {
					race()
				}
			}
			if w.onDelete = hook; moment == "notice" {
				w.onPut = hook
			}
			w.collect(gc.Options{})
			staging.Wait()
			if _, err := w.Stat(w.Context(), location); err != nil {
				w.Errorf("staged before the %s: %v", moment, err)
			}
		})
	}
}

func TestADetachedRunKeepsWhatItShipped(t *testing.T) {
	inWorld(t, func(w *world) {
		shipment := &history.Shipment{Artifacts: map[string][]steps.Artifact{"file": w.stage("shipped")}}
		w.stage("unlisted")
		w.put(root.Uploads("never-submitted")+"/in", "x")
		time.Sleep(8 * day)
		w.put(root.Uploads("being-submitted")+"/in", "x")
		submitted := history.Record{Submitted: &history.Submission{Flow: &flow.Flow{Steps: []flow.Step{{Name: "s"}}}, Shipped: shipment}}
		w.check(journal.Open(w, root, "detached").Append(w.Context(), submitted))
		w.collect(gc.Options{})
		if _, err := w.Stat(w.Context(), shipment.Artifacts["file"][0].Copies[0]); err != nil || w.count(root.Join("artifacts")) != 1 {
			w.Errorf("%d artifacts are left, and the shipped one gives %v", w.count(root.Join("artifacts")), err)
		}
		w.has("never-submitted", "")
		w.has("being-submitted", "scratch")
	})
}

func TestACrateKeepsWhatEachOfItsJobsLists(t *testing.T) {
	inWorld(t, func(w *world) {
		w.run("kept", flow.Succeeded, "s3://b/out")
		jobs := crate.Crate{{Run: "kept"}, {Run: "kept", Artifacts: w.stage("second")}}
		_, err := task.Write(w.Context(), w.Store, infra.Join(root.Staging("u", "job_first"), crate.FileName), jobs, infra.Write{})
		w.check(err)
		for _, stays := range []bool{true, false} {
			time.Sleep(20 * day)
			w.collect(gc.Options{})
			if _, err := w.Stat(w.Context(), jobs[1].Artifacts[0].Copies[0]); (err == nil) != stays || (w.count(root.Staging("u", "job_first")) > 0) != stays {
				w.Errorf("the crate and its artifact should stay: %t; the artifact gives %v", stays, err)
			}
		}
	})
}

func TestCacheAndNotices(t *testing.T) {
	inWorld(t, func(w *world) {
		w.check((&fleet.Board{Store: w, Root: root}).PostWorker(w.Context(), fleet.Worker{ID: "gone", Fleet: "f"}))
		w.put(root.Join("ticks", "flow"), "x")
		for _, name := range []string{"c", "a", "d", "b"} {
			w.put(root.Join("cache", name), "12345")
			time.Sleep(9 * day)
		}
		w.check((&fleet.Board{Store: w, Root: root}).PostWorker(w.Context(), fleet.Worker{ID: "here", Fleet: "f"}))
		if removed := w.collect(gc.Options{}).Removed; len(removed) != 2 || removed[0].Name != root.Join("cache", "c") || !strings.Contains(removed[1].Name, "gone") {
			w.Errorf("by age: %v", removed)
		}
		if removed := w.collect(gc.Options{CacheSize: 10}).Removed; len(removed) != 1 || removed[0].Name != root.Join("cache", "a") || w.count(root.Join("ticks")) != 1 {
			w.Errorf("by size: %v", removed)
		}
	})
}
