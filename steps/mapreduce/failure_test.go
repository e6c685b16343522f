package mapreduce

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

func TestFailuresNameTheirCause(t *testing.T) {
	const input = "a\t1\nb\t2\nc\tx\n"
	halves := flow.Split{Max: 6}
	for name, c := range map[string]struct {
		body                  flow.MapReduce
		class                 task.Class
		message, input, other string
	}{
		"mapper":     {flow.MapReduce{Mapper: shell("grep a"), Split: halves}, task.Program, "mapper exited with code 1", "s3://b/in/a bytes 6-12", "ok_exit"},
		"combiner":   {flow.MapReduce{Combiner: shell("echo why >&2; exit 3"), Reducers: new(1)}, task.Program, "combiner exited with code 3", "s3://b/in/a bytes 0-12", "why"},
		"reducer":    {flow.MapReduce{Reducer: shell("cat; exit 4")}, task.Program, "reducer exited with code 4", "", ""},
		"bad number": {flow.MapReduce{Mapper: shell("cat; yes 'k\t1'"), Reducer: shell("sum"), Split: flow.Split{Min: 99}}, task.Fatal, `the value "x" of the key "c"`, "s3://b/in/a bytes 0-12", ""},
		"no number":  {flow.MapReduce{Mapper: shell("cut -f1"), Reducer: shell("sum")}, task.Fatal, `the value ""`, "s3://b/in/a bytes 0-12", "reducer: count"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRig(t, t.TempDir(), c.body).input("a", input).failure()
			if f.Class != c.class || !strings.Contains(f.Message, c.message) || f.Input != c.input || !strings.Contains(f.Hint+f.Stderr, c.other) {
				t.Errorf("%+v", *f)
			}
		})
	}
}

func TestOKExit(t *testing.T) {
	r := newRig(t, t.TempDir(), flow.MapReduce{Mapper: shell("grep a")}).input("a", "a\n").input("b", "b\n")
	r.job.Step.OKExit = []int{0, 1}
	expect(t, r.run(), "a\n", "")
}

func TestBadInputFailsAMapperThatSucceeds(t *testing.T) {
	for _, mapper := range []string{"cat", "true"} {
		f := newRig(t, t.TempDir(), flow.MapReduce{Mapper: shell(mapper)}).input("a.gz", "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\x4b").failure()
		if f.Class != task.Fatal || !strings.Contains(f.Message, "s3://b/in/a.gz is truncated") {
			t.Errorf("%s: %+v", mapper, *f)
		}
	}
}

func TestPlanRefusals(t *testing.T) {
	for want, r := range map[string]*rig{
		"a.snappy: snappy compression is not supported": newRig(t, t.TempDir(), flow.MapReduce{}).input("a.snappy", "x"),
		"more than 20000, the limit":                    newRig(t, t.TempDir(), flow.MapReduce{Reducers: new(20_001)}),
	} {
		if err := r.prepare(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLostMapOutputIsMadeAgain(t *testing.T) {
	var lines strings.Builder
	for i := range 40_000 {
		fmt.Fprintf(&lines, "%06d\tv\n", i)
	}
	r := newRig(t, t.TempDir(), flow.MapReduce{Reducer: shell("cat"), Split: flow.Split{Max: 180_000}}).input("a", lines.String())
	r.must(r.prepare())
	r.must(r.runStage())
	// The damage is in the last block, so the reducer has begun when it shows.
	path := infra.Join(r.job.Scratch, r.outputs[0][1].Shuffle.Object)
	data, _, err := infra.ReadAll(t.Context(), r.store, path)
	r.must(err)
	_, err = r.store.Put(t.Context(), path, append(data[:len(data)-1:len(data)-1], '?'), infra.Write{})
	r.must(err)

	f := task.FailureOf(r.runStage(), "")
	if expect(t, f.Missing, task.Ref{Index: 1}); f.Class != task.Lost {
		t.Fatalf("%+v", *f)
	}
	*r.outputs[0][1], err = r.kind.Run(t.Context(), r.attempt(f.Missing[0]))
	r.must(errors.Join(err, r.runStage()))
	if r.parts()["part-00000"] != lines.String() {
		t.Error("the output is not the sorted input")
	}
}

func TestStatusAndProgressAreReportedAndCancellingStopsTheTask(t *testing.T) {
	r := newRig(t, t.TempDir(), flow.MapReduce{Mapper: shell("cat; echo reporter:status:halfway >&2; sleep 60")}).input("a", "a\n")
	r.must(r.prepare())
	ctx, cancel := context.WithCancelCause(t.Context())
	attempt, done := r.attempt(task.Ref{}), 0.0
	attempt.Progress = func(fraction float64) { done = fraction }
	attempt.Status = func(text string) { cancel(errors.New(text)) }
	if _, err := r.kind.Run(ctx, attempt); err == nil || err.Error() != "halfway" || done != 1 {
		t.Errorf("%v at %v", err, done)
	}
}
