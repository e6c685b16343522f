// Package steps declares what a kind of step must provide. A coordinator plans a
// job with it, and workers run the job's tasks with it.
package steps

import (
	"context"
	"io"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

// Kind plans and runs one kind of step. It is safe for concurrent use.
type Kind interface {
	// Plan cuts a job into tasks for about that many slots. It writes nothing.
	// The bytes of the job's output never depend on slots.
	Plan(ctx context.Context, job *Job, inputs []task.File, slots int) (Plan, error)
	// Restore reads what a plan's Encode wrote.
	Restore(job *Job, encoded []byte) (Plan, error)
	// Run runs one attempt. It returns only when the attempt's processes have
	// ended. An error that is no *task.Failure counts as transient.
	Run(ctx context.Context, attempt *Attempt) (task.Output, error)
}

// Kinds holds the kinds that a process can run. Cluster is nil off EMR.
type Kinds struct{ MapReduce, Command, Cluster Kind }

// For returns the kind of a job.
func (k Kinds) For(job *Job) Kind {
	switch {
	case job.OnCluster:
		return k.Cluster
	case job.Step.MapReduce != nil:
		return k.MapReduce
	}
	return k.Command
}

// Plan is a job cut into tasks. Its methods do no I/O.
type Plan interface {
	Outline() Outline
	// Work says what a task reads, given the outputs of all earlier stages by stage and index.
	Work(ref task.Ref, earlier [][]*task.Output) task.Work
	// Encode returns the plan in its stored form, or nil if the job alone implies it.
	Encode() ([]byte, error)
}

// Reuser is a fresh Plan that may take work from the cache.
type Reuser interface {
	// Reuse returns the entries that the plan found, and for each input whether they spare reading it.
	Reuse() (entries []string, unread []bool)
}

// Splitter is a Plan that is tied to the versions of its input files.
type Splitter interface {
	Files() []task.File
}

// Outline is what the coordinator, and people, need to know of a plan.
type Outline struct {
	// Stages run in order. A stage may have no tasks.
	Stages []task.Stage `json:"stages"`
	// Attempts is the most that one task may fail.
	Attempts int `json:"attempts"`
	// Speculate allows a second attempt beside a slow one.
	Speculate bool `json:"speculate,omitempty"`
	// Counters are added to those of the tasks.
	Counters flow.Counters `json:"counters,omitempty"`
	Splits   int           `json:"splits,omitempty"`
	// Reused counts the splits whose map output comes from the cache.
	Reused int   `json:"reused,omitempty"`
	Bytes  int64 `json:"bytes,omitempty"`
	// Notes point out what will make the job slow.
	Notes []string `json:"notes,omitempty"`
}

// Attempt is one execution of a task, with what its worker has set up for it.
type Attempt struct {
	Job  *Job
	ID   task.Attempt
	Work task.Work
	// Token differs between executions, even of one attempt delivered twice. Every
	// object that the attempt writes has it in its name.
	Token string
	// Dir is the working folder of the attempt's programs.
	Dir string
	// Temp names a folder for the attempt alone, which the worker removes. Whoever
	// first needs it creates it.
	Temp string
	// Env is the whole environment: the worker's, then the job's.
	Env []string
	// Memory is the budget in bytes for all of the attempt's buffers.
	Memory int64
	// Inlined counts the bytes of output that travel in the attempt's result. Package
	// commit keeps it, with atomic operations.
	Inlined int64
	// Stdout takes a command step's standard output, and Stderr all programs'
	// standard error. Both are safe for concurrent use, bounded, and mask secrets.
	Stdout, Stderr io.Writer
	// Progress notes the fraction of the input read; Status notes a status line. Both are cheap.
	Progress func(done float64)
	Status   func(text string)
	// Settling, if set, is told that the attempt now only waits for the store, and needs no slot.
	Settling func()
}

// OutputDir is a command's $JOBFLOW_OUTPUT. It lies beside Temp, which most commands
// then never need: making and removing a folder is a tenth of a short command's time.
func (a *Attempt) OutputDir() string { return a.Temp + ".output" }

// ValuesFile is a command's $JOBFLOW_VALUES.
func (a *Attempt) ValuesFile() string { return a.Temp + ".values" }
