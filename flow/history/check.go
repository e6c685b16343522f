package history

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

// maxTasks is more tasks than any plan has.
const maxTasks = 1 << 24

// Check reports whether a record that was read back can follow those applied so far.
func (r *Run) Check(record Record) error {
	switch first := r.Submission.Flow == nil; {
	case first != (record.Submitted != nil):
		return errors.New("the submission is not the first record, and the first alone")
	case first && record.Submitted.Flow == nil:
		return errors.New("the submission has no flow")
	case first:
		return checkShape(record.Submitted.Flow.Steps)
	case record.Began != nil && record.Began.Flow != nil:
		return checkShape(record.Began.Flow.Steps)
	case record.Began != nil:
		return nil
	case record.Added != nil && record.Added.adds():
		return checkShape(record.Added.Steps)
	case record.Added != nil, record.Ended != nil:
		return nil
	}
	if err := r.Step(record.Path).check(record); err != nil {
		return fmt.Errorf("step %s %w", record.Path, err)
	}
	return nil
}

// checkShape asks only what the state machine relies on, so that a flow that a later
// version would refuse can still be read.
func checkShape(steps []flow.Step) error {
	if len(steps) == 0 {
		return errors.New("a list of steps is empty")
	}
	for _, step := range steps {
		if step.Name == "" || strings.ContainsAny(step.Name, pathMarks) || step.Loop != nil && step.Loop.Max < 1 {
			return fmt.Errorf("the step %.40q is malformed", step.Name)
		}
		if step.Steps != nil {
			if err := checkShape(step.Steps); err != nil {
				return err
			}
		}
	}
	return nil
}

// check takes a nil step for one that has no records yet.
func (s *Step) check(record Record) error {
	switch end := record.Finished; {
	case s != nil && s.State == flow.Succeeded:
		return errors.New("goes on after it has succeeded")
	case end != nil && (!end.State.Ended() || end.State == flow.Failed && end.Error == nil):
		return errors.New("ends with no outcome")
	case record.Planned != nil:
		return checkStages(record.Planned.Outline.Stages)
	case record.Running == nil && record.Result == nil && record.Dropped == nil:
		return nil
	case s == nil || s.Job == nil:
		return errors.New("has tasks but no job")
	}
	return s.Job.check(record)
}

func checkStages(stages []task.Stage) error {
	room := maxTasks
	for _, stage := range stages {
		if room -= stage.Tasks; stage.Tasks < 0 || room < 0 {
			return errors.New("has an impossible plan")
		}
	}
	return nil
}

func (j *Job) check(record Record) error {
	for _, result := range []*task.Result{record.Running, record.Result} {
		if result == nil {
			continue
		}
		if id := result.Attempt; !j.Has(id.Ref) {
			return fmt.Errorf("has no task %d in stage %d", id.Index, id.Stage)
		} else if result.Output != nil && j.Outputs[id.Stage][id.Index] != nil {
			return fmt.Errorf("has two winners of %s", id.TaskID())
		}
	}
	dropped := map[task.Ref]bool{}
	for _, ref := range record.Dropped {
		if !j.Has(ref) || j.Outputs[ref.Stage][ref.Index] == nil || dropped[ref] {
			return errors.New("drops a task that has not finished")
		}
		dropped[ref] = true
	}
	return nil
}

// Has reports whether a job that has not succeeded yet has such a task.
func (j *Job) Has(ref task.Ref) bool {
	return ref.Stage >= 0 && ref.Stage < len(j.Outputs) && ref.Index >= 0 && ref.Index < len(j.Outputs[ref.Stage])
}
