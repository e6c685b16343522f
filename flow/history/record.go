// Package history holds the facts that a run's journal records, and folds them
// into a picture of the run. It does no I/O.
//
// Records state outcomes, not the events that led to them, so a journal does not
// depend on the version of the state machine that wrote it.
package history

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
)

// Record is one fact. Exactly one field after Path is set.
type Record struct {
	At time.Time `json:"at"`
	// Path names the step that the fact is about, if any.
	Path string `json:"path,omitempty"`

	Submitted *Submission `json:"submitted,omitempty"`
	Began     *Began      `json:"began,omitempty"`
	Added     *Addition   `json:"added,omitempty"`
	Ended     *Ending     `json:"ended,omitempty"`

	Started *Start `json:"started,omitempty"`
	// Listed holds the items that a glob or a file of lines gave.
	Listed  []string `json:"listed,omitzero"`
	Planned *Planned `json:"planned,omitempty"`
	// Running is an attempt that a worker has reported before its end.
	Running *task.Result `json:"running,omitempty"`
	// Result is the end of an attempt. One with an Output is the task's winner.
	Result *task.Result `json:"result,omitempty"`
	// Dropped lists finished tasks that must run again.
	Dropped    []task.Ref  `json:"dropped,omitempty"`
	Committing *Committing `json:"committing,omitempty"`
	Finished   *Outcome    `json:"finished,omitempty"`
}

// Informs reports whether the record is only for people to see, so that nothing waits for it.
func (r Record) Informs() bool { return r.Started != nil || r.Running != nil || r.Planned != nil }

// Engine says what runs a run's tasks.
type Engine string

// The engines.
const (
	Local Engine = "local"
	Fleet Engine = "fleet"
	EMR   Engine = "emr"
)

// Submission is all that is needed to run a flow, on any machine that reaches the root.
type Submission struct {
	Flow *flow.Flow `json:"flow"`
	// File is the flow file, if the flow came from one.
	File   string            `json:"file,omitempty"`
	Params map[string]string `json:"params,omitempty"`
	// Time is run.time.
	Time time.Time `json:"time"`
	// Only, if not empty, names the top-level steps that run.
	Only   []string `json:"only,omitempty"`
	User   string   `json:"user"`
	Engine Engine   `json:"engine"`
	Fleet  string   `json:"fleet,omitempty"`
	// Detached says that a worker coordinates the run, and Shipped is all it has of the submitter's files.
	Detached bool      `json:"detached,omitempty"`
	Shipped  *Shipment `json:"shipped,omitempty"`
	// Tick is set if a schedule, or a backfill of one, started the run.
	Tick *Tick `json:"tick,omitempty"`
}

// Tick says which schedules a run serves.
type Tick struct {
	// Due names those whose steps all run, each by its step. The flow's own has an empty name.
	Due      []string `json:"due,omitempty"`
	Backfill bool     `json:"backfill,omitempty"`
}

// Selects reports whether the run was asked for a top-level step.
func (s *Submission) Selects(name string) bool {
	return len(s.Only) == 0 || slices.Contains(s.Only, name)
}

// InPlace reports whether a step, with the fleet that it inherits, runs in the flow's folder.
func (s *Submission) InPlace(step *flow.Step) bool {
	return !step.Run.IsZero() && step.Fleet == "" && !s.Detached
}

// Shipment holds a detached run's local files, as they were at submission.
type Shipment struct {
	// Inputs holds the uploaded files that each local input matched.
	Inputs map[string][]task.File `json:"inputs,omitempty"`
	// Items holds what each local glob or file of lines gave.
	Items map[string][]string `json:"items,omitempty"`
	// Artifacts holds the staged form of each local entry of files, archives and libjars.
	Artifacts map[string][]steps.Artifact `json:"artifacts,omitempty"`
}

// Began marks a coordinator taking charge.
type Began struct {
	Epoch int    `json:"epoch"`
	Host  string `json:"host"`
	// Retry runs failed steps again. Without it their failures stand.
	Retry bool `json:"retry,omitempty"`
	// Flow and Params replace the submission's.
	Flow   *flow.Flow        `json:"flow,omitempty"`
	Params map[string]string `json:"params,omitempty"`
	// Forget names the steps, by definition, whose results no longer count.
	Forget []string `json:"forget,omitempty"`
}

// Addition is a request to add steps to a live run.
type Addition struct {
	ID    string      `json:"id"`
	Steps []flow.Step `json:"steps"`
	// Driver and Attempt name the step and attempt that asked, if one did.
	Driver  string `json:"driver,omitempty"`
	Attempt string `json:"attempt,omitempty"`
	// Wait says that the attempt gives up its slot until the steps have ended.
	Wait bool `json:"wait,omitempty"`
	// Repeat marks steps that an earlier attempt of the driver had added already.
	Repeat bool `json:"repeat,omitempty"`
	// Refused says why the steps were not added.
	Refused string `json:"refused,omitempty"`
}

func (a *Addition) adds() bool { return a.Refused == "" && !a.Repeat }

// Ending is the end of a run, until it is resumed.
type Ending struct {
	State flow.State    `json:"state"`
	Error *task.Failure `json:"error,omitempty"`
}

// Start is the start of a step, round or item.
type Start struct {
	// Handler marks a step whose `if` calls failed() or always().
	Handler bool `json:"handler,omitempty"`
	// Repeats marks a step that has rounds or items.
	Repeats bool `json:"repeats,omitempty"`
	// Item is the item as text, cut short; Items is how many a step with `each` has.
	Item  string `json:"item,omitempty"`
	Items int    `json:"items,omitempty"`
}

// Planned is a step's job, ready to run.
type Planned struct {
	ID      string        `json:"id"`
	Outline steps.Outline `json:"outline"`
	Output  string        `json:"output,omitempty"`
	Pool    string        `json:"pool,omitempty"`
	// Crate names the object that the job shares with others, if it is not stored by itself.
	Crate string `json:"crate,omitempty"`
	// Staged lists the user's files that the job took, so that a change to one can be seen.
	Staged []Staged `json:"staged,omitempty"`
}

// Staged is a file as a job took it.
type Staged struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	SHA256 string `json:"sha256"`
}

// Committing precedes any change to an output.
type Committing struct {
	Output string `json:"output"`
	// Intent is what the commit needs to roll forward.
	Intent json.RawMessage `json:"intent,omitempty"`
}

// Outcome is how a step, round or item ended.
type Outcome struct {
	State flow.State `json:"state"`
	// Output is a folder, or a list of them after `each`.
	Output   flow.Value            `json:"output,omitzero"`
	Values   map[string]flow.Value `json:"values,omitempty"`
	Counters flow.Counters         `json:"counters,omitzero"`
	Error    *task.Failure         `json:"error,omitempty"`
	// Reason says why the step was skipped or cancelled.
	Reason string `json:"reason,omitempty"`
	// Withheld marks an output that was not made, so that its readers are skipped.
	Withheld bool `json:"withheld,omitempty"`
	// Starved marks a step that was skipped, whole or in part, for want of a failed step's results.
	Starved bool `json:"starved,omitempty"`
	// Tolerated marks a step that failed only through on_failure: continue steps inside it.
	Tolerated bool `json:"tolerated,omitempty"`
}
