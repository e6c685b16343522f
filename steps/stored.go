package steps

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// The objects in a job's staging folder.
const (
	// JobName is the one that holds the Job.
	JobName  = "job.json"
	planName = "splits"
)

// Save writes a job and its plan to the staging area. They are not synced: a job
// that a power cut takes away is planned again.
func Save(ctx context.Context, store infra.Writer, job *Job, plan Plan) error {
	folder := layout.Root(job.Root).Staging(job.User, job.ID)
	var group errgroup.Group
	group.Go(func() error {
		encoded, err := plan.Encode()
		if err == nil && encoded != nil {
			_, err = store.Put(ctx, infra.Join(folder, planName), encoded, infra.Write{Volatile: true})
		}
		return err
	})
	group.Go(func() error {
		_, err := task.Write(ctx, store, infra.Join(folder, JobName), job, infra.Write{Volatile: true})
		return err
	})
	return group.Wait()
}

// LoadJob reads a job from the staging area.
func LoadJob(ctx context.Context, store infra.Reader, root layout.Root, user, id string) (*Job, error) {
	job, _, err := task.Read[Job](ctx, store, infra.Join(root.Staging(user, id), JobName))
	return &job, err
}

// LoadPlan reads a job's plan from the staging area.
func LoadPlan(ctx context.Context, store infra.Reader, kind Kind, job *Job) (Plan, error) {
	if job.Step.MapReduce == nil && !job.OnCluster {
		return kind.Restore(job, nil)
	}
	encoded, _, err := infra.ReadAll(ctx, store, infra.Join(layout.Root(job.Root).Staging(job.User, job.ID), planName))
	if err != nil && !job.OnCluster {
		return nil, err
	}
	return kind.Restore(job, encoded)
}
