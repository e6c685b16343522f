package tasklog

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// Entry describes the log of one attempt.
type Entry struct {
	// Step is the path of the step, round or item.
	Step    string `json:"step"`
	Task    string `json:"task"`
	Attempt string `json:"attempt"`
	// State, Worker and Started are empty if no coordinator heard of the attempt.
	State   flow.State `json:"state,omitempty"`
	Worker  string     `json:"worker,omitempty"`
	Started time.Time  `json:"started,omitzero"`
	// Version changes when the log grows.
	Version string `json:"-"`
}

// Filter selects logs. The zero value selects all.
type Filter struct {
	// Step is a path, and takes in what lies inside it. Any of its rounds and items may be left out.
	Step string
	// Task is the id of a task or of one attempt.
	Task string
}

var (
	pathPart  = regexp.MustCompile(`[/#\[]?[^/#\[]+`)
	attemptID = regexp.MustCompile(`^attempt((_\d+_\d+)_[a-z]\d*_\d+)_\d+$`)
)

// admitsStep reports whether the filter selects the step, round or item at a path.
func (f Filter) admitsStep(path string) bool {
	wanted := pathPart.FindAllString(f.Step, -1)
	for _, part := range pathPart.FindAllString(path, -1) {
		if len(wanted) > 0 && part == wanted[0] {
			wanted = wanted[1:]
		} else if part[0] != '#' && part[0] != '[' {
			break
		}
	}
	return len(wanted) == 0
}

// Index knows the attempts of a run, those that a resume has set aside too.
type Index struct {
	// jobs holds the position of each job's step in steps.
	jobs     map[string]int
	steps    []string
	attempts map[string]Entry
}

// NewIndex returns the index of a run with no records yet.
func NewIndex() *Index { return &Index{jobs: map[string]int{}, attempts: map[string]Entry{}} }

// Note takes in the run's next record.
func (x *Index) Note(record history.Record) {
	if record.Planned != nil {
		x.jobs[record.Planned.ID], x.steps = len(x.steps), append(x.steps, record.Path)
	} else if result := cmp.Or(record.Result, record.Running); result != nil {
		x.attempts[result.Attempt.ID()] = Entry{State: stateOf(result), Worker: result.Worker, Started: result.Started}
	}
}

func stateOf(result *task.Result) flow.State {
	switch {
	case result.Output != nil:
		return flow.Succeeded
	case result.Failure == nil:
		return flow.Running
	case result.Failure.Class == task.HandedBack:
		return flow.Cancelled
	}
	return flow.Failed
}

// List returns the logs in a run's folder that a filter selects, by job, task and attempt.
func (x *Index) List(ctx context.Context, store infra.Reader, folder string, filter Filter) ([]Entry, error) {
	byJob := make([][]Entry, len(x.steps))
	for object, err := range store.List(ctx, folder, infra.Listing{}) {
		if err != nil {
			return nil, err
		}
		id := attemptID.FindStringSubmatch(path.Base(object.Path))
		if id == nil {
			continue
		}
		job, planned := x.jobs["job"+id[2]]
		entry := x.attempts[id[0]]
		entry.Attempt, entry.Task, entry.Version = id[0], "task"+id[1], object.Version
		if planned && (filter.Task == "" || filter.Task == entry.Task || filter.Task == entry.Attempt) {
			entry.Step = x.steps[job]
			byJob[job] = append(byJob[job], entry)
		}
	}
	selected := []Entry{}
	for job, entries := range byJob {
		if len(entries) > 0 && filter.admitsStep(x.steps[job]) {
			slices.SortStableFunc(entries, func(a, b Entry) int {
				return cmp.Or(strings.Compare(a.Task, b.Task), cmp.Compare(len(a.Attempt), len(b.Attempt)))
			})
			selected = append(selected, entries...)
		}
	}
	return selected, nil
}

// HasTask reports whether an id is that of a task or attempt of one of the run's jobs.
func (x *Index) HasTask(id string) bool {
	if rest, isTask := strings.CutPrefix(id, "task"); isTask {
		id = "attempt" + rest + "_0"
	}
	parts := attemptID.FindStringSubmatch(id)
	if parts == nil {
		return false
	}
	_, planned := x.jobs["job"+parts[2]]
	return planned
}
