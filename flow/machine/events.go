package machine

import (
	"encoding/json"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/scheduler"
	"github.com/jobflow/jobflow/flow/task"
)

// Event is something that has happened to a run.
type Event interface{ apply(*Machine) }

// Tick lets timeouts, back-off and leases run out. It is due every TickInterval.
type Tick struct{}

// TickInterval is how often a Tick is due.
const TickInterval = 50 * time.Millisecond

// Cancel stops the run.
type Cancel struct{ Reason string }

// Add asks for more steps.
type Add struct{ history.Addition }

// Prepared answers a Preparation, once the records that came with it are stored.
type Prepared struct {
	Path string
	// Skip means that the output is there already and the step need not run.
	Skip    bool
	Job     history.Planned
	Failure *task.Failure
}

// Checked answers a Check.
type Checked struct {
	Path    string
	Skip    bool
	Failure *task.Failure
}

// Listed answers a Listing.
type Listed struct {
	Path    string
	Items   []string
	Failure *task.Failure
}

// Reported carries a worker's report, which may be late or a repeat.
type Reported struct{ task.Report }

// Settling says that an attempt on this machine only waits for its output to be stored.
type Settling struct{ Attempt task.Attempt }

// Intended asks for a commit's roll-forward record to be stored.
type Intended struct {
	Path   string
	Intent json.RawMessage
}

// Committed answers a Commit.
type Committed struct {
	Path string
	// Missing names parts that are gone; the output has not been touched.
	Missing []string
	Failure *task.Failure
}

// Surveyed says what each fleet offers this run now.
type Surveyed map[string]scheduler.Offer

// Effects is what a coordinator must do. Commit and Free wait until Records, and
// all before them, are stored; the rest may start at once.
type Effects struct {
	Records []history.Record
	Prepare []Preparation
	Check   []Check
	List    []Listing
	Send    []Dispatch
	Stop    []task.Attempt
	Commit  []Commit
	// Free holds scratch outputs that nothing will read again.
	Free []string
}

// Preparation asks for a step's job to be checked, staged and planned.
type Preparation struct {
	Path string
	// Step is resolved, with all that it inherits. Its Output is a location, or empty for scratch.
	Step flow.Step
	// Around holds the outputs of the groups and loops that the step is in.
	Around []string
	Lane   string
	// Among is the path of the step that this is an item of, if its items have no order.
	Among string
	// InPlace marks a command that runs in the flow's folder.
	InPlace bool
	// Job is the id of an earlier job of this step, to be kept if it still can be.
	Job string
	// Crate is where that job is stored, if it is in one.
	Crate string
	// Committing says that the output may already be that job's.
	Committing bool
	// Wary asks for a job that does not depend on cache entries staying.
	Wary bool
}

// Check asks whether the output of a group or loop is free.
type Check struct {
	Path, Output string
	IfExists     flow.IfExists
}

// Listing asks for the items of a glob or a file of lines.
type Listing struct {
	Path string
	Each flow.Each
}

// Dispatch sends an attempt to a lane.
type Dispatch struct {
	Path    string
	Attempt task.Attempt
	Lane    string
	// Lead is the first attempt of those that share a message, a claim and a slot with
	// this one: usually itself. Their dispatches are adjacent.
	Lead task.Attempt
	// Earlier holds the winners by stage and index. It changes with the next event.
	Earlier [][]*task.Output
}

// Commit makes an output appear, from Parts or else as a copy of the folder From.
type Commit struct {
	Path, Output string
	IfExists     flow.IfExists
	Scratch      bool
	// Job is empty for a copy.
	Job    string
	Parts  []task.Part
	From   string
	Intent json.RawMessage
}
