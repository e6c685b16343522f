// Package crate stores the jobs of many commands in one object, so that a step with
// thousands of items does not cost a write and a read for each.
//
// A crate lies in the staging folder of its first job, whose id is its name.
package crate

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// FileName is a crate's name inside a staging folder.
const FileName = "jobs.json"

// Crate is the jobs of one object.
type Crate []steps.Job

// Read returns the jobs of the crate with that name. With no name, the job id is stored by itself.
func Read(ctx context.Context, store infra.Reader, root layout.Root, user, name, id string) (Crate, error) {
	if name == "" {
		job, err := steps.LoadJob(ctx, store, root, user, id)
		return Crate{*job}, err
	}
	jobs, _, err := task.Read[Crate](ctx, store, infra.Join(root.Staging(user, name), FileName))
	return jobs, err
}

// Decode returns the jobs in the bytes of a stored crate, or of a job that is stored by itself.
func Decode(location string, data []byte) (Crate, error) {
	if path.Base(location) == FileName {
		return task.Decode[Crate](data)
	}
	job, err := task.Decode[steps.Job](data)
	return Crate{job}, err
}

// Job returns one of the jobs, or an fs.ErrNotExist.
func (c Crate) Job(id string) (*steps.Job, error) {
	if at := slices.IndexFunc(c, func(job steps.Job) bool { return job.ID == id }); at >= 0 {
		return &c[at], nil
	}
	return nil, fmt.Errorf("the stored job %s: %w", id, fs.ErrNotExist)
}

// LoadJob reads one job, and returns the name of the crate that it was in, if any.
// One that is not in the named crate may have been stored again by itself.
func LoadJob(ctx context.Context, store infra.Reader, root layout.Root, user, name, id string) (job *steps.Job, in string, err error) {
	jobs, err := Read(ctx, store, root, user, name, id)
	if err == nil {
		job, err = jobs.Job(id)
	}
	if err != nil && name != "" {
		if alone, err := steps.LoadJob(ctx, store, root, user, id); err == nil {
			return alone, "", nil
		}
	}
	return job, name, err
}
