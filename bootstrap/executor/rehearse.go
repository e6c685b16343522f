package executor

import (
	"context"
	"io"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/flow/tasklog"
	"github.com/jobflow/jobflow/steps"
)

// Rehearse is execute with what the attempt prints masked and passed on, but not stored.
func (e *Executor) Rehearse(ctx context.Context, attempt *steps.Attempt, stdout, stderr io.Writer) (task.Output, *task.Failure) {
	mask, err := secretsOf(attempt.Job, e.Name)
	var output task.Output
	if err == nil {
		log := tasklog.New(ctx, nil, "", mask)
		attempt.Stdout, attempt.Stderr = log.Stream(stdout), log.Stream(stderr)
		if output, err = e.execute(ctx, attempt); err == nil {
			err = checkValues(output.Values, mask)
		}
		_ = log.Close() // A log with no path has nothing to fail at.
	}
	if err != nil {
		return task.Output{}, failureOf(ctx, err, mask)
	}
	return output, nil
}
