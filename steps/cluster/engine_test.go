package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

func inRegion(t *testing.T, test func(*testing.T, *region)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRegion(t)) })
}

func mustRun(t *testing.T, e *Engine, number int) {
	t.Helper()
	output, err := run(t.Context(), e, countJob(number))
	if err != nil || len(output.Parts) != 1 || output.Parts[0].Name != "part-00000" || output.Counters["g"]["n"] != 1 {
		t.Errorf("job %d gave %+v, %v", number, output, err)
	}
}

func mustFail(t *testing.T, e *Engine, number int, class task.Class, want string) {
	t.Helper()
	_, err := run(t.Context(), e, countJob(number))
	if failure, ok := errors.AsType[*task.Failure](err); !ok || failure.Class != class || !strings.Contains(failure.Message, want) {
		t.Errorf("job %d gave %#v; want a %s failure with %q", number, err, class, want)
	}
}

func (r *region) close(e *Engine) {
	r.t.Helper()
	if err := e.Close(r.t.Context()); err != nil {
		r.t.Error(err)
	}
	r.change(func() {
		for _, c := range r.clusters {
			if c.ended() == (c.ID == r.flow.EMR.Cluster) {
				r.t.Errorf("after Close, %s is %s", c.ID, c.State)
			}
		}
	})
}

func TestFaultyCallsMakeOneClusterAndOneStep(t *testing.T) {
	for name, faults := range map[string][]error{
		"none":            nil,
		"throttled":       slices.Repeat([]error{ErrThrottled}, 12),
		"a lost reply":    {ErrNoReply},
		"a lost request":  {errDropped},
		"one after other": {ErrThrottled, errDropped, ErrNoReply},
	} {
		t.Run(name, func(t *testing.T) {
			inRegion(t, func(t *testing.T, r *region) {
				r.lag = 20 * time.Second
				for _, operation := range []string{"start", "add", "describe", "list", "end"} {
					r.faults[operation] = faults
				}
				e := r.engine()
				mustRun(t, e, 1)
				r.close(e)
				r.wantMade(1, 1)
			})
		})
	}
}

// dying is a store whose process is killed at its nth write.
type dying struct {
	infra.Store
	mu   sync.Mutex
	left int
	api  *region
}

var errKilled = errors.New("killed")

func (d *dying) Put(ctx context.Context, path string, body []byte, w infra.Write) (infra.Object, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.left--; d.left < 0 {
		d.api.change(func() { d.api.faults["describe"] = slices.Repeat([]error{errKilled}, 1000) })
		return infra.Object{}, errKilled
	}
	return d.Store.Put(ctx, path, body, w)
}

func TestResumeAfterAKillAtEachWrite(t *testing.T) {
	for writes, killed := 0, true; killed; writes++ {
		inRegion(t, func(t *testing.T, r *region) {
			r.lag = 20 * time.Second
			first := r.engine()
			first.store = &dying{Store: r.store, left: writes, api: r}
			_, err := run(t.Context(), first, countJob(1))
			killed = err != nil
			r.change(func() { clear(r.faults) })

			second := r.engine()
			mustRun(t, second, 1)
			r.close(second)
			r.wantMade(1, 1)
		})
	}
}

func TestCloseEndsWhatAnEarlierCoordinatorStarted(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		r.close(r.engine())
		if len(r.calls) > 0 {
			t.Errorf("a run without a cluster made calls: %v", r.calls)
		}
		r.lag, r.faults["start"], r.faults["find"] = 20*time.Second, []error{ErrNoReply}, []error{errKilled}
		mustFail(t, r.engine(), 1, task.Fatal, "start an EMR cluster")
		r.close(r.engine())
		r.wantMade(1, 0)
	})
}

func TestAFinishedStepOutlivesItsCluster(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		mustRun(t, r.engine(), 1)
		r.change(func() { r.end("j-1", "USER_REQUEST") })
		mustRun(t, r.engine(), 1)
		r.wantMade(1, 1)

		if err := r.store.DeleteFolder(t.Context(), countJob(1).Scratch); err != nil {
			t.Fatal(err)
		}
		mustRun(t, r.engine(), 1)
		r.wantMade(2, 2)
	})
}

func TestAFailedOrEditedJobIsSubmittedAgain(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		r.exit = 1
		mustFail(t, r.engine(), 1, task.Program, "hadoop-streaming exited with code 1")
		r.change(func() { r.exit = 0 })
		mustRun(t, r.engine(), 1)
		edited := countJob(1)
		edited.Step.MapReduce.Reducer.Shell = "uniq"
		if _, err := run(t.Context(), r.engine(), edited); err != nil {
			t.Error(err)
		}
		r.wantMade(1, 3)
	})
}

func TestCancellingCancelsTheSteps(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		ctx, cancel := context.WithTimeout(t.Context(), stepTime/2)
		defer cancel()
		r.faults["cancel"] = []error{errDropped}
		e := r.engine()
		var jobs sync.WaitGroup
		for number := range 20 {
			jobs.Go(func() {
				if _, err := run(ctx, e, countJob(number)); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("job %d: %v", number, err)
				}
			})
		}
		jobs.Wait()
		r.change(func() {
			if slices.ContainsFunc(r.steps, func(s *thing) bool { return s.State != "CANCELLED" }) || len(r.calls["cancel"]) != 2 {
				t.Errorf("not all steps were cancelled, in %d calls", len(r.calls["cancel"]))
			}
		})
		mustRun(t, r.engine(), 1)
		r.wantMade(1, 21)
	})
}

// cancelAmid cancels a running job once an operation has begun to fail. It returns how long the job then took to end, and what it said.
func (r *region) cancelAmid(operation string, fault error) (took time.Duration, said string) {
	cancelled := time.Now().Add(5 * time.Minute)
	ctx, cancel := context.WithDeadline(r.t.Context(), cancelled)
	defer cancel()
	time.AfterFunc(4*time.Minute, func() { r.change(func() { r.faults[operation] = slices.Repeat([]error{fault}, 1000) }) })
	e := r.engine()
	e.config.Say = func(text string) { r.change(func() { said += text + "\n" }) }
	if _, err := run(ctx, e, countJob(1)); !errors.Is(err, context.DeadlineExceeded) {
		r.t.Errorf("the job gave %v", err)
	}
	return time.Since(cancelled), said
}

func TestThrottledPollsDoNotLeaveACancelledStepRunning(t *testing.T) {
	for _, operation := range []string{"describe", "list"} {
		inRegion(t, func(t *testing.T, r *region) {
			r.cancelAmid(operation, ErrThrottled)
			r.change(func() {
				if state := r.steps[0].State; state != "CANCELLED" {
					t.Errorf("with %s throttled, the step is %s", operation, state)
				}
			})
		})
	}
}

func TestAStepThatCannotBeCancelledIsNamedWithinAMinute(t *testing.T) {
	for _, fault := range []error{ErrThrottled, errors.New("access denied")} {
		inRegion(t, func(t *testing.T, r *region) {
			if took, said := r.cancelAmid("cancel", fault); took > time.Minute || !strings.Contains(said, "cancel-steps --cluster-id j-1 --step-ids s-1") {
				t.Errorf("%v: after %s it had said:\n%s", fault, took, said)
			}
		})
	}
}

func TestAClusterThatDiesIsReplacedOnlyByAResume(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		time.AfterFunc(stepTime/2, func() { r.change(func() { r.end("j-1", "INSTANCE_FAILURE") }) })
		e := r.engine()
		mustFail(t, e, 1, task.Fatal, "j-1 is TERMINATED: because of INSTANCE_FAILURE")
		mustFail(t, e, 2, task.Fatal, "INSTANCE_FAILURE")
		r.wantMade(1, 1)
		mustRun(t, r.engine(), 1)
		r.wantMade(2, 2)
	})
}

func TestAClusterThatIdledOutIsReplaced(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		e := r.engine()
		mustRun(t, e, 1)
		r.change(func() { r.end("j-1", "USER_REQUEST") })
		mustRun(t, e, 2)
		r.close(e)
		r.wantMade(2, 2)
	})
}

func TestAJoinedClusterIsNeverEndedOrReplaced(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		r.clusters, r.flow.EMR.Cluster = []*thing{{Status: Status{ID: "j-theirs", State: "WAITING"}}}, "j-theirs"
		r.faults["add"] = []error{ErrFull, ErrFull}
		e := r.engine()
		mustRun(t, e, 1)
		r.close(e)
		r.change(func() { r.end("j-theirs", "USER_REQUEST") })
		mustFail(t, e, 2, task.Fatal, "j-theirs is TERMINATED")
		r.wantMade(1, 1)
	})
}

func TestManyJobsStayWithinEMRsLimits(t *testing.T) {
	inRegion(t, func(t *testing.T, r *region) {
		const count = maxActiveSteps + 20
		e := r.engine()
		var jobs sync.WaitGroup
		for number := range count {
			jobs.Go(func() { mustRun(t, e, number) })
		}
		jobs.Wait()
		r.wantMade(1, count)
		for operation, times := range r.calls {
			// EMR's bucket holds 10 calls, and gains one every 2 s.
			tokens := 10.0
			for i, at := range times {
				if tokens = min(10, tokens+at.Sub(times[max(0, i-1)]).Seconds()/2) - 1; tokens < 0 {
					t.Fatalf("call %d of %s would be throttled", i, operation)
				}
			}
		}
	})
}
