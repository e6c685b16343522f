package command

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/commit"
	"github.com/jobflow/jobflow/steps/input"
)

type fixture struct {
	testing.TB
	store   infra.Store
	dir     string
	attempt *steps.Attempt
	stdout  bytes.Buffer
}

func newFixture(t testing.TB, step flow.Step) *fixture {
	f := &fixture{TB: t, dir: t.TempDir()}
	f.store = infra.Route(local.NewStore(), func() (infra.Store, error) { return memory.NewStore(), nil })
	root := t.TempDir()
	job := &steps.Job{ID: "job_1_0001", Step: step, Dir: f.dir, InPlace: true, Root: root, Scratch: root + "/scratch", Output: f.dir + "/out"}
	f.attempt = &steps.Attempt{Job: job, Token: "token", Dir: f.dir, Temp: root + "/temp", Env: os.Environ(), Stdout: &f.stdout}
	return f
}

func running(line string) flow.Step { return flow.Step{Run: flow.Command{Shell: line}} }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) put(location, text string) {
	f.Helper()
	_, err := f.store.Put(f.Context(), location, []byte(text), infra.Write{Volatile: true})
	f.must(err)
}

func (f *fixture) read(paths ...string) {
	f.Helper()
	files, err := input.List(f.Context(), f.store, input.Query{Paths: paths, Recursive: true})
	f.must(err)
	f.attempt.Job.Files, f.attempt.Job.Step.Input = files, []flow.Input{{Path: paths[0]}}
}

func (f *fixture) run() (task.Output, error) { return New(f.store).Run(f.Context(), f.attempt) }

func TestAPlanIsOneTask(t *testing.T) {
	for attempts, want := range map[int]int{0: 1, 3: 3} {
		job := &steps.Job{Step: flow.Step{Attempts: attempts}}
		planned, planErr := New(nil).Plan(t.Context(), job, nil, 8)
		encoded, encodeErr := planned.Encode()
		restored, err := New(nil).Restore(job, encoded)
		if err = errors.Join(planErr, encodeErr, err); err != nil || encoded != nil {
			t.Fatal(encoded, err)
		}
		if diff := cmp.Diff(steps.Outline{Stages: []task.Stage{{Name: "command", Tasks: 1}}, Attempts: want}, restored.Outline()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestACommandReadsInputAndLeavesOutputValuesAndCounters(t *testing.T) {
	f := newFixture(t, running(`cat; ls -A $JOBFLOW_OUTPUT; ls -A $JOBFLOW_INPUT
		cat $JOBFLOW_INPUT/* > $JOBFLOW_OUTPUT/all
		printf 'rows=1\r\n\nurl = a=b \nempty=\nrows=2' >> $JOBFLOW_VALUES
		echo reporter:counter:g,n,3 >&2`))
	for location, text := range map[string]string{
		"s3://b/z/part-00000": "1", "s3://b/z/part-00001": "2", "s3://b/z/_SUCCESS": "", f.dir + "/a/part-00000": "3",
	} {
		f.put(location, text)
	}
	f.read("s3://b/z", f.dir+"/a")
	output, err := f.run()
	f.must(err)
	job := f.attempt.Job
	f.must(commit.Run(t.Context(), f.store, commit.Target{Path: job.Output, Owner: job.ID}, output.Parts, nil, func(json.RawMessage) error { return nil }))
	if all, err := os.ReadFile(job.Output + "/all"); string(all) != "123" || f.stdout.String() != "part-1-00000\npart-2-00001\npart-3-00000\n" {
		t.Errorf("wrote %q, %v, and printed %q", all, err, &f.stdout)
	}
	output.Parts = nil
	want := task.Output{Values: map[string]string{"rows": "2", "url": "a=b", "empty": ""}, Counters: flow.Counters{"g": {"n": 3}}}
	if diff := cmp.Diff(want, output); diff != "" {
		t.Error(diff)
	}
}

func TestFailures(t *testing.T) {
	for line, want := range map[string]string{
		"exit 4":                               "command exited with code 4",
		"echo rows 5 > $JOBFLOW_VALUES":        `the line "rows 5" is not key=value`,
		"echo =5 > $JOBFLOW_VALUES":            "is not key=value",
		"seq -f k=%g 100000 > $JOBFLOW_VALUES": "limit of 128 KiB",
	} {
		_, err := newFixture(t, running(line)).run()
		if failure, ok := errors.AsType[*task.Failure](err); !ok || failure.Class != task.Program || !strings.Contains(failure.Message, want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

func TestAReplacedInputFailsTheStep(t *testing.T) {
	f := newFixture(t, running("true"))
	f.put("s3://b/in/a", "old")
	f.read("s3://b/in")
	f.put("s3://b/in/a", "new")
	if _, err := f.run(); err == nil || task.FailureOf(err, task.Transient).Class != task.Fatal || !strings.Contains(err.Error(), "s3://b/in/a changed") {
		t.Errorf("got %v", err)
	}
}

func named(names []string) []task.File {
	files := make([]task.File, len(names))
	for i, name := range names {
		files[i].Name = name
	}
	return files
}

func TestCollidingNamesAreNumbered(t *testing.T) {
	for names, want := range map[string]string{
		"a.txt part-0 part-1":         "a.txt part-0 part-1",
		"a.csv.gz b a.csv.gz":         "a-1.csv.gz b a-2.csv.gz",
		"d/part-0.gz d/part-0.gz":     "d/part-1-0.gz d/part-2-0.gz",
		"a a a-1":                     "a-1_ a-2 a-1",
		"x x/y ../up .env .env":       "x-1 x/y up .env-1 .env-2",
		strings.Repeat("part-0 ", 10): "part-01-0 part-02-0 part-03-0 part-04-0 part-05-0 part-06-0 part-07-0 part-08-0 part-09-0 part-10-0",
	} {
		if got := strings.Join(InputNames(named(strings.Fields(names))), " "); got != want {
			t.Errorf("%s: got %s, want %s", names, got, want)
		}
	}
}

func TestEveryInputGetsANameOfItsOwn(t *testing.T) {
	name := rapid.SampledFrom([]string{"a", "a-1", "a-2", "a/b", "a-1/b", "a.x", "a-1.x", "part-0", "part-1-0", "part-2-0/x"})
	rapid.Check(t, func(t *rapid.T) {
		names := InputNames(named(rapid.SliceOf(name).Draw(t, "names")))
		for i, name := range names {
			if slices.Index(names, name) != i || slices.Contains(names, filepath.Dir(name)) {
				t.Fatalf("%s collides in %v", name, names)
			}
		}
	})
}

func BenchmarkTrue(b *testing.B) {
	f := newFixture(b, running("true"))
	for b.Loop() {
		_, err := f.run()
		f.must(errors.Join(err, os.RemoveAll(f.attempt.Temp)))
	}
}
