// Package executor runs one attempt on this host: it applies the bootstrap, lays
// out the staged files, keeps the log and calls the step's kind. Workers, the
// local engine and replay all run tasks through it.
package executor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/jobflow/jobflow/bootstrap"
	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/flow/tasklog"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

const (
	// The slots of a process share one memory budget, within these bounds for each.
	sharedMemory  = 512 << 20
	minSlotMemory = 32 << 20
	maxSlotMemory = 256 << 20

	workSuffix = ".work"
)

// Executor runs attempts. It is safe for concurrent use.
type Executor struct {
	// Name is the worker's, in results.
	Name  string
	Store infra.Store
	Kinds steps.Kinds
	Cache *staging.Cache
	Node  *bootstrap.Node
	Space *Space
	Slots int
	// Stdout and Stderr, if set, are also given what command steps print.
	Stdout, Stderr io.Writer
}

// Run runs an attempt to its end. One that ctx stops is handed back. The log of one that
// succeeded may still be on its way to a remote root, for which live can wait without a slot.
func (e *Executor) Run(ctx context.Context, job *steps.Job, work task.Work, live *Live) task.Result {
	id := live.Progress().Attempt
	result := task.Result{Attempt: id, Worker: e.Name, Started: time.Now()}
	mask, err := secretsOf(job, e.Name)
	if err == nil {
		// The log of an attempt that was stopped is still worth having.
		log := tasklog.New(context.WithoutCancel(ctx), e.Store, infra.Join(layout.Root(job.Root).Logs(job.Run), id.ID()), mask)
		attempt := e.NewAttempt(job, id, work)
		attempt.Progress = func(done float64) { live.update(func(p *task.Progress) { p.Done = done }) }
		attempt.Status = func(text string) { live.update(func(p *task.Progress) { p.Status = mask.Apply(text) }) }
		attempt.Settling = live.Settling
		if job.Step.MapReduce == nil {
			attempt.Stdout, attempt.Stderr = log.Stream(e.Stdout), log.Stream(e.Stderr)
		} else {
			attempt.Stderr = log.Stream(nil)
			attempt.Stdout = attempt.Stderr
		}
		var output task.Output
		if output, err = e.execute(ctx, attempt); err == nil {
			result.Output, err = &output, checkValues(output.Values, mask)
		}
		live.closeLog(log, err == nil && infra.IsRemote(job.Root))
		Clear(attempt)
	}
	if err != nil {
		result.Output, result.Failure = nil, failureOf(ctx, err, mask)
	}
	result.Took = time.Since(result.Started)
	return result
}

// NewAttempt returns an attempt with its folders and environment, for Rehearse. It
// prints nowhere, and the caller clears it.
func (e *Executor) NewAttempt(job *steps.Job, id task.Attempt, work task.Work) *steps.Attempt {
	token := layout.Token()
	attempt := &steps.Attempt{
		Job: job, ID: id, Work: work, Token: token, Dir: job.Dir, Temp: e.Space.folder(token),
		Memory: min(max(sharedMemory/int64(max(e.Slots, 1)), minSlotMemory), maxSlotMemory),
		Stdout: io.Discard, Stderr: io.Discard, Progress: func(float64) {}, Status: func(string) {},
	}
	attempt.Env = append(os.Environ(), "JOBFLOW_ROOT="+job.Root, "JOBFLOW_ATTEMPT_ID="+id.ID())
	if !job.InPlace {
		attempt.Dir = workFolder(attempt)
	}
	attempt.Env = append(attempt.Env, "PWD="+attempt.Dir)
	if len(job.Artifacts) > 0 {
		attempt.Env = append(attempt.Env, "JOBFLOW_FILES="+workFolder(attempt))
	}
	for _, name := range slices.Sorted(maps.Keys(job.Step.Env)) {
		attempt.Env = append(attempt.Env, name+"="+job.Step.Env[name])
	}
	inFolder := func(artifact steps.Artifact) string { return filepath.Join(workFolder(attempt), artifact.Name) }
	if classPath := steps.ClassPath(job.Artifacts, inFolder, cmp.Or(job.Step.Env["CLASSPATH"], os.Getenv("CLASSPATH"), ".")); classPath != "" {
		attempt.Env = append(attempt.Env, "CLASSPATH="+classPath)
	}
	return attempt
}

// workFolder holds an attempt's staged files. It lies beside Temp, which most attempts then never make.
func workFolder(attempt *steps.Attempt) string { return attempt.Temp + workSuffix }

// Clear removes an attempt's files from this host.
func Clear(attempt *steps.Attempt) {
	for _, path := range []string{workFolder(attempt), attempt.Temp, attempt.OutputDir(), attempt.ValuesFile()} {
		RemoveFolder(path)
	}
}

// execute sets this host up for an attempt and runs it.
func (e *Executor) execute(ctx context.Context, attempt *steps.Attempt) (task.Output, error) {
	job := attempt.Job
	if job.OnCluster {
		return e.Kinds.Cluster.Run(ctx, attempt)
	}
	if len(job.Bootstrap.Actions) > 0 {
		if err := e.Node.Apply(ctx, job.Bootstrap, os.Environ(), attempt.Stderr); err != nil {
			return task.Output{}, err
		}
	}
	if files := workFolder(attempt); !job.InPlace || len(job.Artifacts) > 0 {
		if err := os.MkdirAll(files, 0o700); err != nil {
			return task.Output{}, err
		}
		release, err := e.Cache.Link(ctx, job.Artifacts, files)
		if err != nil {
			return task.Output{}, err
		}
		defer release()
	}
	return e.Kinds.For(job).Run(ctx, attempt)
}

// secretsOf returns the mask for a job's secrets, or declines the job if one is not set here.
func secretsOf(job *steps.Job, worker string) (*tasklog.Mask, error) {
	var values []string
	for _, name := range job.Secrets {
		value, set := os.LookupEnv(name)
		if !set {
			return tasklog.NewMask(nil), &task.Failure{
				Class:   task.Declined,
				Message: fmt.Sprintf("the secret %s is not set on %s", name, worker),
				Hint:    fmt.Sprintf("export %s where the task runs: secrets are never stored or sent", name),
			}
		}
		values = append(values, value)
	}
	for _, name := range job.Masked {
		values = append(values, os.Getenv(name))
	}
	return tasklog.NewMask(values), nil
}

func checkValues(values map[string]string, mask *tasklog.Mask) error {
	for key, value := range values {
		if line := key + "=" + value; mask.Apply(line) != line {
			return &task.Failure{
				Class:   task.Fatal,
				Message: fmt.Sprintf("the value %s holds a secret, and values are stored", key),
				Hint:    "later steps can read the secret from their own environment",
			}
		}
	}
	return nil
}

func failureOf(ctx context.Context, err error, mask *tasklog.Mask) *task.Failure {
	if ctx.Err() != nil {
		return &task.Failure{Class: task.HandedBack, Message: "stopped before it had finished"}
	}
	failure := task.FailureOf(err, task.Transient)
	failure.Message, failure.Hint, failure.Stderr = mask.Apply(failure.Message), mask.Apply(failure.Hint), mask.Apply(failure.Stderr)
	return failure
}
