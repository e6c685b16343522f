package history_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
)

func submitted(steps ...flow.Step) history.Record {
	return history.Record{Submitted: &history.Submission{Flow: &flow.Flow{Steps: steps}}}
}

func planned(tasks int) history.Record {
	return history.Record{Path: "a", Planned: &history.Planned{Outline: steps.Outline{Stages: []task.Stage{{Tasks: tasks}}}}}
}

func won(index int) history.Record {
	return history.Record{Path: "a", Result: &task.Result{Attempt: task.Attempt{Ref: task.Ref{Index: index}}, Output: &task.Output{}}}
}

func finished(path string, state flow.State) history.Record {
	return history.Record{Path: path, Finished: &history.Outcome{State: state}}
}

func TestCheckRefusesARecordThatCannotFollow(t *testing.T) {
	start := submitted(flow.Step{Name: "a"})
	for want, records := range map[string][]history.Record{
		"is not the first record":        {planned(1)},
		"and the first alone":            {start, start},
		"has no flow":                    {{Submitted: &history.Submission{}}},
		"a list of steps is empty":       {submitted(flow.Step{Name: "a", Steps: []flow.Step{}})},
		"is malformed":                   {start, {Added: &history.Addition{Steps: []flow.Step{{Name: "a/b"}}}}},
		"has an impossible plan":         {start, planned(1 << 30)},
		"has tasks but no job":           {start, won(0)},
		"has no task 2":                  {start, planned(2), won(2)},
		"has two winners":                {start, planned(2), won(0), won(0)},
		"drops a task that has not":      {start, planned(2), won(1), {Path: "a", Dropped: []task.Ref{{}}}},
		"ends with no outcome":           {start, finished("a", flow.Failed)},
		"goes on after it has succeeded": {start, finished("a", flow.Succeeded), planned(1)},
	} {
		run, last := history.New("run"), len(records)-1
		for _, record := range records[:last] {
			if err := run.Check(record); err != nil {
				t.Fatal(err)
			}
			run.Apply(record)
		}
		if err := run.Check(records[last]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestForgettingReopensOnlyWhatHoldsTheStep(t *testing.T) {
	run := history.New("run")
	run.Apply(submitted(flow.Step{Name: "g"}, flow.Step{Name: "go"}, flow.Step{Name: "driver"}))
	run.Apply(history.Record{Added: &history.Addition{ID: "1", Driver: "driver", Steps: []flow.Step{{Name: "added"}}}})
	for _, path := range strings.Fields("g[1]/x g[1]/xy g[1] g go driver added") {
		run.Apply(finished(path, flow.Succeeded))
	}
	run.Apply(history.Record{Began: &history.Began{Epoch: 2, Retry: true, Forget: []string{"g/x", "driver"}}})
	var got []string
	for step := range run.All() {
		got = append(got, fmt.Sprint(step.Path, " ", step.State))
	}
	if want := "g pending, g[1] pending, g[1]/xy succeeded, go succeeded, driver pending"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
