package report

import (
	"fmt"
	"io"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

// shownFailures is how many of a run's failures are told in full.
const shownFailures = 3

// Causes returns the failures at the bottom of a run's lack of success.
func Causes(run *history.Run) (failures []*task.Failure) {
	for step := range run.All() {
		if step.Error != nil && step.Error.Step == step.Path {
			failures = append(failures, step.Error)
		}
	}
	if len(failures) == 0 && run.Error != nil {
		failures = append(failures, run.Error)
	}
	return failures
}

// ReplayCommand returns the command that runs a failed task again, if one can.
func ReplayCommand(run *history.Run, failure *task.Failure, options string) string {
	if failure.Task == "" || failure.Class == task.Declined || run.Submission.Engine == history.EMR {
		return ""
	}
	return fmt.Sprintf("jobflow replay %s %s%s", run.ID, failure.Task, options)
}

// Failures writes why a run did not succeed, and the commands that go on from there.
// options is what those commands need to find the root.
func Failures(w io.Writer, run *history.Run, options string) {
	failures := Causes(run)
	for _, failure := range failures[:min(len(failures), shownFailures)] {
		fmt.Fprintln(w)
		Failure(w, failure)
		if command := ReplayCommand(run, failure, options); command != "" {
			fmt.Fprintln(w, "  run it here:  "+command)
		}
	}
	if more := len(failures) - shownFailures; more > 0 {
		fmt.Fprintf(w, "\nand %s, which jobflow status %s --json%s lists\n", Count(more, "more failure"), run.ID, options)
	}
	if run.State == flow.Failed && run.Submission.File != "" && !run.Submission.Detached {
		options += " --flow " + flow.ShellWord(Path(run.Submission.File))
	}
	if run.State == flow.Failed || run.State == flow.Cancelled {
		fmt.Fprintf(w, "\nto go on from here:  jobflow resume %s%s\n", run.ID, Line(options))
	}
}

// Failure writes one failure.
func Failure(w io.Writer, failure *task.Failure) {
	subject := "the run"
	if failure.Step != "" {
		subject = "step " + failure.Step
	}
	fmt.Fprintf(w, "%s failed: %s\n", subject, Text(failure.Message))
	attempts := failure.Task
	if failure.Attempts > 1 {
		attempts += ", after " + Count(failure.Attempts, "attempt")
	}
	for _, field := range [][2]string{{"task", attempts}, {"input", failure.Input}, {"worker", failure.Worker}} {
		if field[1] != "" {
			fmt.Fprintf(w, "  %-7s %s\n", field[0]+":", Line(field[1]))
		}
	}
	if failure.Stderr != "" {
		fmt.Fprint(w, "  its standard error ends:\n"+indent("    | ", Text(failure.Stderr)))
	}
	if failure.Hint != "" {
		fmt.Fprintf(w, "  %-7s %s\n", "hint:", Text(failure.Hint))
	}
}
