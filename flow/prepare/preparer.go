// Package prepare turns steps into jobs: it checks outputs, lists inputs, stages
// artifacts and plans. Before a run starts it does the checks that can be done then.
package prepare

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/commit"
	"github.com/jobflow/jobflow/steps/input"
)

// Preparer prepares the steps of one run. It is safe for concurrent use.
type Preparer struct {
	store      infra.Store
	root       layout.Root
	run        string
	submission history.Submission
	kinds      steps.Kinds
	stager     *staging.Stager
	uploader   *input.Uploader
	// stamp is the part of job ids that no other coordinator has.
	stamp string

	mu             sync.Mutex
	jobs, commands int
	// listed and checked hold what Preflight found for the steps that start at once.
	listed  map[string][]task.File
	checked map[string]bool
	// written holds the folders that the run writes to.
	written map[string]bool
	// firstItems holds, by the path of a step with items, when the first of them started.
	firstItems map[string]staging.Moment

	bootstrapping sync.Mutex
	bootstrap     *steps.Bootstrap
}

// New returns the Preparer of a run.
func New(store infra.Store, root layout.Root, run string, submission history.Submission, kinds steps.Kinds) *Preparer {
	return &Preparer{
		store: store, root: root, run: run, submission: submission, kinds: kinds,
		stager:   staging.NewStager(store, string(root), submission.Flow.Staging),
		uploader: input.NewUploader(store, root.Uploads(run)),
		stamp:    fmt.Sprintf("%d%05d", time.Now().UnixMilli(), rand.N(100_000)),
		listed:   map[string][]task.File{}, checked: map[string]bool{},
		written: map[string]bool{root.Scratch(run): true}, firstItems: map[string]staging.Moment{},
	}
}

// NextJobID returns a Hadoop-shaped id. Map-reduce jobs are numbered apart from the rest.
func (p *Preparer) NextJobID(step *flow.Step) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if step.MapReduce == nil {
		p.commands++
		return fmt.Sprintf("job_%s0_%04d", p.stamp, p.commands)
	}
	p.jobs++
	return fmt.Sprintf("job_%s1_%04d", p.stamp, p.jobs)
}

// Request asks for a step's job.
type Request struct {
	machine.Preparation
	// ID is for the job if it is a new one.
	ID string
	// Slots says how many slots to plan for.
	Slots func() int
	// Say tells the user of a wait.
	Say func(string)
	// Fresh, if set, is the scratch output whose commit has started the step.
	Fresh *Fresh
}

// Ready is a job that tasks can be sent for.
type Ready struct {
	Job  *steps.Job
	Plan steps.Plan
	// Saved says that both are in the staging area. A command is left for the coordinator to store, if it must.
	Saved bool
	// Crate names the object that a saved job shares with others, if any.
	Crate string
}

// Job prepares a step, and returns the event that tells the machine how it went.
func (p *Preparer) Job(ctx context.Context, request Request) (Ready, machine.Prepared) {
	event := machine.Prepared{Path: request.Path}
	ready, restored, err := p.restore(ctx, request.Crate, request.Job)
	if restored && !request.Committing {
		if changed := p.changedInput(ctx, ready); changed != "" {
			request.Say(request.Path + " starts over: its input " + changed + " has changed")
			restored = false
		}
	}
	if err != nil {
		event.Failure = task.FailureOf(err, task.Transient)
		return Ready{}, event
	} else if !restored {
		if request.Job != "" && request.Step.MapReduce == nil {
			request.ID = request.Job
		}
		// A fatal failure would have the next resume drop the earlier job, and what it has finished.
		class := task.Fatal
		if request.Job != "" {
			class = task.Transient
		}
		if ready, event.Skip, err = p.build(ctx, request); err != nil {
			event.Failure = task.FailureOf(err, class)
		}
		if err != nil || event.Skip {
			return Ready{}, event
		}
	}
	event.Job = history.Planned{ID: ready.Job.ID, Outline: ready.Plan.Outline(), Output: ready.Job.Output, Pool: ready.Job.Step.Pool, Crate: ready.Crate}
	for _, artifact := range ready.Job.Artifacts {
		if !infra.Within(artifact.Source, string(p.root)) {
			event.Job.Staged = append(event.Job.Staged, history.Staged{Name: artifact.Name, Source: artifact.Source, SHA256: artifact.SHA256})
		}
	}
	return ready, event
}

func (p *Preparer) build(ctx context.Context, request Request) (ready Ready, skip bool, err error) {
	job, started := p.newJob(request.Preparation, request.ID), p.started(&request.Preparation)
	query, err := p.query(&job.Step)
	if err != nil {
		return Ready{}, false, err
	}
	outputs := withOutput(request.Around, job.Step.Output)
	if err := p.checkPlaces(outputs, query); err != nil {
		return Ready{}, false, err
	}
	if job.Step.Output != "" && !request.Committing {
		if skip, err := p.checkOutput(ctx, job.Output, job.Step.IfExists); skip || err != nil {
			return Ready{}, skip, err
		}
	}
	files, known := request.Fresh.inputOf(ctx, &job.Step, query)
	if !known {
		files, err = p.awaitInputs(ctx, query, job.Step.Wait, func(text string) { request.Say(request.Path + ": " + text) })
	}
	if err == nil && len(files) > 0 {
		err = checkLinks(targetsOf(outputs), files)
	}
	if err != nil {
		return Ready{}, false, err
	}
	p.unstampOwn(files)
	if job.Step.Wait > 0 {
		// The files may have come with the input.
		started = p.stager.Now()
	}
	if files, err = p.stage(ctx, job, files, request.Lane, started); err != nil {
		return Ready{}, false, err
	}
	for i, path := range query.Paths {
		job.Step.Input[i].Path = path
	}
	if job.Step.MapReduce == nil {
		job.Files = files
	}
	// The journal is not told where a job that is made again goes, so it must be found by its id.
	remade := job.ID == request.Job && request.Lane != machine.Here
	ready = Ready{Job: job, Saved: job.Step.MapReduce != nil || request.Lane == machine.Cluster || remade}
	slots := 1
	if job.Step.MapReduce != nil {
		slots = request.Slots()
	}
	if isCached(job) {
		ready.Plan, err = p.planCached(ctx, job, files, request.Lane, slots)
	} else {
		ready.Plan, err = p.kinds.For(job).Plan(ctx, job, files, slots)
	}
	if err == nil && ready.Saved {
		err = steps.Save(ctx, p.store, job, ready.Plan)
	}
	return ready, false, err
}

// newJob returns a step's job before its inputs and artifacts have been looked at.
func (p *Preparer) newJob(preparation machine.Preparation, id string) *steps.Job {
	f := p.submission.Flow
	job := &steps.Job{
		ID: id, Run: p.run, User: p.submission.User, Path: preparation.Path, Step: preparation.Step, Secrets: f.Secrets,
		Dir: f.Dir, InPlace: preparation.InPlace, OnCluster: preparation.Lane == machine.Cluster, Wary: preparation.Wary,
		Root: string(p.root), Scratch: p.root.JobScratch(p.run, id), Output: cmp.Or(preparation.Step.Output, p.root.JobOutput(p.run, id)),
	}
	if f.Notify != nil {
		job.Masked = []string{f.Notify.WebhookSecret}
	}
	// hadoop and spark-submit start in the flow's folder too, and are handed the staged files.
	job.InPlace = job.InPlace || preparation.Lane == machine.Here && job.Step.MapReduce == nil && job.Step.Fleet == "" && !p.submission.Detached
	job.Step.Input = append([]flow.Input(nil), job.Step.Input...)
	job.Step.Properties = p.properties(&job.Step)
	return job
}

// properties lays a step's properties over the bootstrap's.
func (p *Preparer) properties(step *flow.Step) map[string]string {
	defaults := p.submission.Flow.Bootstrap.Properties
	if len(defaults) == 0 {
		return step.Properties
	}
	properties := maps.Clone(defaults)
	maps.Copy(properties, step.Properties)
	return properties
}

// stage stores what the job's tasks need, and returns its inputs as they will read them.
func (p *Preparer) stage(ctx context.Context, job *steps.Job, files []task.File, lane string, started staging.Moment) (_ []task.File, err error) {
	group, ctx := errgroup.WithContext(ctx)
	if p.bootstraps(job) {
		group.Go(func() (err error) {
			job.Bootstrap, err = p.Bootstrap(ctx)
			return err
		})
	}
	if lane != machine.Here && len(files) > 0 && !isCached(job) {
		group.Go(func() (err error) {
			files, err = p.uploader.Upload(ctx, files)
			return err
		})
	}
	group.Go(func() (err error) {
		if job.Artifacts, err = p.artifacts(ctx, &job.Step, started); err != nil || job.InPlace || p.submission.Shipped != nil {
			return err
		}
		return p.checkScripts(&job.Step, job.Artifacts)
	})
	err = group.Wait()
	return files, err
}

// Check answers whether the output of a group or loop is free.
func (p *Preparer) Check(ctx context.Context, check machine.Check) machine.Checked {
	event := machine.Checked{Path: check.Path}
	err := p.checkOverlap(check.Output, input.Query{})
	if err == nil {
		event.Skip, err = p.checkOutput(ctx, check.Output, check.IfExists)
	}
	if err != nil {
		event.Failure = task.FailureOf(err, task.Fatal)
	}
	return event
}

func (p *Preparer) checkOutput(ctx context.Context, output string, ifExists flow.IfExists) (skip bool, err error) {
	defer func() { p.noteOutput(output, !skip) }()
	p.mu.Lock()
	skip, known := p.checked[output]
	delete(p.checked, output)
	p.mu.Unlock()
	if known {
		return skip, nil
	} else if p.submission.Shipped != nil && !infra.IsRemote(output) {
		return false, localOutput(output)
	}
	return commit.Check(ctx, p.store, commit.Target{Path: output, IfExists: ifExists})
}
