package mapreduce

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// noting is a command that passes lines on, counts, and leaves a letter in the file calls.
func noting(letter string) flow.Command {
	return shell("printf " + letter + " >>calls; echo reporter:counter:ran," + letter + ",1 >&2; cat")
}

func newCachedRig(t failer, dir string, body flow.MapReduce, properties ...string) *rig {
	body.Cache = true
	r := newRig(t, dir, body, properties...)
	r.job.Root, r.job.Run, r.job.Step.Env = "s3://b/root", "first", map[string]string{"JOBFLOW_RUN_ID": "first"}
	return r
}

// calls runs the job and returns the letters of the commands that ran.
func (r *rig) calls() string {
	r.t.Helper()
	r.must(os.WriteFile(r.job.Dir+"/calls", nil, 0o666))
	r.run()
	calls, err := os.ReadFile(r.job.Dir + "/calls")
	r.must(err)
	return string(calls)
}

func (r *rig) entries() []infra.Object {
	entries, err := infra.Gather(r.store.List(context.Background(), "s3://b/root/cache", infra.Listing{}))
	r.must(err)
	return entries
}

// stage gives the job one artifact.
func (r *rig) stage(role steps.Role, content string) {
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	object, err := r.store.Put(context.Background(), "s3://b/artifacts/"+sum, []byte(content), infra.Write{})
	r.must(err)
	r.job.Artifacts = []steps.Artifact{{Role: role, Name: "script", SHA256: sum, Size: object.Size, Copies: []string{object.Path}}}
}

// zipped returns a zip file in whose own bytes the text cannot be seen.
func zipped(t *testing.T, text string, emptyBefore ...string) string {
	var packed strings.Builder
	archive := zip.NewWriter(&packed)
	for _, name := range emptyBefore {
		if _, err := archive.Create(name); err != nil {
			t.Fatal(err)
		}
	}
	file, err := archive.Create("main.py")
	if err == nil {
		_, err = io.WriteString(file, strings.Repeat(" ", 1000)+text+strings.Repeat("ab", 1000))
	}
	if err = errors.Join(err, archive.Close()); err != nil || strings.Contains(packed.String(), text) {
		t.Fatalf("%q, %v", packed.String(), err)
	}
	return packed.String()
}

func TestOnlyNewSplitsAreMapped(t *testing.T) {
	for name, c := range map[string]struct {
		body                flow.MapReduce
		first, again, grown string
	}{
		"reducer":  {flow.MapReduce{Mapper: noting("m"), Reducer: noting("r")}, "mmr", "", "mr"},
		"combiner": {flow.MapReduce{Mapper: noting("m"), Combiner: noting("c"), Reducer: shell("sum")}, "mcmc", "", "mc"},
		"map-only": {flow.MapReduce{Mapper: noting("m"), Compress: "gzip"}, "mm", "", "m"},
		"range":    {flow.MapReduce{Mapper: noting("m"), Reducers: new(2), PartitionBy: "range"}, "mmmm", "", "mmmmmm"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newCachedRig(t, t.TempDir(), c.body).input("a", "x\t1\n").input("b", "y\t2\n")
			first, again, reused := r.calls(), r.calls(), r.plan.Outline().Reused
			expect(t, []string{first, again, fmt.Sprint(reused), r.input("c", "x\t3\n").calls()}, c.first, c.again, "2", c.grown)
		})
	}
}

func TestEveryPartOfTheKeyCounts(t *testing.T) {
	anotherRun := func(r *rig) {
		r.job.ID, r.job.Path, r.job.Output, r.job.Step.Env["JOBFLOW_RUN_ID"] = "job_2_0001", "renamed", r.job.Dir+"/new", "second"
		r.job.Run = "second"
	}
	mention := func(name string) func(*rig) {
		return func(r *rig) { r.job.Step.MapReduce.Mapper.Shell += " # " + name }
	}
	stage := func(role steps.Role, content string) func(*rig) { return func(r *rig) { r.stage(role, content) } }
	both := func(first, second func(*rig)) func(*rig) { return func(r *rig) { first(r); second(r) } }
	// made stands for an earlier step that writes the same bytes at a path under s3://b.
	made := func(path string) func(*rig) {
		return func(r *rig) {
			object, err := r.store.Put(context.Background(), "s3://b/"+path, []byte("x\t1\n"), infra.Write{})
			r.must(err)
			r.files = []task.File{{Object: object, Digest: "bytes"}}
		}
	}
	inScratch, inNextScratch := made("root/scratch/first/out/job_1/day=1/a"), both(anotherRun, made("root/scratch/second/out/job_2/day=1/a"))
	for name, c := range map[string]struct {
		before, change func(*rig)
		reused         bool
	}{
		"another run":              {nil, anotherRun, true},
		"content":                  {nil, func(r *rig) { r.files = nil; r.input("a", "x\t2\n") }, false},
		"path":                     {nil, func(r *rig) { r.files = nil; r.input("b", "x\t1\n") }, false},
		"uploaded copy":            {nil, func(r *rig) { r.files[0].Origin, r.files[0].Path = r.files[0].Object, "s3://b/copy" }, true},
		"made again":               {made("day=1/a"), made("day=1/a"), true},
		"made elsewhere":           {made("day=1/a"), made("day=2/a"), false},
		"scratch":                  {inScratch, inNextScratch, true},
		"scratch, other folder":    {inScratch, made("root/scratch/first/out/job_1/day=2/a"), false},
		"scratch, path used":       {both(inScratch, mention("mapreduce_map_input_file")), inNextScratch, false},
		"scratch, dotted path":     {both(inScratch, mention("map.input.file")), inNextScratch, false},
		"mapper":                   {nil, mention("anything"), false},
		"input's mapper":           {nil, func(r *rig) { r.job.Step.Input = []flow.Input{{Mapper: noting("i")}} }, false},
		"combiner":                 {nil, func(r *rig) { r.job.Step.MapReduce.Combiner = shell("cat") }, false},
		"reducer":                  {nil, func(r *rig) { r.job.Step.MapReduce.Reducer = shell("count") }, false},
		"reducers":                 {nil, func(r *rig) { r.job.Step.MapReduce.Reducers = new(2) }, false},
		"order":                    {nil, func(r *rig) { r.job.Step.MapReduce.SortBy = "-r" }, false},
		"split size":               {nil, func(r *rig) { r.job.Step.MapReduce.Split.Max = 2 }, false},
		"ok_exit":                  {nil, func(r *rig) { r.job.Step.OKExit = []int{0, 1} }, false},
		"property":                 {nil, func(r *rig) { r.job.Step.Properties["my.limit"] = "1" }, false},
		"env":                      {nil, func(r *rig) { r.job.Step.Env["LIMIT"] = "1" }, false},
		"bootstrap":                {nil, func(r *rig) { r.job.Bootstrap.Actions = []flow.Action{{Name: "install"}} }, false},
		"staged file":              {stage(steps.RoleFile, "1"), stage(steps.RoleFile, "2"), false},
		"run id in the command":    {mention("JOBFLOW_RUN_ID"), anotherRun, false},
		"run id in a script":       {stage(steps.RoleFile, "echo $JOBFLOW_RUN_ID"), anotherRun, false},
		"run id in an archive":     {stage(steps.RoleArchive, zipped(t, "JOBFLOW_RUN_ID")), anotherRun, false},
		"run id in a jar":          {stage(steps.RoleLibjar, zipped(t, "JOBFLOW_RUN_ID")), anotherRun, false},
		"run id in a zipapp":       {stage(steps.RoleFile, "#!python\n"+zipped(t, "JOBFLOW_RUN_ID")), anotherRun, false},
		"run id in a large file":   {stage(steps.RoleFile, strings.Repeat("x", 17<<20)+"JOBFLOW_RUN_ID"), anotherRun, false},
		"run id after a bad entry": {stage(steps.RoleFile, zipped(t, "JOBFLOW_RUN_ID", "../README")), anotherRun, false},
		"harmless archive":         {stage(steps.RoleArchive, zipped(t, "JOBFLOW_PARAM_DAY")), anotherRun, true},
		"dotted task id":           {mention("mapreduce.task.id"), anotherRun, false},
		"task id set by env":       {both(mention("mapred_task_id"), func(r *rig) { r.job.Step.Env["mapred_task_id"] = "" }), anotherRun, true},
		"job name as a property":   {func(r *rig) { r.job.Step.Properties["mapreduce.job.name"] = "mine" }, anotherRun, true},
		"task id":                  {mention("mapred_task_id"), anotherRun, false},
		"split's number":           {mention("mapreduce_task_partition"), func(r *rig) { r.input("b", ""); r.files[0], r.files[1] = r.files[1], r.files[0] }, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newCachedRig(t, t.TempDir(), flow.MapReduce{Mapper: noting("m"), Reducer: shell("sum")}).input("a", "x\t1\n")
			if c.before != nil {
				c.before(r)
			}
			r.run()
			c.change(r)
			if calls, reused := r.calls(), r.plan.Outline().Reused; (calls == "") != c.reused || (reused > 0) != c.reused {
				t.Errorf("ran %q and reused %d splits", calls, reused)
			}
		})
	}
}

// spoil removes or damages some entries.
func (r *rig) spoil(t *rapid.T) {
	ctx := context.Background()
	entries := r.entries()
	for _, entry := range entries {
		data, _, err := infra.ReadAll(ctx, r.store, entry.Path)
		r.must(err)
		at := rapid.IntRange(0, len(data)).Draw(t, "at")
		switch rapid.IntRange(0, 9).Draw(t, "harm") {
		case 9:
			r.must(r.store.Delete(ctx, entry))
			continue
		case 8:
			data = data[:at]
		case 7:
			data = append(append(data[:at:at], '?'), data[min(at+1, len(data)):]...)
		case 6:
			if other, _, err := infra.ReadAll(ctx, r.store, entries[0].Path); err == nil {
				data = other
			}
		}
		_, err = r.store.Put(ctx, entry.Path, data, infra.Write{})
		r.must(err)
	}
}

func TestAGrowingInputGivesTheUncachedResultWhateverBefallsTheCache(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		body := flow.MapReduce{
			Reducer:  shell(rapid.SampledFrom([]string{"identity", "sum", "count"}).Draw(t, "reducer")),
			Reducers: new(rapid.IntRange(0, 3).Draw(t, "reducers")), Split: flow.Split{Max: 12},
		}
		lazy := "mapred.output.format.class=org.apache.hadoop.mapred." + rapid.SampledFrom([]string{"TextOutputFormat", "lib.LazyOutputFormat"}).Draw(t, "format")
		plain, cached := newRig(t, dir, body, lazy), newCachedRig(t, dir, body, lazy)
		for round := range 4 {
			if rapid.Bool().Draw(t, "grows") {
				content := strings.Join(rapid.SliceOfN(rapid.StringMatching(`[a-d]\t[0-9]\n`), 0, 20).Draw(t, "lines"), "")
				plain.input(fmt.Sprint(round), content)
				cached.input(fmt.Sprint(round), content)
			}
			plain.run()
			cached.job.Wary = false
			cached.must(cached.prepare())
			cached.spoil(t)
			var err error
			for err == nil && len(cached.outputs) < len(cached.plan.Outline().Stages) {
				err = cached.runStage()
			}
			if cached.job.Wary = err != nil && task.FailureOf(err, "").Class == task.Stale; cached.job.Wary {
				err = cached.try()
			}
			cached.must(err)
			if got, want := fmt.Sprint(cached.parts(), cached.counters()), fmt.Sprint(plain.parts(), plain.counters()); got != want {
				t.Fatalf("round %d gave\n%q, want\n%q", round, got, want)
			}
		}
	})
}

func TestPartsOfDifferentMappingsAreNotMixed(t *testing.T) {
	r := newCachedRig(t, t.TempDir(), flow.MapReduce{Mapper: noting("m"), Reducers: new(2)}).input("a", "x\ny\n")
	for _, lost := range []string{".0", ".1"} {
		known := fmt.Sprint(r.entries())
		r.run()
		for _, entry := range r.entries() {
			if !strings.Contains(known, entry.Path) && (strings.HasSuffix(entry.Path, lost) || !strings.Contains(entry.Path, ".")) {
				r.must(r.store.Delete(context.Background(), entry))
			}
		}
	}
	expect(t, []string{fmt.Sprint(len(r.entries())), r.calls()}, "2", "m")
}
