package prepare

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/jobflow/jobflow/flow/crate"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// restore loads an earlier coordinator's job. One that is gone or damaged is planned
// again. A store that does not answer is an error, so that the job keeps its finished tasks.
func (p *Preparer) restore(ctx context.Context, crateName, id string) (ready Ready, restored bool, err error) {
	if id == "" {
		return Ready{}, false, nil
	}
	store := &watchedReader{Reader: p.store}
	job, crateName, err := crate.LoadJob(ctx, store, p.root, p.submission.User, crateName, id)
	if err != nil {
		return Ready{}, false, store.fault
	}
	plan, err := steps.LoadPlan(ctx, store, p.kinds.For(job), job)
	return Ready{Job: job, Plan: plan, Saved: true, Crate: crateName}, err == nil, store.fault
}

// watchedReader remembers why an object that may well exist could not be opened.
type watchedReader struct {
	infra.Reader
	fault error
}

func (r *watchedReader) Open(ctx context.Context, path string, span infra.Range) (io.ReadCloser, infra.Object, error) {
	body, object, err := r.Reader.Open(ctx, path, span)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.fault = err
	}
	return body, object, err
}
