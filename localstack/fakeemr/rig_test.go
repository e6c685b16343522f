package fakeemr_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/emr"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/infra/s3store"
	"github.com/jobflow/jobflow/localstack/fakeemr"
	"github.com/jobflow/jobflow/localstack/standin"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/cluster"
	"github.com/jobflow/jobflow/steps/input"
)

// binDir holds the jobflow that stands in for Hadoop.
var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "fakeemr"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(binDir) }()
	if output, err := exec.Command("go", "build", "-ldflags=-s", "-buildvcs=false", "-o", binDir, "github.com/jobflow/jobflow/cmd/jobflow").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build jobflow: %v\n%s", err, output))
	}
	m.Run()
}

// rig is the real engine and adapter before a test server, with the coordinator's part done by hand.
type rig struct {
	*testing.T
	server    *fakeemr.Server
	store     infra.Store
	engine    *cluster.Engine
	flow      *flow.Flow
	root, run string
	jobs      atomic.Int32
	stdout    bytes.Buffer
}

// newRig writes files into a folder, whose bin/ is on the cluster's PATH, and reads flow.yaml among them.
func newRig(t *testing.T, files map[string]string) *rig {
	aws := standin.Start(t)
	r := &rig{T: t, root: "s3://" + aws.Bucket(t) + "/root", run: layout.NewRunID(time.Now())}
	r.store = infra.Route(local.NewStore(), func() (infra.Store, error) { return s3store.New(aws.Config()), nil })
	dir := t.TempDir()
	for name, text := range files {
		r.must(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		r.must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	}
	var err error
	r.flow, err = flow.Parse("flow.yaml", []byte(files["flow.yaml"]), cluster.Check)
	r.must(err)
	r.flow.Dir = dir

	path := strings.Join([]string{filepath.Join(dir, "bin"), binDir, os.Getenv("PATH")}, ":")
	r.server = fakeemr.Start(t, fakeemr.Config{Store: r.store, Env: append(aws.Env(), "PATH="+path)})
	config := aws.Config()
	config.BaseEndpoint = &r.server.URL
	r.engine = cluster.New(emr.New(config), r.store, cluster.Config{
		Root: r.root, Run: r.run, Flow: r.flow, Pace: 10 * time.Millisecond,
		Bootstrap: func(ctx context.Context) (steps.Bootstrap, error) {
			artifacts, err := r.stage(ctx, &flow.Step{Resources: r.flow.Resources})
			return steps.Bootstrap{Actions: r.flow.Bootstrap.Actions, Env: r.flow.Env, Artifacts: artifacts}, err
		},
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) stage(ctx context.Context, step *flow.Step) ([]steps.Artifact, error) {
	return staging.NewStager(r.store, r.root, flow.Staging{}).Stage(ctx, r.flow.Dir, step)
}

// submit runs one of the flow's steps on the cluster.
func (r *rig) submit(ctx context.Context, step flow.Step) (task.Output, error) {
	id := fmt.Sprintf("job_1_%04d", r.jobs.Add(1))
	root := layout.Root(r.root)
	step.Resources = r.flow.With(step.Resources)
	job := &steps.Job{ID: id, Run: r.run, Path: step.Name, Step: step, Root: r.root, Scratch: root.JobScratch(r.run, id), Output: root.JobOutput(r.run, id)}
	query := input.Query{Recursive: true}
	for _, in := range step.Input {
		query.Paths = append(query.Paths, filepath.Join(r.flow.Dir, in.Path))
	}
	files, err := input.List(ctx, r.store, query)
	if err != nil {
		return task.Output{}, err
	}
	if files, err = input.NewUploader(r.store, root.Uploads(r.run)).Upload(ctx, files); err != nil {
		return task.Output{}, err
	}
	if job.Artifacts, err = r.stage(ctx, &step); err != nil {
		return task.Output{}, err
	}
	if step.MapReduce == nil {
		job.Files = files
	}
	if _, err := r.engine.Plan(ctx, job, files, 1); err != nil {
		return task.Output{}, err
	}
	return r.engine.Run(ctx, &steps.Attempt{Job: job, Token: "token", Stdout: &r.stdout})
}

// read returns the text of parts by name.
func (r *rig) read(parts []task.Part) map[string]string {
	texts := map[string]string{}
	for _, part := range parts {
		data, _, err := infra.ReadAll(r.Context(), r.store, part.Object.Path)
		r.must(err)
		texts[part.Name] = string(data)
	}
	return texts
}
