package fakeemr_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jobflow/jobflow/flow/task"
)

const oneStep = "steps: [{name: count, input: in, reducer: count}]\n"

func oneStepRig(t *testing.T, flow string) *rig {
	t.Parallel()
	return newRig(t, map[string]string{"flow.yaml": flow, "in": "a\na\n", "lib/note": "noted\n"})
}

func (r *rig) wantSuccess() {
	r.Helper()
	output, err := r.submit(r.Context(), r.flow.Steps[0])
	r.must(err)
	if got := r.read(output.Parts)["part-00000"]; got != "a\t2\n" {
		r.Errorf("the part holds %q", got)
	}
}

func (r *rig) wantFailure(err error, class task.Class, wants ...string) {
	r.Helper()
	failure, ok := errors.AsType[*task.Failure](err)
	if !ok || failure.Class != class {
		r.Fatalf("got %#v; want a %s failure", err, class)
	}
	for _, want := range wants {
		if !strings.Contains(strings.Join([]string{failure.Message, failure.Hint, failure.Input, failure.Stderr}, "\n"), want) {
			r.Errorf("no %q in %+v", want, *failure)
		}
	}
}

func (r *rig) wantClosed(state string, steps int) {
	r.Helper()
	r.must(r.engine.Close(r.Context()))
	if all := r.server.Clusters(); len(all) != 1 || all[0].State != state || len(all[0].Steps) != steps {
		r.Errorf("want one cluster that is %s, with %d steps: %+v", state, steps, all)
	}
}

func TestThrottlingAndLostReplies(t *testing.T) {
	r := oneStepRig(t, oneStep)
	for _, operation := range []string{"RunJobFlow", "AddJobFlowSteps", "DescribeCluster", "ListSteps", "ListClusters", "TerminateJobFlows"} {
		r.server.Throttle(operation, 2)
		r.server.LoseReply(operation)
	}
	r.wantSuccess()
	r.wantClosed("TERMINATED", 1)
	if calls := r.server.Calls("RunJobFlow"); calls != 3 {
		t.Errorf("RunJobFlow was called %d times; want two throttled calls and one lost reply", calls)
	}
}

func TestAJoinedClusterStaysUp(t *testing.T) {
	r := oneStepRig(t, oneStep)
	r.flow.EMR.Cluster = r.server.AddCluster()
	r.wantSuccess()
	r.wantClosed("WAITING", 1)
}

func TestBootstrap(t *testing.T) {
	r := oneStepRig(t, oneStep+`
env: {WORD: two words}
files: [lib/]
bootstrap:
  scheduler: fair
  pools: {etl: {weight: 2.5, min: 1, max: 8}}
  actions:
    - {name: first, run: 'echo "$WORD $(cat lib/note)" >made'}
    - {name: second, run: [grep, -x, two words noted, made]}
`)
	r.wantSuccess()
	got := strings.Join(strings.Fields(r.server.Clusters()[0].Allocations), " ")
	if !strings.Contains(got, `<queue name="etl"> <weight>2.5</weight> <minResources>3072 mb, 1 vcores</minResources> <maxResources>1073741824 mb, 9 vcores`) {
		t.Errorf("the allocation file holds %s", got)
	}
}

func TestAFailedActionIsNamedWithItsOutput(t *testing.T) {
	after := filepath.Join(t.TempDir(), "after")
	r := oneStepRig(t, oneStep+`bootstrap: {actions: [{name: packages, run: "echo no such package; (exit 7); touch `+after+`"}, {name: next, run: "touch `+after+`"}]}`)
	_, err := r.submit(t.Context(), r.flow.Steps[0])
	r.wantFailure(err, task.Fatal, `bootstrap action "packages" exited with code 7`, "no such package")
	if _, err := os.Stat(after); err == nil {
		t.Error("the bootstrap went on after the failure")
	}
}

func TestABootstrapThatFailsSilently(t *testing.T) {
	r := oneStepRig(t, oneStep)
	r.server.FailBootstrap()
	_, err := r.submit(t.Context(), r.flow.Steps[0])
	r.wantFailure(err, task.Fatal, "a bootstrap action timed out")
	r.wantClosed("TERMINATED_WITH_ERRORS", 0)
}

func TestFailedTasksExplainThemselves(t *testing.T) {
	r := oneStepRig(t, `
steps:
  - {name: broken, input: in, mapper: "echo bad record >&2; exit 3", reducer: count, attempts: 2}
  - {name: grep, input: in, mapper: grep b | cat, attempts: 1}
  - {name: sum, input: in, reducer: sum, attempts: 1}
  - {name: missing, spark: {app: in}, env: {PATH: /nowhere}}
`)
	for i, wants := range [][]string{
		{"mapper exited with code 3", "bad record", filepath.Join(r.flow.Dir, "in") + " bytes 0-4"},
		{"mapper exited with code 1", "ok_exit: [0, 1]"},
		{`of the key 'a' is not a number`},
		{"spark-submit exited with code 127", "bootstrap action"},
	} {
		_, err := r.submit(t.Context(), r.flow.Steps[i])
		r.wantFailure(err, task.Program, wants...)
	}
}

// stuckRig has a mapper that holds a named pipe open for as long as it lives.
func stuckRig(t *testing.T) (r *rig, start func(context.Context) (pipe *os.File, result chan error)) {
	fifo := filepath.Join(t.TempDir(), "alive")
	r = oneStepRig(t, "steps: [{name: stuck, input: in, mapper: exec sleep 60 5>"+fifo+"}]")
	r.must(syscall.Mkfifo(fifo, 0o600))
	return r, func(ctx context.Context) (*os.File, chan error) {
		result := make(chan error, 1)
		go func() {
			_, err := r.submit(ctx, r.flow.Steps[0])
			result <- err
		}()
		pipe, err := os.Open(fifo)
		r.must(err)
		t.Cleanup(func() { _ = pipe.Close() })
		return pipe, result
	}
}

func TestCancellingStopsTheStep(t *testing.T) {
	r, start := stuckRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	pipe, result := start(ctx)
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	_, _ = pipe.Read(make([]byte, 1)) // It returns when the mapper has gone.
	if r.server.Calls("CancelSteps") != 1 {
		t.Error("the step was not cancelled once")
	}
	r.wantClosed("TERMINATED", 1)
}

func TestAClusterThatDies(t *testing.T) {
	r, start := stuckRig(t)
	_, result := start(t.Context())
	r.server.Kill()
	r.wantFailure(<-result, task.Fatal, "The primary node was terminated", "jobflow resume")
	r.wantClosed("TERMINATED_WITH_ERRORS", 1)
}
