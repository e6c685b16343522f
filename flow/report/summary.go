package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
)

// Summary writes how a run stands: its steps, their outputs and counters, and what made it slow.
func Summary(w io.Writer, run *history.Run, root layout.Root) {
	fmt.Fprintf(w, "%s: %s, %s (run %s)\n", Line(run.Name), run.State, Elapsed(run.Started, run.Ended), run.ID)
	rows := [][]string{{"STEP", "STATE", "TIME", "DETAIL"}}
	var add func(steps []*history.Step, indent string)
	add = func(steps []*history.Step, indent string) {
		for _, step := range steps {
			rows = append(rows, []string{indent + step.Name, string(step.State), Elapsed(step.Started, step.Ended), detail(run, step, root)})
			if !step.Repeats {
				add(step.Steps, indent+"  ")
			}
		}
	}
	add(run.Steps, "")
	Table(w, rows)
	for _, step := range run.Steps {
		writeCounters(w, step)
	}
	for _, note := range Notes(run) {
		fmt.Fprintln(w, "note: "+Line(note))
	}
}

func detail(run *history.Run, step *history.Step, root layout.Root) string {
	parts := []string{Progress(step), step.Reason}
	if step.Error != nil {
		parts = append(parts, step.Error.Message)
	}
	if !step.Output.IsZero() {
		outputs := step.Output.Flatten()
		switch {
		case len(outputs) == 0:
		case !infra.Within(outputs[0].String(), string(root)):
			more := ""
			if len(outputs) > 1 {
				more = fmt.Sprintf(" and %d more", len(outputs)-1)
			}
			parts = append(parts, "output in "+Path(outputs[0].String())+more)
		case step == run.Steps[len(run.Steps)-1] && run.State == flow.Succeeded:
			parts = append(parts, "output not kept: the step names none")
		}
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

// Progress says how far a step's tasks, rounds or items have come.
func Progress(step *history.Step) string {
	switch job := step.Job; {
	case step.Items > 0:
		if done := Finished(step); done < step.Items {
			return fmt.Sprintf("%d of %s", done, Count(step.Items, "item"))
		}
		return Count(step.Items, "item")
	case step.Repeats && step.Iterations > 0 && step.State.Ended():
		return Count(step.Iterations, "round")
	case step.Repeats && step.Iterations > 0:
		return fmt.Sprintf("round %d", step.Iterations)
	case job == nil || job.Outline.Splits == 0:
		return ""
	case step.State == flow.Succeeded:
		text := fmt.Sprintf("%s in %s", humanize.Bytes(uint64(job.Outline.Bytes)), Count(job.Outline.Splits, "split"))
		if job.Outline.Reused > 0 {
			text += fmt.Sprintf(", %d from the cache", job.Outline.Reused)
		}
		return text
	case job.Stage() == len(job.Done):
		return "committing"
	}
	at := step.Job.Stage()
	return fmt.Sprintf("%s %d/%d", step.Job.Outline.Stages[at].Name, step.Job.Done[at], step.Job.Outline.Stages[at].Tasks)
}

// Finished counts a step's items that have come to an end of their own.
func Finished(step *history.Step) (count int) {
	for _, item := range step.Steps {
		if item.State.Ended() && item.State != flow.Cancelled {
			count++
		}
	}
	return count
}

func writeCounters(w io.Writer, step *history.Step) {
	var rows [][]string
	for _, group := range slices.Sorted(maps.Keys(step.Counters)) {
		for _, name := range slices.Sorted(maps.Keys(step.Counters[group])) {
			// The user's own counters are worth seeing even at 0.
			if amount := step.Counters[group][name]; amount != 0 || group != "jobflow" {
				rows = append(rows, []string{"", group + "." + name, humanize.Comma(amount)})
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(step.Values)) {
		rows = append(rows, []string{"", "values." + key, fmt.Sprintf("%.100s", cmp.Or(step.Values[key].String(), `""`))})
	}
	if len(rows) > 0 {
		fmt.Fprintf(w, "\n%s\n", Line(step.Name))
		Table(w, rows)
	}
}
