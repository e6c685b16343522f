package history

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jobflow/jobflow/flow/task"
)

// maxTasks is more tasks than any plan has in one stage.
const maxTasks = 1 << 24

// Check reports whether a record that was read back can follow those applied so far.
func (r *Run) Check(record Record) error {
	switch {
	case record.Submitted != nil && record.Submitted.Flow == nil:
		return errors.New("the submission has no flow")
	case record.Submitted != nil:
		return nil
	case r.Submission.Flow == nil:
		return errors.New("the first record is not the submission")
	case record.Planned != nil:
		if slices.ContainsFunc(record.Planned.Outline.Stages, func(s task.Stage) bool { return s.Tasks < 0 || s.Tasks > maxTasks }) {
			return fmt.Errorf("%s has an impossible plan", record.Path)
		}
	}
	refs := slices.Clone(record.Dropped)
	for _, result := range []*task.Result{record.Running, record.Result} {
		if result != nil {
			refs = append(refs, result.Attempt.Ref)
		}
	}
	if refs == nil {
		return nil
	}
	step := r.Step(record.Path)
	if step == nil || step.Job == nil || slices.ContainsFunc(refs, func(ref task.Ref) bool { return !step.Job.Has(ref) }) {
		return fmt.Errorf("a record names a task that %s does not have", record.Path)
	}
	return nil
}

// Has reports whether a job that has not succeeded yet has such a task.
func (j *Job) Has(ref task.Ref) bool {
	return ref.Stage >= 0 && ref.Stage < len(j.Outputs) && ref.Index >= 0 && ref.Index < len(j.Outputs[ref.Stage])
}
