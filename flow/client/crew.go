package client

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/notify"
	"github.com/jobflow/jobflow/flow/prepare"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra/awsconfig"
	"github.com/jobflow/jobflow/infra/emr"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/cluster"
	"github.com/jobflow/jobflow/steps/process"
)

// ErrStepDown is the cause with which to cancel a run's context so that the run is
// left to be resumed, not cancelled.
var ErrStepDown = coordinator.ErrStepDown

// closingTime bounds what is done after a run has ended.
const closingTime = 2 * time.Minute

// Handle is a run that this process coordinates.
type Handle struct {
	// ID is the run's id.
	ID   string
	done chan struct{}
	run  *Run
	err  error
}

// Wait returns the run once it has ended. An error means that this process could
// not see it through, and that it can be resumed.
func (h *Handle) Wait() (*Run, error) {
	<-h.done
	return h.run, h.err
}

// crew is everything that one run's coordinator works with.
type crew struct {
	coordinator.Config
	client *Client
	kinds  steps.Kinds
	// cluster is nil off EMR.
	cluster *cluster.Engine
	// webhook is nil if the run's end is not to be reported.
	webhook *notify.Webhook
}

func (c *Client) newCrew(ctx context.Context, id string, submission history.Submission, observer Observer) (*crew, error) {
	w := &crew{client: c, kinds: c.kinds, Config: coordinator.Config{
		Root: c.root, Store: c.store, Queues: c.queues, Grow: c.grow,
		Observer: cmp.Or[Observer](observer, silence{}),
		// A worker's slots are its fleet's already.
		Assist: c.root.Remote() && c.options.Slots > 0 && !submission.Detached,
	}}
	if submission.Engine == history.EMR {
		config, err := awsconfig.Load(ctx)
		if err != nil {
			return nil, err
		}
		f, err := c.withStackRoles(ctx, submission.Flow, submission.Fleet)
		if err != nil {
			return nil, err
		}
		pace, err := emrPace()
		if err != nil {
			return nil, err
		}
		w.cluster = cluster.New(emr.New(config), c.store, cluster.Config{
			Pace: pace,
			Root: string(c.root), Run: id, Flow: f, Say: w.Observer.Say,
			Bootstrap: func(ctx context.Context) (steps.Bootstrap, error) { return w.Preparer.Bootstrap(ctx) },
		})
		w.kinds.Cluster = w.cluster
	}
	w.Preparer = c.preparer(id, submission, w.kinds)
	return w, nil
}

func (c *Client) preparer(id string, submission history.Submission, kinds steps.Kinds) *prepare.Preparer {
	p := prepare.New(c.store, c.root, id, submission, kinds)
	if dir, err := c.hostFolder(); err == nil {
		p.RememberIn(filepath.Join(dir, "digests"))
	}
	return p
}

// emrPace suits the calls to an account whose rate limits are not EMR's usual ones.
func emrPace() (time.Duration, error) {
	pace, err := time.ParseDuration(cmp.Or(os.Getenv("JOBFLOW_EMR_PACE"), "0s"))
	if err != nil || pace < 0 {
		return 0, fmt.Errorf("JOBFLOW_EMR_PACE is %q, not a time such as 2s", os.Getenv("JOBFLOW_EMR_PACE"))
	}
	return pace, nil
}

// start takes charge of the run, once this machine is known to be able to, and coordinates it.
func (w *crew) start(ctx context.Context, take func() (*coordinator.Charge, error)) (_ *Handle, err error) {
	if w.Executor, err = w.client.executor(ctx); err != nil {
		return nil, err
	}
	w.Executor.Kinds = w.kinds
	if !w.Root.Remote() {
		process.Expect()
	}
	charge, err := take()
	if err != nil {
		return nil, err
	}
	w.findWebhook(charge.Run)
	handle := &Handle{ID: charge.Run.ID, run: charge.Run, done: make(chan struct{})}
	go func() {
		defer close(handle.done)
		if handle.err = coordinator.Run(ctx, w.Config, charge); handle.err == nil {
			w.close(ctx, charge.Run)
		}
	}()
	return handle, nil
}

// close does what follows the end of a run. Nothing here changes how it ended.
func (w *crew) close(ctx context.Context, run *Run) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closingTime)
	defer cancel()
	if w.cluster != nil {
		if err := w.cluster.Close(ctx); err != nil {
			w.Observer.Say("could not end the cluster, which will end itself when idle: " + err.Error())
		}
	}
	w.notify(ctx, run)
}

type silence struct{}

func (silence) Recorded(*Run, history.Record)    {}
func (silence) Progressed(string, task.Progress) {}
func (silence) Tick()                            {}
func (silence) Say(string)                       {}
