package steps

import (
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

// Job is one step, round or item with everything resolved. It is stored in the
// staging area, and is the only place from which a worker takes commands.
type Job struct {
	ID   string `json:"id"`
	Run  string `json:"run"`
	User string `json:"user"`
	// Path names the step within its run, such as rank#3/join or sweep[2].
	Path string `json:"path"`
	// Step has its expressions filled in and its inputs as locations. Its Env holds
	// all that the flow, its groups and jobflow add, and its Properties all layers.
	Step    flow.Step `json:"step"`
	Secrets []string  `json:"secrets,omitempty"`
	// Masked names more variables whose values stay out of logs, but which need not be set.
	Masked []string `json:"masked,omitempty"`
	// Dir is the flow's folder on the submitting machine.
	Dir string `json:"dir"`
	// InPlace makes a command run in Dir, not in a fresh folder of staged files.
	InPlace bool `json:"in_place,omitempty"`
	// OnCluster marks a job that runs on EMR, where jobflow only submits and watches it.
	OnCluster bool `json:"on_cluster,omitempty"`
	// Wary marks a job that must succeed even if every cache entry goes while it runs.
	Wary bool `json:"wary,omitempty"`
	// Artifacts are the step's files, archives, libjars and jar or Spark application.
	Artifacts []Artifact `json:"artifacts,omitempty"`
	Bootstrap Bootstrap  `json:"bootstrap,omitzero"`
	// Files are the inputs of a step that is not map-reduce, which has splits instead.
	Files []task.File `json:"files,omitempty"`
	// Root is the run's root, and Scratch a folder in it that is removed when the job has ended.
	Root    string `json:"root"`
	Scratch string `json:"scratch"`
	// Output is the folder that the job's parts are committed to.
	Output string `json:"output"`
}

// Bootstrap is what a host runs before a flow's first task there.
type Bootstrap struct {
	Actions []flow.Action     `json:"actions,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Artifacts are the flow's own files and archives, among which the actions run.
	Artifacts []Artifact `json:"artifacts,omitempty"`
}
