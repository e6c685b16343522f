package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// started is stored before a cluster is asked for, and again with its id, so that a
// later coordinator of the run finds that cluster.
type started struct {
	ID string `json:"id,omitempty"`
}

func (e *Engine) startedPath() string { return infra.Join(e.folder(), "cluster.json") }

// attach returns the poller of a live cluster, which it starts or joins if need be.
func (e *Engine) attach(ctx context.Context) (*poller, error) {
	if err := e.attaching.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer e.attaching.Release(1)
	if failure := e.died.Load(); failure != nil {
		return nil, failure
	}
	id, err := e.liveCluster(ctx)
	if err != nil {
		return nil, err
	}
	if e.poller == nil || e.poller.cluster != id {
		e.poller = &poller{engine: e, cluster: id, watchers: map[string]*watcher{}}
	}
	return e.poller, nil
}

func (e *Engine) liveCluster(ctx context.Context) (string, error) {
	joined := e.config.Flow.EMR.Cluster
	record, asked := started{ID: joined}, false
	if joined == "" {
		var err error
		if record, asked, err = load[started](ctx, e.store, e.startedPath()); err != nil {
			return "", err
		}
	}
	if record.ID == "" {
		return e.start(ctx, asked)
	}
	status, err := e.describe(ctx, record.ID)
	if err != nil || !status.ended() {
		return record.ID, err
	}
	// A cluster is replaced on a resume, or if it idled out while the run did other things.
	idledOut := status.Code == "USER_REQUEST" || status.Code == "ALL_STEPS_COMPLETED"
	if joined != "" || e.poller != nil && (!idledOut || e.poller.busy()) {
		return "", e.clusterFailure(ctx, status)
	}
	e.say("EMR cluster %s is %s", record.ID, status)
	return e.start(ctx, false)
}

func (p *poller) busy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.watchers) > 0
}

func (e *Engine) start(ctx context.Context, doubt bool) (string, error) {
	if err := e.storeBootstrap(ctx); err != nil {
		return "", err
	}
	if err := save(ctx, e.store, e.startedPath(), started{}); err != nil {
		return "", err
	}
	id, err := e.clusterCreation().run(ctx, doubt)
	if err != nil {
		return "", e.startFailure(ctx, err)
	}
	e.say("started EMR cluster %s, which takes some minutes to come up", id)
	return id, save(context.WithoutCancel(ctx), e.store, e.startedPath(), started{ID: id})
}

// startFailure keeps the record only if a cluster may exist, so that Close need not search in vain.
func (e *Engine) startFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	failure := &task.Failure{
		Class:   task.Fatal,
		Message: "start an EMR cluster: " + err.Error(),
		Hint:    "check the emr: block; its roles must exist, and `jobflow infra up --emr` makes some",
	}
	e.died.Store(failure)
	if !errors.Is(err, ErrNoReply) {
		return errors.Join(failure, e.store.Delete(ctx, infra.Object{Path: e.startedPath()}))
	}
	return failure
}

func (e *Engine) clusterCreation() creation {
	return creation{
		caller: e.others,
		create: func(ctx context.Context) (string, error) { return e.api.StartCluster(ctx, e.clusterRequest()) },
		find: func(ctx context.Context) (string, error) {
			ids, err := e.findClusters(ctx)
			if len(ids) == 0 {
				return "", err
			}
			return ids[0], nil
		},
	}
}

func (e *Engine) findClusters(ctx context.Context) (ids []string, err error) {
	err = e.others.repeat(ctx, func() (err error) {
		ids, err = e.api.FindClusters(ctx, e.clusterName())
		return err
	})
	return ids, err
}

func (e *Engine) describe(ctx context.Context, id string) (status Status, err error) {
	err = e.describes.repeat(ctx, func() (err error) {
		status, err = e.api.DescribeCluster(ctx, id)
		return err
	})
	return status, err
}

// clusterFailure explains a cluster's end, and makes every later job of this coordinator fail the same way.
func (e *Engine) clusterFailure(ctx context.Context, cluster Status) *task.Failure {
	failure := &task.Failure{
		Class:   task.Fatal,
		Message: fmt.Sprintf("EMR cluster %s is %s", cluster.ID, cluster),
		Hint:    "`jobflow resume` starts a new cluster and repeats no finished step",
	}
	if e.config.Flow.EMR.Cluster != "" {
		failure.Hint = "name a running cluster in emr.cluster, or remove that key to start one"
	}
	// Without its report, which a machine may not have lived to send, EMR's reason stands.
	if cluster.Code == "BOOTSTRAP_FAILURE" {
		if action, err := readReport(ctx, e.store, e.bootstrapReportPath()); err == nil {
			failure.Message = fmt.Sprintf("bootstrap action %s exited with code %d, and %s", action.name, action.exit, failure.Message)
			failure.Stderr = action.lastLines()
			failure.Hint = "on EMR an action runs as the user hadoop, who may use sudo, before Hadoop and Spark are installed"
		}
	}
	e.died.Store(failure)
	return failure
}

// Close ends the cluster that this run started, whichever of its coordinators did so.
// It never ends one that was joined. Call it when the run has ended, with a live context.
func (e *Engine) Close(ctx context.Context) error {
	if err := e.attaching.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.attaching.Release(1)
	record, asked, err := load[started](ctx, e.store, e.startedPath())
	if !asked || err != nil {
		return err
	}
	if record.ID == "" {
		if record.ID, err = e.clusterCreation().look(ctx); err != nil {
			return fmt.Errorf("look for an EMR cluster named %q, to end it: %w", e.clusterName(), err)
		}
	}
	// The search by name catches a twin that a listing hid for too long.
	ids, findErr := e.findClusters(ctx)
	if record.ID != "" && !slices.Contains(ids, record.ID) {
		ids = append(ids, record.ID)
	}
	if len(ids) > 0 {
		if err := e.others.repeat(ctx, func() error { return e.api.EndClusters(ctx, ids) }); err != nil {
			return fmt.Errorf("end EMR cluster %s, which otherwise ends after %d idle minutes: %w", ids[0], idleSeconds/60, err)
		}
		e.say("ended EMR cluster %s", ids[0])
	}
	if findErr != nil {
		return findErr
	}
	return e.store.Delete(ctx, infra.Object{Path: e.startedPath()})
}

func load[T any](ctx context.Context, store infra.Store, path string) (record T, found bool, err error) {
	record, _, err = task.Read[T](ctx, store, path)
	if errors.Is(err, fs.ErrNotExist) {
		return record, false, nil
	}
	return record, err == nil, err
}

func save[T any](ctx context.Context, store infra.Store, path string, record T) error {
	_, err := task.Write(ctx, store, path, record, infra.Write{})
	return err
}
