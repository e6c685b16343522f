package prepare

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/cache"
	"github.com/jobflow/jobflow/steps/input"
)

// Preview is what Preflight sees, in full.
type Preview struct {
	Steps    []Foreseen
	Refusals []*Refusal
	// Secrets reports those that the run would miss.
	Secrets error
	// outputs holds every output that is known.
	outputs []string
}

// Preview makes Preflight's checks, and returns all that they find.
func (p *Preparer) Preview(ctx context.Context) *Preview {
	v := &Preview{Steps: p.Foresee(ctx, foreseenItems), Secrets: p.checkSecrets()}
	v.Refusals = p.Refusals(ctx, v.Steps)
	for _, f := range v.Steps {
		if f.Step.Output != "" {
			v.outputs = append(v.outputs, f.Step.Output)
		}
	}
	return v
}

// Sketch is a step's job, as far as it is known before the run.
type Sketch struct {
	Job  *steps.Job
	Lane string
	// Files are the step's inputs if Listed is set. Otherwise they are yet to be made or named.
	Files  []task.File
	Listed bool
	// Whole says that nothing but its inputs is unknown of the job.
	Whole bool
}

// Sketch builds the job of a step with a body of its own, under its path in the run. It writes nothing.
func (p *Preparer) Sketch(ctx context.Context, v *Preview, f *Foreseen, path string) (Sketch, error) {
	step, err := f.Step.Resolve(&f.Scope)
	sketch := Sketch{Whole: err == nil && !f.UnknownFiles && !f.UnknownOutput}
	if err != nil {
		step = f.Step
	}
	step.Env, step.Pool = machine.Environment(&f.Scope, path, step.Env), cmp.Or(step.Pool, flow.DefaultPool)
	if step.Loop != nil {
		// The output is the loop's, and a round writes to scratch space.
		step.Output = ""
	}
	sketch.Lane = machine.LaneOf(&p.submission, &step)
	preparation := machine.Preparation{Path: path, Step: step, Lane: sketch.Lane, InPlace: p.submission.InPlace(&step)}
	job := p.newJob(preparation, p.NextJobID(&step))
	sketch.Job = job
	madeLater := func(location string) bool {
		return !f.First && slices.ContainsFunc(v.outputs, func(output string) bool { return nested(location, output) })
	}
	err = p.describeArtifacts(ctx, job)
	if err != nil || slices.ContainsFunc(job.Artifacts, func(a steps.Artifact) bool { return madeLater(a.Source) }) {
		sketch.Whole = false
	}
	query, err := p.query(&job.Step)
	if err != nil || f.UnknownInput || slices.ContainsFunc(query.Paths, func(pattern string) bool { return madeLater(input.Base(pattern)) }) {
		return sketch, err
	}
	for i, pattern := range query.Paths {
		job.Step.Input[i].Path = pattern
	}
	sketch.Files, err = p.list(ctx, query)
	// Refusals has said whether a missing input stops the run.
	if _, late := errors.AsType[*input.MissingError](err); late {
		return sketch, nil
	}
	if isCached(job) {
		cache.Stamp(sketch.Files)
	}
	if sketch.Listed = err == nil; job.OnCluster {
		sketch.Files = p.uploader.Foresee(sketch.Files)
	}
	if job.Step.MapReduce == nil {
		job.Files = sketch.Files
	}
	return sketch, err
}

// describeArtifacts fills in a job's artifacts without staging them.
func (p *Preparer) describeArtifacts(ctx context.Context, job *steps.Job) (err error) {
	describe := func(step *flow.Step) ([]steps.Artifact, error) {
		return p.stager.Describe(ctx, p.submission.Flow.Dir, step)
	}
	if job.Artifacts, err = describe(&job.Step); err == nil && isCached(job) && p.bootstraps(job) {
		job.Bootstrap, err = p.bootstrapWith(describe)
	}
	if err != nil && isCached(job) {
		// The cache's key is not known without them.
		body := *job.Step.MapReduce
		body.Cache, job.Step.MapReduce = false, &body
	}
	return err
}
