package machine_test

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
)

// rig stands in for a coordinator. It answers every effect at once, apart from
// dispatches, which it leaves to the test. A mapper of "tasks 3 2" makes stages of 3 and 2 tasks.
type rig struct {
	testing.TB
	run      *history.Run
	machine  *machine.Machine
	settings machine.Settings
	now      time.Time
	journal  []history.Record
	// watch is shown all effects before they are answered.
	watch func(machine.Effects)
	// holdCommits leaves commits to the test too.
	holdCommits bool
}

func parse(tb testing.TB, text string) *flow.Flow {
	tb.Helper()
	f, err := flow.Parse("test.yaml", []byte(text))
	if err != nil {
		tb.Fatal(err)
	}
	f.Dir = "/"
	return f
}

func newRig(tb testing.TB, f *flow.Flow, engine history.Engine, settings machine.Settings, watch func(machine.Effects)) *rig {
	r := &rig{TB: tb, settings: settings, now: time.Unix(0, 0), watch: watch, run: history.New("run")}
	r.apply(history.Record{Submitted: &history.Submission{Flow: f, Engine: engine, Fleet: "default"}})
	r.begin(false)
	return r
}

func (r *rig) apply(record history.Record) {
	r.run.Apply(record)
	r.journal = append(r.journal, record)
}

func (r *rig) begin(retry bool) {
	r.apply(history.Record{Began: &history.Began{Epoch: r.run.Epoch + 1, Retry: retry}})
	r.machine = machine.New(r.run, r.settings, r.now)
}

// restart reads the journal back, as a new coordinator would.
func (r *rig) restart(retry bool) {
	data, err := task.Encode(r.journal)
	if err != nil {
		r.Fatal(err)
	}
	records, err := task.Decode[[]history.Record](data)
	if err != nil {
		r.Fatal(err)
	}
	if r.run, err = replay(records); err != nil {
		r.Fatal(err)
	}
	r.begin(retry)
}

// replay returns what the records up to the first bad one make.
func replay(records []history.Record) (*history.Run, error) {
	run := history.New("run")
	for _, record := range records {
		if err := run.Check(record); err != nil {
			return run, err
		}
		run.Apply(record)
	}
	return run, nil
}

func (r *rig) handle(event machine.Event) {
	r.machine.Handle(r.now, event)
	r.settle()
}

func (r *rig) settle() {
	for {
		effects := r.machine.Effects()
		r.journal = append(r.journal, effects.Records...)
		r.watch(effects)
		answers := r.answer(effects)
		if len(answers) == 0 {
			return
		}
		for _, event := range answers {
			r.machine.Handle(r.now, event)
		}
	}
}

func (r *rig) answer(effects machine.Effects) (events []machine.Event) {
	for _, p := range effects.Prepare {
		job := history.Planned{ID: p.Path, Pool: p.Step.Pool, Output: cmp.Or(p.Step.Output, "/scratch/"+p.Path), Outline: outlineOf(&p.Step)}
		events = append(events, machine.Prepared{Path: p.Path, Job: job, Skip: p.Step.IfExists == flow.IfExistsSkip})
	}
	for _, check := range effects.Check {
		events = append(events, machine.Checked{Path: check.Path, Skip: check.IfExists == flow.IfExistsSkip})
	}
	for _, listing := range effects.List {
		events = append(events, machine.Listed{Path: listing.Path, Items: []string{"first", "second"}})
	}
	for _, commit := range effects.Commit {
		if !r.holdCommits {
			events = append(events, machine.Committed{Path: commit.Path})
		}
	}
	return events
}

func outlineOf(step *flow.Step) steps.Outline {
	if step.MapReduce == nil {
		return steps.Outline{Stages: []task.Stage{{Name: "command", Tasks: 1}}, Attempts: cmp.Or(step.Attempts, 1)}
	}
	outline := steps.Outline{Attempts: cmp.Or(step.Attempts, 1), Speculate: step.Env["SPECULATE"] != ""}
	for i, count := range strings.Fields(strings.TrimPrefix(step.MapReduce.Mapper.Shell, "tasks")) {
		tasks, _ := strconv.Atoi(count)
		outline.Stages = append(outline.Stages, task.Stage{Name: []string{"map", "reduce"}[min(i, 1)], Tasks: tasks})
	}
	return outline
}

// succeed reports an attempt's success.
func (r *rig) succeed(id task.Attempt) {
	r.handle(machine.Reported{Report: task.Report{Results: []task.Result{{Attempt: id, Output: &task.Output{}}}}})
}

// nameOf is how scripts name an attempt: count:m2.0 is the first try at map task 2 of the step count.
func nameOf(id task.Attempt) string {
	return fmt.Sprintf("%s:%s%d.%d", id.Job, id.Kind, id.Index, id.Number)
}
