package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/plan"
)

const (
	// shownItems is how many items of one step are described.
	shownItems  = 3
	shownInputs = 5
)

// Plan writes what a run would do.
func Plan(w io.Writer, p *plan.Plan) {
	fmt.Fprintf(w, "%s: on the %s engine", Line(p.Name), p.Engine)
	if p.Engine != history.EMR {
		fmt.Fprintf(w, ", with %s", Count(p.Slots, "slot"))
	}
	fmt.Fprintln(w)
	total, shown := map[string]int{}, map[string]int{}
	for _, step := range p.Steps {
		total[history.Definition(step.Path)]++
	}
	for _, step := range p.Steps {
		definition := history.Definition(step.Path)
		if shown[definition]++; shown[definition] <= shownItems {
			plannedStep(w, step, p.Engine)
		} else if shown[definition] == total[definition] {
			fmt.Fprintf(w, "\nand %d more of %s, which --json lists\n", total[definition]-shownItems, Line(definition))
		}
	}
	for _, s := range p.Schedules {
		fmt.Fprintf(w, "\n%s is scheduled at %s, next:\n", Line(cmp.Or(s.Step, "the flow")), Line(s.Cron))
		for _, next := range s.Next {
			fmt.Fprintln(w, next.Format("  Mon 2006-01-02 15:04:05 MST"))
		}
	}
	if p.Estimate != nil {
		estimate(w, p.Estimate)
	} else if p.EMR != nil {
		fmt.Fprintf(w, "\n--json prints the requests for the cluster and %s\n", Count(len(p.EMR.AddJobFlowSteps), "EMR step"))
		if len(p.EMR.Later) > 0 {
			fmt.Fprintf(w, "those of %s depend on earlier steps\n", Line(strings.Join(p.EMR.Later, ", ")))
		}
	}
}

func plannedStep(w io.Writer, step plan.Step, engine history.Engine) {
	fmt.Fprintf(w, "\n%s (%s)\n", Line(step.Path), step.Kind)
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(w, "  %-7s %s\n", name+":", Line(value))
		}
	}
	field("needs", strings.Join(step.Needs, ", "))
	field("if", step.If)
	if step.Loop != nil {
		field("loop", plan.Rounds(step.Loop))
	}
	inputs := slices.Clone(step.Inputs[:min(len(step.Inputs), shownInputs)])
	if more := len(step.Inputs) - shownInputs; more > 0 {
		inputs = append(inputs, fmt.Sprintf("and %d more", more))
	}
	if job := step.Job; job != nil && len(inputs) > 0 {
		inputs[len(inputs)-1] += fmt.Sprintf(" (%s, %s)", Count(step.Files, "file"), humanize.IBytes(uint64(job.Bytes)))
	}
	field("input", strings.Join(inputs, ", "))
	if job := step.Job; job != nil && step.Kind == "map-reduce" && engine != history.EMR {
		var stages []string
		for _, stage := range job.Stages {
			stages = append(stages, fmt.Sprintf("%d %s", stage.Tasks, stage.Name))
		}
		splits := fmt.Sprint(job.Splits)
		if job.Reused > 0 {
			splits += fmt.Sprintf(", of which the cache supplies %d", job.Reused)
		}
		field("splits", splits)
		field("tasks", strings.Join(stages, ", "))
	}
	if step.Output != "" {
		fates := map[flow.IfExists]string{flow.IfExistsSkip: " (is there already, so the step is skipped)", flow.IfExistsOverwrite: " (is there already, and will be replaced)"}
		field("output", Path(step.Output)+fates[step.Existing])
	}
	if len(step.Unknown) > 0 {
		fmt.Fprintf(w, "  unknown until it starts: its %s\n", strings.Join(step.Unknown, ", "))
	}
	if step.Job != nil {
		for _, note := range step.Job.Notes {
			field("note", note)
		}
	}
}

func estimate(w io.Writer, e *plan.Estimate) {
	row := func(name string, r plan.Requests) []string {
		return []string{name, humanize.Commaf(r.S3Writes), humanize.Commaf(r.S3Reads), humanize.Commaf(r.S3Deletes), humanize.Commaf(r.SQS), fmt.Sprintf("$%.4f", r.Dollars)}
	}
	fmt.Fprintln(w)
	Table(w, [][]string{
		{"ESTIMATED REQUESTS", "S3 PUT/LIST", "S3 GET/HEAD", "S3 DELETE", "SQS", "PRICE"},
		row("for the work", e.Work), row("per minute it lasts", e.PerMinute),
	})
	fmt.Fprintf(w, "at list prices (%s), without machines, storage or transfer, and assuming that:\n", e.Prices)
	for _, assumption := range e.Assumptions {
		fmt.Fprintln(w, "  "+Line(assumption))
	}
}
