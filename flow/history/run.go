package history

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

// Run is the picture of a run that its records give. It is not safe for concurrent use.
type Run struct {
	ID      string        `json:"id"`
	Name    string        `json:"name"`
	State   flow.State    `json:"state"`
	Error   *task.Failure `json:"error,omitempty"`
	Started time.Time     `json:"started,omitzero"`
	Ended   time.Time     `json:"ended,omitzero"`
	Steps   []*Step       `json:"steps"`

	Submission Submission `json:"-"`
	// Epoch counts the coordinators that the run has had.
	Epoch     int         `json:"-"`
	Additions []*Addition `json:"-"`
	// Wrote holds the outputs that this run has committed, with the path of each one's step.
	Wrote map[string]string `json:"-"`
	// Jobs holds the id of every job that the run has planned, forgotten ones too.
	Jobs []string `json:"-"`

	byPath  map[string]*Step
	answers map[string]*Addition
}

// Step is a step of a run, or one round or item of one.
type Step struct {
	Name string `json:"name"`
	Path string `json:"path"`
	Outcome
	// Iterations counts the rounds or items that have started; it is 1 for any other started step.
	Iterations int `json:"iterations"`
	Start
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// JobID is the id of Job, which only a step with a body of its own has.
	JobID string `json:"job,omitempty"`
	Job   *Job   `json:"-"`
	// Steps holds a group's members, a loop's rounds or the items, as they started.
	Steps []*Step `json:"steps,omitempty"`

	Listed     []string    `json:"-"`
	Committing *Committing `json:"-"`
	// Underway marks work that an earlier coordinator left half done. A failure
	// elsewhere does not keep it from being taken up again.
	Underway bool `json:"-"`
}

// New returns the picture of a run that has no records yet.
func New(id string) *Run {
	return &Run{ID: id, State: flow.Pending, Wrote: map[string]string{}, byPath: map[string]*Step{}, answers: map[string]*Addition{}}
}

// Step returns the step at a path, or nil.
func (r *Run) Step(path string) *Step { return r.byPath[path] }

// All yields every step, round and item, parents first.
func (r *Run) All() iter.Seq[*Step] {
	return func(yield func(*Step) bool) { walk(r.Steps, yield) }
}

func walk(steps []*Step, yield func(*Step) bool) bool {
	for _, step := range steps {
		if !yield(step) || !walk(step.Steps, yield) {
			return false
		}
	}
	return true
}

// Definitions returns the flow's top-level steps, then those added since.
func (r *Run) Definitions() []flow.Step {
	steps := slices.Clone(r.Submission.Flow.Steps)
	for _, addition := range r.Additions {
		if addition.adds() {
			steps = append(steps, addition.Steps...)
		}
	}
	return steps
}

// Addition returns the answer to a request for more steps, or nil.
func (r *Run) Addition(id string) *Addition { return r.answers[id] }

// Apply adds one record to the picture.
func (r *Run) Apply(record Record) {
	switch {
	case record.Submitted != nil:
		r.Submission, r.Name, r.Started = *record.Submitted, record.Submitted.Flow.Name, record.At
		r.arrange()
	case record.Began != nil:
		r.begin(record.Began)
	case record.Added != nil:
		r.add(record.Added)
	case record.Ended != nil:
		r.State, r.Error, r.Ended = record.Ended.State, record.Ended.Error, record.At
	default:
		r.applyToStep(r.ensure(record.Path), record)
	}
}

func (r *Run) add(addition *Addition) {
	r.Additions, r.answers[addition.ID] = append(r.Additions, addition), addition
	if addition.adds() {
		for _, definition := range addition.Steps {
			r.Steps = append(r.Steps, r.ensure(definition.Name))
		}
	}
}

func (r *Run) applyToStep(step *Step, record Record) {
	switch {
	case record.Started != nil:
		step.Outcome, step.Start = Outcome{State: flow.Running, Counters: flow.Counters{}}, *record.Started
		step.Started, step.Ended, step.Iterations = cmp.Or(step.Started, record.At), time.Time{}, 1
		if step.Repeats {
			step.Iterations = len(step.Steps)
		}
	case record.Listed != nil:
		step.Listed = record.Listed
	case record.Planned != nil:
		step.Job, step.Committing = newJob(*record.Planned), nil
		step.JobID, r.Jobs = step.Job.ID, append(r.Jobs, step.Job.ID)
	case record.Running != nil:
		step.Job.note(*record.Running)
	case record.Result != nil:
		step.Job.note(*record.Result)
	case record.Dropped != nil:
		step.Job.drop(record.Dropped)
		step.Committing = nil
	case record.Committing != nil:
		step.Committing = record.Committing
	case record.Finished != nil:
		r.finish(step, *record.Finished, record.At)
	}
}

func (r *Run) finish(step *Step, outcome Outcome, at time.Time) {
	step.Outcome, step.Ended, step.Underway = outcome, at, false
	if step.Counters == nil {
		step.Counters = flow.Counters{}
	}
	if step.Job != nil {
		step.Job.endAttempts(at)
	}
	if outcome.State != flow.Succeeded {
		return
	}
	if step.Committing != nil {
		r.Wrote[step.Committing.Output] = step.Path
	}
	step.Listed, step.Committing = nil, nil
	if step.Job != nil {
		step.Job.Outputs = nil
	}
}

// arrange makes the top-level steps match the definitions, in written order.
func (r *Run) arrange() {
	definitions := r.Definitions()
	steps := make([]*Step, len(definitions))
	for i, definition := range definitions {
		steps[i] = r.ensure(definition.Name)
	}
	r.Steps = steps
}

func (r *Run) ensure(path string) *Step {
	if step := r.byPath[path]; step != nil {
		return step
	}
	parentPath, name := splitPath(path)
	step := &Step{Name: name, Path: path, Outcome: Outcome{State: flow.Pending, Counters: flow.Counters{}}}
	r.byPath[path] = step
	if parentPath != "" {
		parent := r.ensure(parentPath)
		parent.Steps = append(parent.Steps, step)
		if path[len(parentPath)] != '/' {
			parent.Iterations = len(parent.Steps)
		}
	}
	return step
}
