package coordinator

import (
	"context"
	"errors"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/prepare"
	"github.com/jobflow/jobflow/flow/task"
)

// Refuse stores a new run that has failed its preflight, for when nobody is there to
// be told. Like any failed run, it can be resumed.
func (o Office) Refuse(ctx context.Context, id string, submission history.Submission, cause error) (*Charge, error) {
	failure := task.FailureOf(cause, task.Fatal)
	// With no step to blame, the first that would have run is named.
	blamed := submission.Flow.Steps[0].Name
	if refusal, ok := errors.AsType[*prepare.Refusal](cause); ok {
		blamed = refusal.Path
	} else if len(submission.Only) > 0 {
		blamed = submission.Only[0]
	}
	failure.Message = strings.ReplaceAll(strings.TrimPrefix(cause.Error(), "step "+blamed+": "), "\n", "; ")
	records := []history.Record{{Submitted: &submission}, {Began: o.began(1)}}
	for _, step := range submission.Flow.Steps {
		outcome := history.Outcome{State: flow.Cancelled, Reason: "the run was refused before it began", Withheld: true}
		if history.Inside(blamed, step.Name) {
			failure.Step = step.Name
			outcome = history.Outcome{State: flow.Failed, Error: failure, Withheld: true}
		}
		records = append(records, history.Record{Path: step.Name, Finished: &outcome})
	}
	charge, err := o.create(ctx, id, append(records, history.Record{Ended: &history.Ending{State: flow.Failed, Error: failure}})...)
	if err == nil {
		o.sign(&charge.head, charge.Run.Head())
	}
	return charge, err
}
