package mapreduce

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps"
)

const messageLimit = 900 << 10

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig plays coordinator and worker for one job. Inputs and shuffle data are in memory.
type rig struct {
	t       failer
	store   infra.Store
	kind    steps.Kind
	job     steps.Job
	files   []task.File
	slots   int
	memory  int64
	env     []string
	plan    steps.Plan
	outputs [][]*task.Output
	tokens  int
}

func newRig(t failer, dir string, body flow.MapReduce, properties ...string) *rig {
	remote := memory.NewStore()
	store := infra.Route(local.NewStore(), func() (infra.Store, error) { return remote, nil })
	r := &rig{t: t, store: store, kind: New(store), slots: 1, memory: 1 << 20, env: []string{"PATH=" + os.Getenv("PATH")}}
	r.job = steps.Job{ID: "job_1_0001", Dir: dir, Scratch: "s3://b/scratch", Output: dir + "/out"}
	r.job.Step.MapReduce, r.job.Step.Properties = &body, map[string]string{}
	for _, property := range properties {
		name, value, _ := strings.Cut(property, "=")
		r.job.Step.Properties[name] = value
	}
	return r
}

func shell(line string) flow.Command { return flow.Command{Shell: line} }

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%+v", task.FailureOf(err, ""))
	}
}

func (r *rig) input(name, content string) *rig {
	object, err := r.store.Put(context.Background(), "s3://b/in/"+name, []byte(content), infra.Write{})
	r.must(err)
	r.files = append(r.files, task.File{Object: object, Name: name})
	return r
}

// prepare plans the job, and keeps the plan that comes back from its stored form.
func (r *rig) prepare() error {
	plan, err := r.kind.Plan(context.Background(), &r.job, r.files, r.slots)
	if err != nil {
		return err
	}
	encoded, err := plan.Encode()
	r.must(err)
	r.plan, err = r.kind.Restore(&r.job, encoded)
	r.must(err)
	if was, is := fmt.Sprint(plan.Outline()), fmt.Sprint(r.plan.Outline()); was != is {
		r.t.Fatalf("the plan %s was restored as %s", was, is)
	}
	r.outputs = nil
	return nil
}

func asMessage[T any](r *rig, body T) T {
	encoded, err := task.Encode(body)
	r.must(err)
	if len(encoded) > messageLimit {
		r.t.Fatalf("a %T takes %d bytes", body, len(encoded))
	}
	decoded, err := task.Decode[T](encoded)
	r.must(err)
	return decoded
}

func (r *rig) attempt(ref task.Ref) *steps.Attempt {
	r.tokens++
	return &steps.Attempt{
		Job: &r.job, Work: asMessage(r, r.plan.Work(ref, r.outputs)), Token: fmt.Sprint("t", r.tokens),
		ID:  task.Attempt{Job: r.job.ID, Ref: ref, Kind: task.KindOf(r.plan.Outline().Stages[ref.Stage], ref.Stage)},
		Dir: r.job.Dir, Temp: r.job.Dir + "/temp", Env: r.env, Memory: r.memory,
		Stderr: io.Discard, Progress: func(float64) {}, Status: func(string) {},
	}
}

// runStage runs the first stage that has not run.
func (r *rig) runStage() error {
	stage := len(r.outputs)
	outputs := make([]*task.Output, r.plan.Outline().Stages[stage].Tasks)
	var running errgroup.Group
	running.SetLimit(r.slots)
	for i := range outputs {
		attempt := r.attempt(task.Ref{Stage: stage, Index: i})
		running.Go(func() error {
			output, err := r.kind.Run(context.Background(), attempt)
			outputs[i] = &output
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return err
	}
	for i, output := range outputs {
		outputs[i] = asMessage(r, output)
	}
	r.outputs = append(r.outputs, outputs)
	return nil
}

func (r *rig) try() error {
	err := r.prepare()
	for err == nil && len(r.outputs) < len(r.plan.Outline().Stages) {
		err = r.runStage()
	}
	return err
}

// run returns the content of each part, in order of name.
func (r *rig) run() (contents []string) {
	r.t.Helper()
	r.must(r.try())
	parts := r.parts()
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		contents = append(contents, parts[name])
	}
	return contents
}

func (r *rig) failure() *task.Failure {
	r.t.Helper()
	err := r.try()
	if err == nil {
		r.t.Fatalf("the job succeeded")
	}
	return task.FailureOf(err, "")
}

func (r *rig) parts() map[string]string {
	parts := map[string]string{}
	for _, output := range slices.Concat(r.outputs...) {
		for _, part := range output.Parts {
			data := bytes.Clone(part.Data)
			if part.Object != nil {
				var err error
				data, _, err = infra.ReadAll(context.Background(), r.store, part.Object.Path)
				r.must(err)
			}
			parts[part.Name] = string(data)
		}
	}
	return parts
}

func (r *rig) counters() (total flow.Counters) {
	total.Merge(r.plan.Outline().Counters)
	for _, output := range slices.Concat(r.outputs...) {
		total.Merge(output.Counters)
	}
	return total
}

func expect[T comparable](t *testing.T, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}
