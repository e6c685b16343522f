package gc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow/crate"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/flow/ticks"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// inventory is what the stored jobs and shipments say.
type inventory struct {
	// listed holds the locations of the artifacts that must stay.
	listed map[string]bool
	// replicas holds the other copies of each artifact under the root.
	replicas map[string][]string
	// spent holds the staging folders of the jobs that go.
	spent []string
}

// removeOld removes old runs last, since their jobs are what tells where their replicas are.
func (p *pass) removeOld(ctx context.Context) error {
	old := p.runsThat(p.isOld)
	artifacts, err := infra.Gather(p.store.List(ctx, p.root.Join("artifacts"), infra.Listing{}))
	if err != nil {
		return err
	}
	artifacts = slices.DeleteFunc(artifacts, func(a infra.Object) bool { return p.now.Sub(a.Modified) <= p.KeepArtifacts })
	if len(old)+len(artifacts) == 0 {
		return nil
	}
	stock, err := p.takeInventory(ctx)
	if err != nil {
		return err
	}
	artifacts = slices.DeleteFunc(artifacts, func(a infra.Object) bool { return stock.listed[a.Path] })
	artifactsErr := each(artifacts, func(a infra.Object) error { return p.removeArtifact(ctx, a, stock.replicas[a.Path]) })
	err = each(stock.spent, func(folder string) error { return p.remove(func() error { return p.store.DeleteFolder(ctx, folder) }) })
	if err == nil {
		err = each(old, func(r *run) error {
			return p.remove(func() error { return p.removeRun(ctx, r.ID) }, Item{Kind: Run, Name: r.ID})
		})
	}
	return errors.Join(artifactsErr, err)
}

// removeRun first keeps how a tick's run ended, for backfills. A removal that was cut short has done so.
func (p *pass) removeRun(ctx context.Context, id string) error {
	run, _, err := journal.Load(ctx, p.store, p.root, id)
	if err == nil {
		err = ticks.Record(ctx, p.store, p.root, run)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return journal.Remove(ctx, p.store, p.root, id)
}

func (p *pass) isOld(r *run) bool { return r.over() && p.now.Sub(r.lastActive()) > p.KeepRuns }

func (p *pass) takeInventory(ctx context.Context) (*inventory, error) {
	stock := &inventory{listed: map[string]bool{}, replicas: map[string][]string{}}
	stories, err := p.resumable()
	if err != nil {
		return nil, err
	}
	for _, s := range stories {
		if shipped := s.Submission.Shipped; shipped != nil {
			stock.add(slices.Concat(slices.Collect(maps.Values(shipped.Artifacts))...), true)
		}
	}
	objects, err := infra.Gather(p.store.List(ctx, p.root.Staging("", ""), infra.Listing{}))
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, func(o infra.Object) bool {
		return path.Base(o.Path) != steps.JobName && path.Base(o.Path) != crate.FileName
	})
	return stock, each(objects, func(object infra.Object) error { return p.inspectJobs(ctx, object, stock) })
}

func (p *pass) inspectJobs(ctx context.Context, object infra.Object, stock *inventory) error {
	data, _, err := infra.ReadAll(ctx, p.store, object.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	jobs, err := crate.Decode(object.Path, data)
	if _, newer := errors.AsType[*task.NewerFormatError](err); newer {
		return fmt.Errorf("%s: %w", object.Path, err)
	}
	// A job that a power cut has damaged is of no use to any run, and counts as having none.
	var r *run
	if len(jobs) > 0 {
		r = p.runs[jobs[0].Run]
	}
	// A job with no run may be that of one submitted during this pass.
	spent := r != nil && p.isOld(r) || r == nil && p.now.Sub(object.Modified) > day
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, job := range jobs {
		stock.add(slices.Concat(job.Artifacts, job.Bootstrap.Artifacts), !spent)
	}
	if spent {
		stock.spent = append(stock.spent, strings.TrimSuffix(object.Path, "/"+path.Base(object.Path)))
	}
	return nil
}

func (s *inventory) add(artifacts []steps.Artifact, needed bool) {
	for _, artifact := range artifacts {
		for i, location := range artifact.Copies {
			first := artifact.Copies[0]
			if s.listed[location] = s.listed[location] || needed; i > 0 && !slices.Contains(s.replicas[first], location) {
				s.replicas[first] = append(s.replicas[first], location)
			}
		}
	}
}

func (p *pass) removeArtifact(ctx context.Context, artifact infra.Object, replicas []string) (err error) {
	for _, location := range append([]string{artifact.Path}, replicas...) {
		gone := true
		if !p.DryRun {
			gone, err = staging.Remove(ctx, p.store, location, p.now.Add(-p.KeepArtifacts))
		}
		if err != nil || !gone {
			return err
		}
		p.note(Item{Kind: Artifact, Name: location, Bytes: artifact.Size})
	}
	return nil
}
