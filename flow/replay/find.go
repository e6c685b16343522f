package replay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow/crate"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// ErrUnknownTask reports an id that names none of a run's tasks.
var ErrUnknownTask = errors.New("no such task")

// subject is a task as its run had it.
type subject struct {
	job  *steps.Job
	id   task.Attempt
	work task.Work
}

// trail is what a journal says of one task's job. It outlasts the job's success, and a resume that set it aside.
type trail struct {
	wanted  string
	found   bool
	id      task.Attempt
	path    string
	crate   string
	outputs [][]*task.Output
}

func (t *trail) note(record history.Record) {
	if job := record.Planned; job != nil {
		if id, ok := attemptOf(t.wanted, job); ok {
			t.found, t.id, t.path, t.crate, t.outputs = true, id, record.Path, job.Crate, nil
			for _, stage := range job.Outline.Stages {
				t.outputs = append(t.outputs, make([]*task.Output, stage.Tasks))
			}
		}
	} else if result := record.Result; result != nil && t.found && result.Attempt.Job == t.id.Job {
		if result.Output != nil {
			t.outputs[result.Attempt.Stage][result.Attempt.Index] = result.Output
		}
		if result.Attempt.TaskID() == t.wanted {
			t.id = result.Attempt
		}
	}
}

// attemptOf returns the attempt of a job that an id names; for a task's id, its first.
func attemptOf(id string, job *history.Planned) (task.Attempt, bool) {
	fields := strings.Split(id+"_0", "_")
	if len(fields) < 6 {
		return task.Attempt{}, false
	}
	// What is no number fails the comparison below.
	index, _ := strconv.Atoi(fields[4])
	number, _ := strconv.Atoi(fields[5])
	for position, stage := range job.Outline.Stages {
		attempt := task.Attempt{Job: job.ID, Ref: task.Ref{Stage: position, Index: index}, Kind: task.KindOf(stage, position), Number: number}
		if index >= 0 && index < stage.Tasks && (id == attempt.TaskID() || id == attempt.ID()) {
			return attempt, true
		}
	}
	return task.Attempt{}, false
}

func find(ctx context.Context, store infra.Store, kinds steps.Kinds, root layout.Root, runID, id string) (subject, error) {
	run, t := history.New(runID), &trail{wanted: id}
	if err := journal.Open(store, root, runID).CatchUp(ctx, run, t.note); err != nil {
		return subject{}, err
	} else if !t.found {
		return subject{}, ErrUnknownTask
	}
	job, _, err := crate.LoadJob(ctx, store, root, run.Submission.User, t.crate, t.id.Job)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return subject{}, fmt.Errorf("the job of step %s is not stored: a command that runs beside the coordinator is kept only if it fails", t.path)
	case err != nil:
		return subject{}, err
	case job.OnCluster:
		return subject{}, fmt.Errorf("step %s ran on EMR, where Hadoop made its tasks: run the flow without --engine emr to get tasks that can be replayed", t.path)
	case t.id.Stage > 0 && slices.Contains(t.outputs[t.id.Stage-1], nil):
		return subject{}, fmt.Errorf("%s has no input: the tasks before it in step %s did not all finish", t.id.TaskID(), t.path)
	}
	plan, err := steps.LoadPlan(ctx, store, kinds.For(job), job)
	if err != nil {
		return subject{}, err
	}
	return subject{job: job, id: t.id, work: plan.Work(t.id.Ref, t.outputs)}, nil
}
