package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// submitted is stored before a job's step is submitted, so that a later coordinator
// waits for that step and does not add another.
type submitted struct {
	// Number counts the job's submissions. Each has a step name and a folder of its own.
	Number int `json:"number"`
	// Digest changes if the job does, as by resuming with an edited flow.
	Digest  string `json:"digest"`
	Cluster string `json:"cluster"`
	Step    string `json:"step,omitempty"`
	// Settled is set once the step's end has been told to a coordinator, or it was cancelled.
	Settled bool `json:"settled,omitempty"`
}

func (e *Engine) submittedPath(job *steps.Job) string {
	return infra.Join(e.folder(), "jobs", job.ID+".json")
}

// Run submits the job as a step, or finds the step that was submitted before, and
// waits for it. If ctx ends, the step is cancelled.
func (e *Engine) Run(ctx context.Context, attempt *steps.Attempt) (task.Output, error) {
	job := attempt.Job
	inputs, err := e.inputsOf(job)
	if err != nil {
		return task.Output{}, err
	}
	record, _, err := load[submitted](ctx, e.store, e.submittedPath(job))
	if err != nil {
		return task.Output{}, err
	}
	s, err := e.prepare(job, inputs, record.Number)
	if err != nil {
		return task.Output{}, task.FailureOf(err, task.Fatal)
	}
	current := record.Digest == s.digest()
	if current {
		// A step that has succeeded counts, whatever became of its cluster or coordinator.
		if output, err := e.collectSuccess(ctx, attempt, s); !isUnfinished(err) {
			return output, err
		}
	}
	if err := e.room.Acquire(ctx, 1); err != nil {
		return task.Output{}, err
	}
	defer e.room.Release(1)
	poller, err := e.attach(ctx)
	if err != nil {
		return task.Output{}, err
	}
	resumed := current && !record.Settled && record.Cluster == poller.cluster
	if !resumed {
		if s, err = e.prepare(job, inputs, record.Number+1); err != nil {
			return task.Output{}, err
		}
		record = submitted{Number: record.Number + 1, Digest: s.digest(), Cluster: poller.cluster}
	}
	if record.Step == "" {
		if record.Step, err = e.submit(ctx, s, record, resumed); err != nil {
			return task.Output{}, err
		}
	}
	return e.finish(ctx, attempt, s, record, poller)
}

func isUnfinished(err error) bool {
	_, failed := errors.AsType[*task.Failure](err)
	return failed || errors.Is(err, fs.ErrNotExist)
}

func (e *Engine) submit(ctx context.Context, s *submission, record submitted, doubt bool) (string, error) {
	if !doubt {
		if err := e.storeFiles(ctx, s.files, s.copies); err != nil {
			return "", err
		}
		if err := save(ctx, e.store, e.submittedPath(s.job), record); err != nil {
			return "", err
		}
	}
	adding := creation{
		caller: e.adds,
		create: func(ctx context.Context) (string, error) { return e.api.AddStep(ctx, s.request(record.Cluster)) },
		find:   func(ctx context.Context) (string, error) { return e.findStep(ctx, record.Cluster, s.name()) },
	}
	id, err := adding.run(ctx, doubt)
	// On a joined cluster, other people's steps can use up the room.
	for errors.Is(err, ErrFull) && infra.Sleep(ctx, cancelPaces*e.pace) == nil {
		id, err = adding.run(ctx, false)
	}
	if err == nil || ctx.Err() != nil {
		return id, err
	}
	if cluster, describeErr := e.describe(ctx, record.Cluster); describeErr == nil && cluster.ended() {
		return "", e.clusterFailure(ctx, cluster)
	}
	return "", fmt.Errorf("add a step to EMR cluster %s: %w", record.Cluster, err)
}

func (e *Engine) findStep(ctx context.Context, cluster, name string) (id string, err error) {
	err = e.eachStep(ctx, StepQuery{Cluster: cluster}, func(step Status) bool {
		if step.Name == name {
			id = step.ID
		}
		return id == ""
	})
	return id, err
}

// finish waits for a submitted step and reads what it left.
func (e *Engine) finish(ctx context.Context, attempt *steps.Attempt, s *submission, record submitted, poller *poller) (task.Output, error) {
	// Without this the step is still found, by its name, so a failed write must not strand it.
	_ = save(ctx, e.store, e.submittedPath(s.job), record)
	end := poller.await(ctx, record.Step, func(text string) {
		if attempt.Status != nil {
			attempt.Status(text)
		}
	})
	if end.err != nil && ctx.Err() == nil {
		return task.Output{}, end.err // The step may still be running.
	}
	record.Settled = true
	if err := save(context.WithoutCancel(ctx), e.store, e.submittedPath(s.job), record); err != nil || end.err != nil {
		return task.Output{}, errors.Join(end.err, err)
	}
	output, err := e.collect(ctx, attempt, s)
	if isUnfinished(err) && !end.cluster.ended() {
		// The poll read the cluster before the step, and its end may be what ended the step.
		if latest, err := e.describe(ctx, record.Cluster); err == nil {
			end.cluster = latest
		}
	}
	switch {
	case !isUnfinished(err):
		return output, err
	case end.cluster.ended() && (end.step.State != "FAILED" || errors.Is(err, fs.ErrNotExist)):
		return task.Output{}, e.clusterFailure(ctx, end.cluster)
	case end.step.State == "CANCELLED":
		return task.Output{}, &task.Failure{Class: task.Fatal, Message: fmt.Sprintf("EMR step %s was cancelled from outside jobflow", record.Step)}
	case errors.Is(err, fs.ErrNotExist):
		return task.Output{}, &task.Failure{
			Class:   task.Transient,
			Message: fmt.Sprintf("EMR step %s on %s left no report, and is %s", record.Step, record.Cluster, end.step),
			Hint:    fmt.Sprintf("the cluster's instance role must read and write %s; EMR's own log of the step follows within five minutes", e.config.Root),
		}
	}
	return task.Output{}, err
}
