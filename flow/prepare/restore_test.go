package prepare_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/prepare"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/command"
)

type silentStore struct{ infra.Store }

func (silentStore) Open(context.Context, string, infra.Range) (io.ReadCloser, infra.Object, error) {
	return nil, infra.Object{}, errors.New("no answer")
}

func TestOnlyAJobThatIsGoneIsPlannedAgain(t *testing.T) {
	failureOn := func(store infra.Store) *task.Failure {
		p := prepare.New(store, "s3://bucket/root", "run", history.Submission{Flow: &flow.Flow{}, User: "user"}, steps.Kinds{Command: command.New(store)})
		step := flow.Step{Name: "a", Run: flow.Command{Shell: "true"}}
		_, event := p.Job(t.Context(), prepare.Request{Preparation: machine.Preparation{Path: "a", Step: step, Lane: machine.Here, Job: "job_1_0001"}})
		return event.Failure
	}
	if failure := failureOn(memory.NewStore()); failure != nil {
		t.Errorf("a job that is gone gave %v", failure)
	}
	if failure := failureOn(silentStore{memory.NewStore()}); failure == nil || failure.Class != task.Transient {
		t.Errorf("a store that does not answer gave %v, want a transient failure", failure)
	}
}
