package revision_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/revision"
)

const original = `params: {day: monday}
env: {MODE: fast}
files: [clean.py, score.py, helpers.py, table.csv]
steps:
- {name: clean, input: in, mapper: python clean.py}
- name: group
  steps:
  - {name: first, run: one}
  - {name: second, run: two}
- name: rank
  needs: []
  loop: {max: 3, until: values.done == "yes"}
  steps:
  - {name: spread, run: spread}
  - {name: gather, run: gather}
- {name: score, needs: [group], mapper: python score.py}
- {name: report, run: report}
`

// folder is the staged files, of which one has been edited.
type folder struct{ changed string }

func (f folder) Changed(staged history.Staged) bool { return staged.Name == f.changed }

func (folder) Text(staged history.Staged) string {
	return map[string]string{"clean.py": "import helpers"}[staged.Name]
}

func parse(t *testing.T, text string) *flow.Flow {
	t.Helper()
	f, err := flow.Parse("flow.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// failedRun returns a run of the original flow in which score has failed and report has not started.
func failedRun(t *testing.T) *history.Run {
	run := history.New("run")
	run.Apply(history.Record{Submitted: &history.Submission{Flow: parse(t, original), Params: map[string]string{"day": "monday"}}})
	staged := []history.Staged{{Name: "clean.py"}, {Name: "score.py"}, {Name: "helpers.py"}, {Name: "table.csv"}}
	for _, path := range strings.Fields("clean group/first group/second group rank#1/spread rank#1/gather rank#1 rank score") {
		switch path {
		case "clean", "score":
			run.Apply(history.Record{Path: path, Planned: &history.Planned{Staged: staged}})
		case "group", "rank#1", "rank":
		default:
			run.Apply(history.Record{Path: path, Planned: &history.Planned{}})
		}
		state := flow.Succeeded
		if path == "score" {
			state = flow.Failed
		}
		run.Apply(history.Record{Path: path, Finished: &history.Outcome{State: state}})
	}
	return run
}

func TestCompare(t *testing.T) {
	for _, c := range []struct {
		name, old, edit, file, day string
		// again names the steps that run again, and reason is the first one's.
		again, reason string
	}{
		{name: "no change"},
		{name: "a step that has not started", old: "run: report", edit: "run: other"},
		{name: "keys that cannot change a result", old: "name: clean,", edit: "name: clean, attempts: 9, timeout: 1h, on_failure: continue,"},
		{name: "a higher max", old: "max: 3", edit: "max: 30"},
		{name: "a lower max", old: "max: 3", edit: "max: 2", again: "rank", reason: "its definition has changed"},
		{name: "a command", old: "python clean.py", edit: "python clean.py -v", again: "clean group score", reason: "its definition has changed"},
		{name: "what a step reads", old: "needs: [group]", edit: "needs: [clean]", again: "score", reason: "its definition has changed"},
		{name: "a member of a group", old: "run: two", edit: "run: three", again: "group/second score", reason: "its definition has changed"},
		{name: "a member of a loop", old: "run: gather", edit: "run: other", again: "rank", reason: "a step inside the loop has changed"},
		{name: "a new member", old: "run: two}", edit: "run: two}\n  - {name: third, run: x}", again: "group score", reason: "its list of steps has changed"},
		{name: "a removed member", old: "  - {name: second, run: two}\n", again: "group score", reason: "its list of steps has changed"},
		{name: "the flow's env", old: "fast", edit: "slow", again: "clean group rank score", reason: "the flow's env has changed"},
		{name: "a parameter", day: "friday", again: "clean group rank score", reason: "the parameter day has changed"},
		{name: "the flow's files", old: "table.csv", edit: "table.csv, extra.csv", again: "score", reason: "the flow's files have changed"},
		{name: "the failed step's script", file: "score.py", again: "score", reason: "score.py has changed"},
		{name: "a finished step's script", file: "clean.py", again: "clean group score", reason: "clean.py has changed"},
		{name: "a module that a script imports", file: "helpers.py", again: "clean group score", reason: "helpers.py has changed"},
		{name: "a file that any step may read", file: "table.csv", again: "clean group score", reason: "table.csv has changed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			params := map[string]string{"day": "monday"}
			if c.day != "" {
				params["day"] = c.day
			}
			changes := revision.Compare(failedRun(t), parse(t, strings.Replace(original, c.old, c.edit, 1)), params, folder{c.file})
			var again []string
			for _, change := range changes {
				again = append(again, change.Step)
			}
			if !slices.Equal(again, strings.Fields(c.again)) || len(changes) > 0 && changes[0].Reason != c.reason {
				t.Errorf("got %v, want %q because %s", changes, c.again, c.reason)
			}
		})
	}
}
