// Package ticks decides which ticks of a flow's schedules are owed and may start,
// and keeps the records by which any number of processes agree on that.
//
// Each flow has one small ledger, replaced only at the version that was read. A tick
// is claimed there, with its run's id, before the run is submitted; only one submission
// of an id succeeds. How the run ended is then kept beside the ledger, for good.
package ticks

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/schedule"
)

// Trigger is one of a flow's schedules, with its defaults filled in.
type Trigger struct {
	// Step is the step that has the schedule, or empty for the flow's own.
	Step string `json:"step,omitempty"`
	flow.Schedule
	// Steps names the top-level steps that its ticks run.
	Steps []string `json:"steps"`

	spec schedule.Spec
	// needs names the other steps that those need.
	needs []string
}

// Triggers returns a flow's schedules. The flow's own is that of every step that has none.
func Triggers(f *flow.Flow) ([]Trigger, error) {
	var triggers []Trigger
	var unscheduled []string
	graph := flow.Graph(f.Steps)
	for _, step := range f.Steps {
		switch {
		case step.Schedule == nil:
			unscheduled = append(unscheduled, step.Name)
		case f.Schedule != nil:
			triggers = append(triggers, Trigger{Step: step.Name, Schedule: *step.Schedule, Steps: []string{step.Name}})
		default:
			triggers = append(triggers, Trigger{Step: step.Name, Schedule: *step.Schedule, Steps: withDependents(f, graph, step.Name)})
		}
	}
	if f.Schedule != nil && unscheduled != nil {
		triggers = slices.Insert(triggers, 0, Trigger{Schedule: *f.Schedule, Steps: unscheduled})
	}
	for i := range triggers {
		if err := triggers[i].complete(f, graph); err != nil {
			return nil, err
		}
	}
	return triggers, nil
}

func (t *Trigger) complete(f *flow.Flow, graph []flow.Edges) (err error) {
	timed := usesRunTime(&flow.Step{Resources: f.Resources})
	for i := range f.Steps {
		if !slices.Contains(t.Steps, f.Steps[i].Name) {
			continue
		}
		timed = timed || usesRunTime(&f.Steps[i])
		for _, need := range graph[i].Needs {
			if name := f.Steps[need].Name; !slices.Contains(t.Steps, name) {
				t.needs = append(t.needs, name)
			}
		}
	}
	if timed {
		t.Catchup = cmp.Or(t.Catchup, flow.CatchupAll)
	}
	t.Catchup, t.Overlap = cmp.Or(t.Catchup, flow.CatchupLatest), cmp.Or(t.Overlap, flow.OverlapQueue)
	t.spec, err = schedule.Parse(t.Cron, t.Timezone)
	return err
}

func usesRunTime(step *flow.Step) bool {
	written, _ := json.Marshal(step) // A step is plain data.
	return step.Uses().RunTime || bytes.Contains(written, []byte("JOBFLOW_RUN_TIME"))
}

// withDependents returns the named steps and those with no schedule that depend on them, in written order.
func withDependents(f *flow.Flow, graph []flow.Edges, names ...string) []string {
	dependents := make([][]int, len(graph))
	for i, edges := range graph {
		for _, need := range edges.Needs {
			dependents[need] = append(dependents[need], i)
		}
	}
	taken := make([]bool, len(graph))
	var take func(int)
	take = func(i int) {
		taken[i] = true
		for _, dependent := range dependents[i] {
			if !taken[dependent] && f.Steps[dependent].Schedule == nil {
				take(dependent)
			}
		}
	}
	for i, step := range f.Steps {
		if slices.Contains(names, step.Name) {
			take(i)
		}
	}
	var steps []string
	for i, step := range f.Steps {
		if taken[i] {
			steps = append(steps, step.Name)
		}
	}
	return steps
}

func intersect(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

func contained(some, all []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool { return !slices.Contains(all, name) })
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
