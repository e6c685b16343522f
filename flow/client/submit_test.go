package client_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
)

func TestARunIDIsSubmittedOnceAndItsStepsCanBeAwaited(t *testing.T) {
	dir, c, remove := sandbox("")
	defer remove()
	f := &flow.Flow{Dir: dir, Steps: []flow.Step{
		{Name: "first", Run: flow.Command{Shell: "true"}},
		{Name: "held", Run: flow.Command{Shell: "until test -e go; do sleep 0.01; done"}},
	}}
	handle, err := c.Start(t.Context(), f, client.Request{ID: "once"})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Start(t.Context(), f, client.Request{ID: "once"}); !errors.Is(err, client.ErrExists) {
		t.Errorf("a second submission gave %v", err)
	}
	if run, err := c.Await(t.Context(), "once", "first"); err != nil || run.Step("first").State != flow.Succeeded || run.State != flow.Running {
		t.Errorf("awaiting one step gave %+v, %v", run, err)
	}
	if err := os.WriteFile(filepath.Join(dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if run, err := c.Await(t.Context(), client.Last); err != nil || run.State != flow.Succeeded {
		t.Errorf("awaiting the run gave %+v, %v", run, err)
	}
	if _, err := handle.Wait(); err != nil {
		t.Error(err)
	}
}
