package worker

import (
	"context"
	"errors"
	"sync"

	"github.com/jobflow/jobflow/flow/crate"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// cachedObjects is how many of a run's stored jobs and crates are remembered.
const cachedObjects = 16

// jobs reads one run's jobs from the root. Attempts that need the same object share a read.
type jobs struct {
	store infra.Reader
	root  layout.Root
	run   string

	mu    sync.Mutex
	reads map[source]func() (crate.Crate, error)
}

// source names a crate, or else a job that is stored by itself.
type source struct{ user, crate, job string }

func newJobs(store infra.Reader, root layout.Root, run string) *jobs {
	return &jobs{store: store, root: root, run: run, reads: map[source]func() (crate.Crate, error){}}
}

func (j *jobs) get(ctx context.Context, user string, errand task.Errand) (*steps.Job, error) {
	from := source{user: user, crate: errand.Crate}
	if from.crate == "" {
		from.job = errand.Attempt.Job
	}
	stored, err := j.reader(ctx, from)()
	if err != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.reads, from)
		return nil, err
	}
	job, err := stored.Job(errand.Attempt.Job)
	if err == nil && (job.Run != j.run || job.InPlace || job.OnCluster) {
		return nil, errors.New("the task's job is not one that this run gives to a fleet")
	}
	return job, err
}

func (j *jobs) reader(ctx context.Context, from source) func() (crate.Crate, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.reads[from] == nil {
		if len(j.reads) >= cachedObjects {
			clear(j.reads)
		}
		j.reads[from] = sync.OnceValues(func() (crate.Crate, error) { return crate.Read(ctx, j.store, j.root, from.user, from.crate, from.job) })
	}
	return j.reads[from]
}
