// Package command is the kind of step that is one program: a run, jar or spark body.
package command

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/commit"
	"github.com/jobflow/jobflow/steps/process"
)

// New returns the Kind of run, jar and spark steps.
func New(store infra.Store) steps.Kind { return kind{store, semaphore.NewWeighted(downloadsInAll)} }

type kind struct {
	store     infra.Store
	downloads *semaphore.Weighted
}

// plan is one task, which the job alone implies.
type plan struct{ job *steps.Job }

func (k kind) Plan(_ context.Context, job *steps.Job, _ []task.File, _ int) (steps.Plan, error) {
	return plan{job}, nil
}

func (k kind) Restore(job *steps.Job, _ []byte) (steps.Plan, error) { return plan{job}, nil }

func (p plan) Outline() steps.Outline {
	return steps.Outline{
		Stages:   []task.Stage{{Name: "command", Tasks: 1}},
		Attempts: cmp.Or(p.job.Step.Attempts, 1),
		Bytes:    sizeOf(p.job.Files),
	}
}

func (plan) Work(task.Ref, [][]*task.Output) task.Work { return task.Work{} }

func (plan) Encode() ([]byte, error) { return nil, nil }

func sizeOf(files []task.File) (size int64) {
	for _, file := range files {
		size += file.Size
	}
	return size
}

func (k kind) Run(ctx context.Context, attempt *steps.Attempt) (task.Output, error) {
	outputDir, valuesFile := attempt.OutputDir(), attempt.ValuesFile()
	if err := os.MkdirAll(outputDir, 0o755); err != nil {
		return task.Output{}, err
	}
	spec, err := k.prepare(ctx, attempt)
	if err != nil {
		return task.Output{}, err
	}
	spec.Env = append(spec.Env, "JOBFLOW_OUTPUT="+outputDir, "JOBFLOW_VALUES="+valuesFile)

	var output task.Output
	if output.Counters, err = process.Run(ctx, spec); err != nil {
		return task.Output{}, err
	}
	if output.Values, err = readValues(valuesFile); err != nil {
		return task.Output{}, err
	}
	output.Parts, err = commit.Collect(ctx, k.store, attempt, outputDir)
	return output, err
}

// prepare lays out what the step's program reads, and says how to run it.
func (k kind) prepare(ctx context.Context, attempt *steps.Attempt) (process.Spec, error) {
	job := attempt.Job
	spec := process.Spec{
		Name:    "command",
		Command: job.Step.Run,
		Dir:     attempt.Dir,
		Env:     slices.Clip(attempt.Env),
		FlowDir: job.Dir,
		Stdout:  cmp.Or(attempt.Stdout, io.Discard),
		Log:     attempt.Stderr,
		Status:  attempt.Status,
		OKExit:  job.Step.OKExit,
	}
	if job.Step.Jar != nil || job.Step.Spark != nil {
		if err := k.prepareSubmission(ctx, attempt, &spec); err != nil {
			return spec, err
		}
	}
	if len(job.Step.Input) == 0 && len(job.Files) == 0 {
		return spec, nil
	}
	inputDir := filepath.Join(attempt.Temp, "input")
	spec.Env = append(spec.Env, "JOBFLOW_INPUT="+inputDir)
	return spec, k.showInput(ctx, job.Files, inputDir)
}
