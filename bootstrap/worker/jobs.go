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
	reads map[source]*read
}

// source names a crate, or else a job that is stored by itself.
type source struct{ user, crate, job string }

// read is the fetching of one object. jobs and err are set before done is closed.
type read struct {
	done chan struct{}
	jobs crate.Crate
	err  error
}

func newJobs(store infra.Reader, root layout.Root, run string) *jobs {
	return &jobs{store: store, root: root, run: run, reads: map[source]*read{}}
}

func (j *jobs) get(ctx context.Context, user string, errand task.Errand) (*steps.Job, error) {
	from := source{user: user, crate: errand.Crate}
	if from.crate == "" {
		from.job = errand.Attempt.Job
	}
	stored, err := j.load(ctx, from)
	if err != nil {
		return nil, err
	}
	job, err := stored.Job(errand.Attempt.Job)
	if err == nil && (job.Run != j.run || job.InPlace || job.OnCluster) {
		return nil, errors.New("the task's job is not one that this run gives to a fleet")
	}
	return job, err
}

// load reads an object unless that has been done or begun. A failure is not remembered.
func (j *jobs) load(ctx context.Context, from source) (crate.Crate, error) {
	j.mu.Lock()
	r, begun := j.reads[from]
	if !begun {
		if len(j.reads) >= cachedObjects {
			clear(j.reads)
		}
		r = &read{done: make(chan struct{})}
		j.reads[from] = r
	}
	j.mu.Unlock()
	if !begun {
		if r.jobs, r.err = crate.Read(ctx, j.store, j.root, from.user, from.crate, from.job); r.err != nil {
			j.mu.Lock()
			delete(j.reads, from)
			j.mu.Unlock()
		}
		close(r.done)
	}
	<-r.done
	return r.jobs, r.err
}
