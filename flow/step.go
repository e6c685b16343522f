package flow

import (
	"slices"
	"strings"
	"time"
)

// Step is one node of a flow. Exactly one of Run, MapReduce, Steps, Jar and Spark is its body.
type Step struct {
	Name string `json:"name"`

	Run       Command    `json:"run,omitzero"`
	MapReduce *MapReduce `json:"mapreduce,omitempty"`
	Steps     []Step     `json:"steps,omitempty"`
	Jar       *Jar       `json:"jar,omitempty"`
	Spark     *Spark     `json:"spark,omitempty"`

	Input   []Input  `json:"input,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// RequireSuccess wants a _SUCCESS file in each input folder.
	RequireSuccess bool `json:"require_success,omitempty"`
	// Wait is how long to wait for late inputs.
	Wait     time.Duration `json:"wait,omitempty"`
	Output   string        `json:"output,omitempty"`
	IfExists IfExists      `json:"if_exists,omitempty"`
	Resources

	// Needs names sibling steps. Nil follows the step before; empty starts at once.
	Needs    []string  `json:"needs,omitzero"`
	If       string    `json:"if,omitempty"`
	Loop     *Loop     `json:"loop,omitempty"`
	Each     *Each     `json:"each,omitempty"`
	Schedule *Schedule `json:"schedule,omitempty"`
	// Concurrency caps the items of Each that run at once; 0 leaves it to the slots.
	Concurrency int `json:"concurrency,omitempty"`

	// OKExit lists the exit codes that count as success; empty means 0.
	OKExit []int `json:"ok_exit,omitempty"`
	// Attempts is per task; 0 means 4 for map-reduce and 1 for the rest.
	Attempts  int           `json:"attempts,omitempty"`
	Timeout   time.Duration `json:"timeout,omitempty"`
	OnFailure OnFailure     `json:"on_failure,omitempty"`
	Pool      string        `json:"pool,omitempty"`
	Fleet     string        `json:"fleet,omitempty"`
}

// Command is a shell line, or a program and its arguments.
type Command struct {
	// Shell is run by bash -eo pipefail.
	Shell string `json:"shell,omitempty"`
	// Args is run with no shell.
	Args []string `json:"args,omitempty"`
}

// IsZero reports whether no command is given.
func (c Command) IsZero() bool { return c.Shell == "" && len(c.Args) == 0 }

// Mentions reports whether the command's text names a variable.
func (c Command) Mentions(variable string) bool {
	return strings.Contains(c.Shell, variable) || slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, variable) })
}

// Input is a file, folder or glob.
type Input struct {
	Path string `json:"path"`
	// Mapper replaces the step's mapper for this input.
	Mapper Command `json:"mapper,omitzero"`
}

// AutoReducers as MapReduce.Reducers picks the number from the size of the input.
const AutoReducers = -1

// PartitionByRange as MapReduce.PartitionBy gives parts that are in order as a whole.
const PartitionByRange = "range"

// MapReduce is the body of a streaming job.
type MapReduce struct {
	// Mapper left empty passes records through.
	Mapper   Command `json:"mapper,omitzero"`
	Combiner Command `json:"combiner,omitzero"`
	// Reducer is built in when its Shell is identity, sum, count or aggregate.
	Reducer Command `json:"reducer,omitzero"`
	// Reducers left nil is 1 with a reducer, else 0.
	Reducers  *int  `json:"reducers,omitempty"`
	Split     Split `json:"split,omitzero"`
	KeyFields int   `json:"key_fields,omitempty"`
	// SortBy and PartitionBy hold -k options.
	SortBy      string `json:"sort_by,omitempty"`
	PartitionBy string `json:"partition_by,omitempty"`
	// Compress is gzip, bzip2, deflate or zstd.
	Compress string `json:"compress,omitempty"`
	Cache    bool   `json:"cache,omitempty"`
}

// Split says how input files are cut, in bytes or else in lines. Zero takes the default.
type Split struct {
	Min   int64 `json:"min,omitempty"`
	Max   int64 `json:"max,omitempty"`
	Block int64 `json:"block,omitempty"`
	Lines int   `json:"lines,omitempty"`
}

// Jar is the body of a step that runs a Hadoop jar.
type Jar struct {
	Path  string   `json:"path"`
	Class string   `json:"class,omitempty"`
	Args  []string `json:"args,omitempty"`
}

// Spark is the body of a step that runs a Spark application.
type Spark struct {
	App   string            `json:"app"`
	Class string            `json:"class,omitempty"`
	Args  []string          `json:"args,omitempty"`
	Conf  map[string]string `json:"conf,omitempty"`
}

// Loop repeats a step's body.
type Loop struct {
	Until string `json:"until,omitempty"`
	Max   int    `json:"max"`
	// From is loop.previous in round 1. With it, every round reads the same input.
	From string `json:"from,omitempty"`
}

// Each runs a step's body once per item. One field gives the items.
type Each struct {
	// Items is a list as written; strings in it may hold expressions.
	Items []Value `json:"items,omitzero"`
	// Expr is a bare expression that gives a list.
	Expr string `json:"expr,omitempty"`
	// Range is a count, or a ${{ }} that gives one. The items are 1 to that count.
	Range string `json:"range,omitempty"`
	Glob  string `json:"glob,omitempty"`
	Lines string `json:"lines,omitempty"`
}

// IfExists says what to do when an output is already there.
type IfExists string

// The choices for an occupied output. The zero value is IfExistsFail.
const (
	IfExistsFail      IfExists = "fail"
	IfExistsOverwrite IfExists = "overwrite"
	IfExistsSkip      IfExists = "skip"
)

// OnFailure says what a step's failure does to the rest of the run.
type OnFailure string

// The failure policies. The zero value is OnFailureCancel.
const (
	OnFailureCancel    OnFailure = "cancel"
	OnFailureTerminate OnFailure = "terminate"
	OnFailureContinue  OnFailure = "continue"
)

// Kind names the step's body for people: "command", "map-reduce", "group", "jar" or "spark".
func (s *Step) Kind() string {
	switch {
	case s.Steps != nil:
		return "group"
	case s.MapReduce != nil:
		return "map-reduce"
	case s.Jar != nil:
		return "jar"
	case s.Spark != nil:
		return "spark"
	}
	return "command"
}
