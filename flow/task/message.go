// Package task holds what passes between a coordinator and its workers.
package task

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Ref names one task of a job.
type Ref struct {
	Stage int `json:"stage"`
	Index int `json:"index"`
}

// Stage is a set of tasks that start once the stage before has finished.
type Stage struct {
	// Name is sample, map, merge, reduce or command.
	Name  string `json:"name"`
	Tasks int    `json:"tasks"`
}

// Attempt names one try at a task.
type Attempt struct {
	Job string `json:"job"`
	Ref
	// Kind is the letter for the stage in ids: m, r, c, or s1, g2 and so on.
	Kind   string `json:"kind"`
	Number int    `json:"number"`
}

// KindOf returns the letters by which ids name the stage at a position.
func KindOf(stage Stage, position int) string {
	switch stage.Name {
	case "map", "reduce", "command", "sample":
		return stage.Name[:1]
	}
	return fmt.Sprintf("g%d", position)
}

// TaskID returns the Hadoop-shaped id of the attempt's task.
func (a Attempt) TaskID() string {
	return fmt.Sprintf("task_%s_%s_%06d", strings.TrimPrefix(a.Job, "job_"), a.Kind, a.Index)
}

// ID returns the Hadoop-shaped id of the attempt.
func (a Attempt) ID() string {
	return fmt.Sprintf("attempt%s_%d", strings.TrimPrefix(a.TaskID(), "task"), a.Number)
}

// Errand is an attempt, and where its job is stored.
type Errand struct {
	Attempt Attempt `json:"attempt"`
	// Crate names the object that the job shares with others, if it is not stored by itself.
	Crate string `json:"crate,omitempty"`
}

// Assignment asks a worker for an attempt, or a few short ones. It holds no command: those come from the root.
type Assignment struct {
	Run   string `json:"run"`
	Epoch int    `json:"epoch"`
	User  string `json:"user"`
	Errand
	Work Work `json:"work,omitzero"`
	// Then holds commands to run afterwards on the same slot. They have no Work.
	Then []Errand `json:"then,omitempty"`
	// Claim is the name under which all are claimed, if not the first's id.
	// An attempt has the same one however often it is sent.
	Claim string `json:"claim,omitempty"`
	// Backlog says that so many tasks follow that a worker may fetch its next one early.
	Backlog bool `json:"backlog,omitempty"`
}

// ClaimName returns the name under which a worker claims the assignment.
func (a Assignment) ClaimName() string { return cmp.Or(a.Claim, a.Attempt.ID()) }

// Errands returns all that the assignment asks for, in order.
func (a Assignment) Errands() []Errand { return append([]Errand{a.Errand}, a.Then...) }

// Report tells a coordinator what one worker is doing and has done.
type Report struct {
	Worker string `json:"worker"`
	// Lease is how long the worker may stay silent before Running counts as lost.
	Lease   time.Duration `json:"lease"`
	Running []Progress    `json:"running,omitempty"`
	Results []Result      `json:"results,omitempty"`
	// Claimed lists attempts that this worker was sent, but another had claimed.
	Claimed []Attempt `json:"claimed,omitempty"`
	// Inbox, from no worker, says that a request waits in the run's inbox.
	Inbox bool `json:"inbox,omitempty"`
}

// Handover asks a fleet to coordinate a run. It stays queued until the run has ended.
type Handover struct {
	Run string `json:"run"`
}

// Progress describes a running attempt.
type Progress struct {
	Attempt Attempt `json:"attempt"`
	// Done is the fraction of the input read, from 0 to 1.
	Done float64 `json:"done,omitempty"`
	// Status is the program's last status line.
	Status string `json:"status,omitempty"`
}

// Result is the end of an attempt: an Output or a Failure.
type Result struct {
	Attempt Attempt       `json:"attempt"`
	Worker  string        `json:"worker,omitempty"`
	Started time.Time     `json:"started,omitzero"`
	Took    time.Duration `json:"took,omitempty"`
	Output  *Output       `json:"output,omitempty"`
	Failure *Failure      `json:"failure,omitempty"`
}
