package prepare

import (
	"context"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/cache"
)

func isCached(job *steps.Job) bool {
	return job.Step.MapReduce != nil && job.Step.MapReduce.Cache && !job.OnCluster
}

// planCached plans a job that may reuse work, and uploads only the inputs that it will read.
func (p *Preparer) planCached(ctx context.Context, job *steps.Job, files []task.File, lane string, slots int) (steps.Plan, error) {
	files = slices.Clone(files)
	cache.Stamp(files)
	kept := cache.Cache{Store: p.store, Root: p.root}
	if err := cache.Digest(ctx, p.store, files, p.made); err != nil {
		return nil, err
	} else if err := kept.NoteMentions(ctx, job.Artifacts); err != nil {
		return nil, err
	}
	kind := p.kinds.For(job)
	plan, err := kind.Plan(ctx, job, files, slots)
	reuser, reuses := plan.(steps.Reuser)
	if err != nil || !reuses {
		return plan, err
	}
	entries, unread := reuser.Reuse()
	if len(entries) > 0 {
		// Without the note, gc only removes the entries sooner.
		_ = kept.NoteUse(ctx, entries)
	}
	if lane == machine.Here || !slices.ContainsFunc(files, isLocalFile) {
		return plan, nil
	}
	for i, file := range files {
		files[i].Withheld = unread[i] && isLocalFile(file) && !job.Wary
	}
	if files, err = p.uploader.Upload(ctx, files); err != nil {
		return nil, err
	}
	return kind.Plan(ctx, job, files, slots)
}

func isLocalFile(file task.File) bool { return !infra.IsRemote(file.Path) }

func (p *Preparer) noteOutput(output string, written bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.written[output] = written
}

// made reports whether a file is in an output of this run.
func (p *Preparer) made(location string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for end := len(location); end > 0; end = strings.LastIndexByte(location[:end], '/') {
		if p.written[location[:end]] {
			return true
		}
	}
	return false
}
