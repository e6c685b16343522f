package history

import (
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

// Job is the picture of a step's job.
type Job struct {
	Planned
	// Done counts the finished tasks of each stage.
	Done     []int      `json:"done"`
	Attempts []*Attempt `json:"-"`
	// Outputs holds the winners by stage and index, until the step has succeeded.
	Outputs [][]*task.Output `json:"-"`

	// Redone says that finished tasks have had to run again.
	Redone bool `json:"-"`

	running map[task.Attempt]*Attempt
}

// Attempt is the picture of one attempt.
type Attempt struct {
	ID      task.Attempt  `json:"id"`
	State   flow.State    `json:"state"`
	Worker  string        `json:"worker"`
	Started time.Time     `json:"started"`
	Took    time.Duration `json:"took"`
	// Read is the number of input bytes that a winner read.
	Read    int64         `json:"read,omitempty"`
	Failure *task.Failure `json:"failure,omitempty"`
}

func newJob(planned Planned) *Job {
	job := &Job{Planned: planned, Done: make([]int, len(planned.Outline.Stages))}
	for _, stage := range planned.Outline.Stages {
		job.Outputs = append(job.Outputs, make([]*task.Output, stage.Tasks))
	}
	return job
}

// Progress returns how many of the job's tasks have finished, and how many it has.
func (j *Job) Progress() (done, total int) {
	for i, stage := range j.Outline.Stages {
		done, total = done+j.Done[i], total+stage.Tasks
	}
	return done, total
}

// Stage returns the position of the first unfinished stage, or the number of stages.
func (j *Job) Stage() int {
	for i, stage := range j.Outline.Stages {
		if j.Done[i] < stage.Tasks {
			return i
		}
	}
	return len(j.Done)
}

// note records an attempt's start, or its end if the result has one.
func (j *Job) note(result task.Result) {
	attempt := j.running[result.Attempt]
	if attempt == nil {
		attempt = &Attempt{ID: result.Attempt}
		j.Attempts = append(j.Attempts, attempt)
	}
	delete(j.running, result.Attempt)
	attempt.Worker, attempt.Started, attempt.Took, attempt.Failure = result.Worker, result.Started, result.Took, result.Failure
	switch {
	case result.Output != nil:
		attempt.State, attempt.Read = flow.Succeeded, result.Output.Read
		j.Outputs[result.Attempt.Stage][result.Attempt.Index] = result.Output
		j.Done[result.Attempt.Stage]++
	case result.Failure != nil && result.Failure.Class == task.HandedBack:
		attempt.State = flow.Cancelled
	case result.Failure != nil:
		attempt.State = flow.Failed
	default:
		attempt.State = flow.Running
		if j.running == nil {
			j.running = map[task.Attempt]*Attempt{}
		}
		j.running[result.Attempt] = attempt
	}
}

func (j *Job) drop(refs []task.Ref) {
	j.Redone = true
	for _, ref := range refs {
		j.Outputs[ref.Stage][ref.Index] = nil
		j.Done[ref.Stage]--
	}
}

// endAttempts marks the attempts that were never heard to end.
func (j *Job) endAttempts(at time.Time) {
	for _, attempt := range j.running {
		attempt.State, attempt.Took = flow.Cancelled, max(at.Sub(attempt.Started), 0)
	}
	j.running = nil
}
