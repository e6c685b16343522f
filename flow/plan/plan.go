// Package plan works out what a run would do, and changes nothing.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/prepare"
	"github.com/jobflow/jobflow/flow/schedule"
	"github.com/jobflow/jobflow/flow/timetext"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/cluster"
)

const (
	// DefaultRounds is what a loop with `until` is taken to run, if its max allows.
	DefaultRounds = 10
	// assumedItems is what a list that is not known yet is taken to hold.
	assumedItems = 10
	shownFirings = 3
)

// Plan is what is known of a run before it starts.
type Plan struct {
	Name   string         `json:"name"`
	Engine history.Engine `json:"engine"`
	Root   string         `json:"root"`
	// Slots is how many slots the tasks are cut for.
	Slots int `json:"slots"`
	// Steps holds each step and known item, after those that it needs; a group comes before its members.
	Steps     []Step     `json:"steps"`
	Schedules []Schedule `json:"schedules,omitempty"`
	// Refusals says why the run would not start, or be sure to fail.
	Refusals []string `json:"refusals"`
	// Estimate is set on the fleet engine, and EMR on the emr engine.
	Estimate *Estimate `json:"estimate,omitempty"`
	EMR      *EMR      `json:"emr,omitempty"`
}

// Step is what is known of a step or item. In a loop it is the first round.
type Step struct {
	Path string `json:"path"`
	// Kind is map-reduce, command, group, jar or spark.
	Kind  string     `json:"kind"`
	Needs []string   `json:"needs"`
	If    string     `json:"if,omitempty"`
	Loop  *flow.Loop `json:"loop,omitempty"`
	// Inputs holds the paths that are known, and Files counts what they match.
	Inputs []string `json:"inputs,omitempty"`
	Files  int      `json:"files,omitempty"`
	Output string   `json:"output,omitempty"`
	// Existing is "overwrite" or "skip" if something is at the output already.
	Existing flow.IfExists `json:"existing,omitempty"`
	// Unknown lists what depends on earlier steps: items, input, files or output.
	Unknown []string `json:"unknown,omitempty"`
	// Job is nil for a group, and while the input is unknown.
	Job *steps.Outline `json:"job,omitempty"`
}

// Schedule is a schedule with its next ticks.
type Schedule struct {
	// Step is empty for the flow's own.
	Step string `json:"step,omitempty"`
	flow.Schedule
	Next []time.Time `json:"next"`
}

// EMR holds the requests that a run would make, with ids that are new for each run.
type EMR struct {
	cluster.Requests
	// Later lists the steps whose requests depend on earlier steps.
	Later []string `json:"later,omitempty"`
}

// Setting is the run to be planned, and what it would work with.
type Setting struct {
	Store      infra.Store
	Root       layout.Root
	Submission history.Submission
	Preparer   *prepare.Preparer
	Kinds      steps.Kinds
	// Cluster is nil off EMR.
	Cluster        *cluster.Engine
	Slots, Workers int
	// Rounds replaces DefaultRounds, if above 0.
	Rounds int
	Now    time.Time
}

// Make plans a run. One that would be refused is no error: look at Refusals.
func Make(ctx context.Context, s Setting) (*Plan, error) {
	f := s.Submission.Flow
	s.Rounds = cmp.Or(s.Rounds, DefaultRounds)
	w := newWalk(ctx, s)
	w.plan = &Plan{Name: f.Name, Engine: s.Submission.Engine, Root: string(s.Root), Slots: s.Slots, Refusals: []string{}}
	for _, refusal := range w.preview.Refusals {
		w.refuse(refusal.Path, refusal.Err)
	}
	if w.preview.Secrets != nil {
		w.plan.Refusals = append(w.plan.Refusals, w.preview.Secrets.Error())
	}
	w.list(ctx, f.Steps, place{times: 1})
	if s.Submission.Engine == history.Fleet {
		w.plan.Estimate = w.tally.estimate()
	} else if s.Cluster != nil {
		requests, err := s.Cluster.Preview(w.submitted...)
		if err != nil {
			return nil, err
		}
		w.plan.EMR = &EMR{Requests: requests, Later: w.later}
	}
	err := w.plan.addSchedule("", f.Schedule, s.Now)
	for _, step := range f.Steps {
		err = cmp.Or(err, w.plan.addSchedule(step.Name, step.Schedule, s.Now))
	}
	return w.plan, cmp.Or(ctx.Err(), err)
}

func (p *Plan) addSchedule(step string, written *flow.Schedule, after time.Time) error {
	if written == nil {
		return nil
	}
	spec, err := schedule.Parse(written.Cron, written.Timezone)
	if err != nil {
		return fmt.Errorf("schedule: %w", err)
	}
	zone, err := timetext.Zone(cmp.Or(written.Timezone, "UTC"))
	if err != nil {
		return fmt.Errorf("schedule: %w", err)
	}
	s := Schedule{Step: step, Schedule: *written}
	for after = spec.Next(after); !after.IsZero() && len(s.Next) < shownFirings; after = spec.Next(after) {
		s.Next = append(s.Next, after.In(zone))
	}
	p.Schedules = append(p.Schedules, s)
	return nil
}
