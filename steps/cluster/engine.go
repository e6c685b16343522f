// Package cluster runs map-reduce, jar and Spark steps on an Amazon EMR cluster. The
// coordinator still decides what runs when, and commits the outputs.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/split"
)

// maxActiveSteps is EMR's limit on a cluster's pending and running steps.
const maxActiveSteps = 256

// Config describes the run that an Engine serves.
type Config struct {
	// Root is on S3.
	Root, Run string
	Flow      *flow.Flow
	// Bootstrap stages the flow's bootstrap. It is called only to start a cluster that has actions.
	Bootstrap func(context.Context) (steps.Bootstrap, error)
	// Say, if set, takes news of the cluster, from any goroutine.
	Say func(string)
	// Pace is the time between calls of one kind, from which all waits follow. Zero
	// suits EMR's rate limits; a stand-in for it can take less.
	Pace time.Duration
}

// Engine is the steps.Kind of map-reduce, jar and Spark jobs on EMR. A job is one task,
// which must run in the process that planned or restored it, and needs no slot.
type Engine struct {
	api    API
	store  infra.Store
	config Config
	pace   time.Duration

	adds, lists, describes, others *caller
	// room holds back the steps that the cluster would refuse.
	room *semaphore.Weighted

	// attaching guards the start and end of the cluster, and poller.
	attaching *semaphore.Weighted
	poller    *poller
	died      atomic.Pointer[task.Failure]

	mu sync.Mutex
	// inputs holds each planned job's files, which can be too many for a task.Work.
	inputs map[string][]task.File
}

// New returns an Engine that has called nothing yet. For Preview alone, api and store may be nil.
func New(api API, store infra.Store, config Config) *Engine {
	pace := cmp.Or(config.Pace, defaultPace)
	return &Engine{
		api: api, store: store, config: config, pace: pace,
		adds: newCaller(pace), lists: newCaller(pace), describes: newCaller(pace), others: newCaller(pace),
		room: semaphore.NewWeighted(maxActiveSteps), attaching: semaphore.NewWeighted(1),
		inputs: map[string][]task.File{},
	}
}

// folder holds what must outlast a job's scratch data: records, bootstrap scripts and EMR's logs.
func (e *Engine) folder() string {
	return infra.Join(layout.Root(e.config.Root).Run(e.config.Run), "emr")
}

func (e *Engine) say(format string, args ...any) {
	if e.config.Say != nil {
		e.config.Say(fmt.Sprintf(format, args...))
	}
}

// Plan makes a job one task, and refuses it if it cannot be put to EMR.
func (e *Engine) Plan(_ context.Context, job *steps.Job, inputs []task.File, _ int) (steps.Plan, error) {
	if _, err := e.prepare(job, inputs, 1); err != nil {
		return nil, err
	}
	return e.remember(job, inputs), nil
}

// Restore reads a stored plan.
func (e *Engine) Restore(job *steps.Job, encoded []byte) (steps.Plan, error) {
	inputs, err := task.Decode[[]task.File](encoded)
	if err != nil {
		return nil, fmt.Errorf("read the plan of %s: %w", job.ID, err)
	}
	return e.remember(job, inputs), nil
}

func (e *Engine) remember(job *steps.Job, inputs []task.File) plan {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.inputs[job.ID] = inputs
	return plan{job, inputs}
}

type plan struct {
	job    *steps.Job
	inputs []task.File
}

func (p plan) Outline() steps.Outline {
	outline := steps.Outline{
		Stages:   []task.Stage{{Name: "command", Tasks: 1}},
		Attempts: cmp.Or(p.job.Step.Attempts, 1),
		Bytes:    split.Size(p.inputs),
	}
	if body := p.job.Step.MapReduce; body != nil {
		outline.Attempts = 1 // Hadoop gives each of its tasks the step's attempts.
		if body.Cache {
			outline.Notes = []string{"cache has no effect on EMR: every split is mapped again"}
		}
	}
	return outline
}

func (plan) Work(task.Ref, [][]*task.Output) task.Work { return task.Work{} }

func (p plan) Encode() ([]byte, error) { return task.Encode(p.inputs) }

// Requests are the bodies of the calls that start a run's cluster and submit its steps.
type Requests struct {
	// RunJobFlow is nil if the cluster is joined.
	RunJobFlow      *RunJobFlow       `json:",omitempty"`
	AddJobFlowSteps []AddJobFlowSteps `json:",omitempty"`
}

// Preview returns the requests for jobs that were given to Plan, without making any
// call. Only the id of a cluster that is yet to start is a stand-in.
func (e *Engine) Preview(jobs ...*steps.Job) (Requests, error) {
	var requests Requests
	id := e.config.Flow.EMR.Cluster
	if id == "" {
		id, requests.RunJobFlow = "j-NEW", new(e.clusterRequest())
	}
	for _, job := range jobs {
		inputs, err := e.inputsOf(job)
		if err != nil {
			return Requests{}, err
		}
		s, err := e.prepare(job, inputs, 1)
		if err != nil {
			return Requests{}, err
		}
		requests.AddJobFlowSteps = append(requests.AddJobFlowSteps, s.request(id))
	}
	return requests, nil
}

func (e *Engine) inputsOf(job *steps.Job) ([]task.File, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	inputs, planned := e.inputs[job.ID]
	if !planned {
		return nil, fmt.Errorf("%s was not planned in this process", job.ID)
	}
	return inputs, nil
}

func (e *Engine) forget(job *steps.Job) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.inputs, job.ID)
}
