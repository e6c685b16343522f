package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps"
)

const stepTime = 30 * time.Minute

// region is an API on the fake clock. A step takes stepTime, and then leaves what its script would.
type region struct {
	t     *testing.T
	store infra.Store
	flow  flow.Flow

	mu       sync.Mutex
	clusters []*thing
	steps    []*thing
	calls    map[string][]time.Time
	// faults holds the errors of each operation's next calls. One with ErrNoReply takes effect.
	faults map[string][]error
	// lag is how long listings hide what is new.
	lag time.Duration
	// exit is how the next steps end.
	exit int
}

// errDropped is a call without a reply that never arrived.
var errDropped = fmt.Errorf("dropped: %w", ErrNoReply)

type thing struct {
	Status
	cluster string
	made    time.Time
}

func newRegion(t *testing.T) *region {
	return &region{t: t, store: memory.NewStore(), calls: map[string][]time.Time{}, faults: map[string][]error{}}
}

func (r *region) engine() *Engine {
	return New(r, r.store, Config{Root: "s3://b/root", Run: "run1", Flow: &r.flow})
}

func (r *region) call(operation string, effect func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls[operation] = append(r.calls[operation], time.Now())
	if len(r.faults[operation]) == 0 {
		return effect()
	}
	fault := r.faults[operation][0]
	r.faults[operation] = r.faults[operation][1:]
	if errors.Is(fault, ErrNoReply) && !errors.Is(fault, errDropped) {
		return errors.Join(fault, effect())
	}
	return fault
}

func (r *region) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
}

func (r *region) cluster(id string) *thing {
	return r.clusters[slices.IndexFunc(r.clusters, func(c *thing) bool { return c.ID == id })]
}

func (r *region) StartCluster(_ context.Context, request RunJobFlow) (id string, err error) {
	err = r.call("start", func() error {
		id = fmt.Sprint("j-", len(r.clusters)+1)
		r.clusters = append(r.clusters, &thing{Status: Status{ID: id, Name: request.Name, State: "WAITING"}, made: time.Now()})
		return nil
	})
	if err != nil {
		return "", err
	}
	return id, nil
}

func (r *region) FindClusters(_ context.Context, name string) (ids []string, err error) {
	err = r.call("find", func() error {
		for _, c := range r.clusters {
			if c.Name == name && !c.ended() && time.Since(c.made) >= r.lag {
				ids = append(ids, c.ID)
			}
		}
		return nil
	})
	return ids, err
}

func (r *region) DescribeCluster(_ context.Context, id string) (status Status, err error) {
	err = r.call("describe", func() error { status = r.cluster(id).Status; return nil })
	return status, err
}

func (r *region) EndClusters(_ context.Context, ids []string) error {
	return r.call("end", func() error {
		for _, id := range ids {
			r.end(id, "USER_REQUEST")
		}
		return nil
	})
}

func (r *region) end(id, code string) {
	c := r.cluster(id)
	c.State, c.Code, c.Reason = "TERMINATED", code, "because of "+code
	for _, step := range r.steps {
		if step.cluster == id && !step.ended() {
			step.State = "CANCELLED"
		}
	}
}

func (r *region) AddStep(_ context.Context, request AddJobFlowSteps) (id string, err error) {
	err = r.call("add", func() error {
		if active := slices.DeleteFunc(slices.Clone(r.steps), (*thing).ended); len(active) == maxActiveSteps {
			r.t.Error("a step was added to a full cluster")
		}
		id = fmt.Sprint("s-", len(r.steps)+1)
		step := &thing{Status{ID: id, Name: request.Steps[0].Name, State: "RUNNING"}, request.Cluster, time.Now()}
		r.steps = append(r.steps, step)
		folder, exit := strings.TrimSuffix(request.Steps[0].HadoopJarStep.Args[3], "step.sh"), r.exit
		time.AfterFunc(stepTime, func() { r.finish(step, folder, exit) })
		return nil
	})
	if err != nil {
		return "", err
	}
	return id, nil
}

func (r *region) finish(step *thing, folder string, exit int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if step.ended() {
		return
	}
	if step.State = "COMPLETED"; exit != 0 {
		step.State = "FAILED"
	}
	report := fmt.Sprintf("1\t%d\thadoop-streaming\t\nCounters: 1\n\tg\n\t\tn=1\n", exit)
	for name, text := range map[string]string{"report": report, "output/_SUCCESS": "", "output/part-00000": step.ID, "output/_temporary_$folder$": ""} {
		if _, err := r.store.Put(context.Background(), folder+name, []byte(text), infra.Write{}); err != nil {
			r.t.Error(err)
		}
	}
}

func (r *region) ListSteps(_ context.Context, query StepQuery) (page []Status, marker string, err error) {
	err = r.call("list", func() error {
		if len(query.IDs) > maxStepIDs {
			r.t.Errorf("%d ids were listed at once", len(query.IDs))
		}
		for _, step := range slices.Backward(r.steps) {
			switch {
			case query.Marker != "" && query.Marker != step.ID:
				continue
			case len(page) == 50:
				marker = step.ID
				return nil
			case step.cluster == query.Cluster && time.Since(step.made) >= r.lag && (!query.Active || !step.ended()) &&
				(query.IDs == nil || slices.Contains(query.IDs, step.ID)):
				page = append(page, step.Status)
			}
			query.Marker = ""
		}
		return nil
	})
	return page, marker, err
}

func (r *region) CancelSteps(_ context.Context, _ string, ids []string) error {
	return r.call("cancel", func() error {
		for _, step := range r.steps {
			if slices.Contains(ids, step.ID) {
				step.State = "CANCELLED"
			}
		}
		return nil
	})
}

func (r *region) wantMade(clusters, steps int) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.clusters) != clusters || len(r.steps) != steps {
		r.t.Errorf("%d clusters and %d steps were made; want %d and %d", len(r.clusters), len(r.steps), clusters, steps)
	}
}

func countJob(number int) *steps.Job {
	id := fmt.Sprintf("job_1_%04d", number)
	return &steps.Job{
		ID: id, Run: "run1", Path: "count", Root: "s3://b/root", Scratch: "s3://b/root/scratch/run1/" + id, Output: "s3://b/out",
		Step: flow.Step{Input: []flow.Input{{Path: "s3://b/in"}}, MapReduce: &flow.MapReduce{Reducer: flow.Command{Shell: "uniq -c"}}},
	}
}

func files(paths ...string) []task.File {
	all := make([]task.File, len(paths))
	for i, path := range paths {
		all[i].Object = infra.Object{Path: path, Size: 10}
	}
	return all
}

// run takes a job through its stored plan, as a resumed coordinator would.
func run(ctx context.Context, e *Engine, job *steps.Job) (task.Output, error) {
	plan, err := New(nil, nil, e.config).Plan(ctx, job, files("s3://b/in/a"), 1)
	if err != nil {
		return task.Output{}, err
	}
	encoded, err := plan.Encode()
	if err == nil {
		_, err = e.Restore(job, encoded)
	}
	if err != nil {
		return task.Output{}, err
	}
	return e.Run(ctx, &steps.Attempt{Job: job, Token: "token"})
}
