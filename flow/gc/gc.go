// Package gc removes from a root what no run needs any more. It never touches an
// output's files, and is safe beside runs and other passes.
package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/cache"
)

const day = 24 * time.Hour

// What the zero Options stand for.
const (
	DefaultResumable     = 7 * day
	DefaultKeepRuns      = 30 * day
	DefaultKeepArtifacts = 7 * day
	DefaultKeepCache     = 30 * day
	DefaultCacheSize     = 20 << 30
)

// width is how many runs or objects are worked on at once.
const width = 16

// Options says what is old enough to go. A zero field takes its default.
type Options struct {
	// Resumable is how long an unsuccessful or abandoned run keeps what a resume needs.
	Resumable time.Duration
	// KeepRuns is how long an ended run keeps its records and logs. A resumable run keeps them in any case.
	KeepRuns time.Duration
	// KeepArtifacts is how long a staged file is kept, at least, after it was last staged.
	KeepArtifacts time.Duration
	// KeepCache and CacheSize bound the cache of map output, by age and in bytes.
	KeepCache time.Duration
	CacheSize int64
	// DryRun changes nothing, and reports what would go.
	DryRun bool
}

// Kind is a sort of thing that a pass removes.
type Kind string

// The kinds. Expiry is a run that can no longer be resumed.
const (
	Expiry   Kind = "expiry"
	Scratch  Kind = "scratch"
	Upload   Kind = "upload"
	Queue    Kind = "queue"
	Run      Kind = "run"
	Artifact Kind = "artifact"
	Notice   Kind = "notice"
	Cache    Kind = "cache"
)

// Item is one thing that was removed.
type Item struct {
	Kind Kind `json:"kind"`
	// Name is a run's id, a queue's name or a location.
	Name  string `json:"name"`
	Bytes int64  `json:"bytes,omitempty"`
}

// Report is what one pass removed, or would have.
type Report struct {
	DryRun  bool   `json:"dry_run"`
	Removed []Item `json:"removed"`
}

// pass is one sweep of a root.
type pass struct {
	Options
	store  infra.Store
	queues infra.Queues
	root   layout.Root
	now    time.Time
	// runs holds the runs that had a journal when the pass looked.
	runs map[string]*run
	// resumable reads the journals of the runs that go on or may do so, once.
	resumable func() ([]*story, error)

	mu      sync.Mutex
	removed []Item
}

// Collect makes one pass over a root, whose queues are nil if it is local. It goes on
// past an error where it can, so the report holds even then.
func Collect(ctx context.Context, store infra.Store, queues infra.Queues, root layout.Root, options Options) (Report, error) {
	p := &pass{Options: options, store: store, queues: queues, root: root, removed: []Item{}}
	p.Resumable, p.KeepRuns = cmp.Or(p.Resumable, DefaultResumable), cmp.Or(p.KeepRuns, DefaultKeepRuns)
	p.KeepArtifacts, p.KeepCache = cmp.Or(p.KeepArtifacts, DefaultKeepArtifacts), cmp.Or(p.KeepCache, DefaultKeepCache)
	p.CacheSize = cmp.Or(p.CacheSize, DefaultCacheSize)
	p.resumable = sync.OnceValues(func() ([]*story, error) { return p.readResumable(ctx) })
	err := p.check()
	if err == nil {
		err = p.sweep(ctx)
	}
	slices.SortFunc(p.removed, func(a, b Item) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name)) })
	return Report{DryRun: p.DryRun, Removed: p.removed}, err
}

func (o Options) check() error {
	if min(o.Resumable, o.KeepRuns, o.KeepCache) < 0 || o.CacheSize < 0 {
		return errors.New("an age or size cannot be negative")
	} else if o.KeepArtifacts < staging.MinAge {
		return fmt.Errorf("artifacts must be kept for at least %.0f hours, since a starting run counts on one that was staged in the last day", staging.MinAge.Hours())
	}
	return nil
}

func (p *pass) sweep(ctx context.Context) error {
	// A run has a journal before it has a queue, so listing in this order never takes a new run's for an orphan.
	left, err := p.findLeftovers(ctx)
	if err != nil {
		return err
	} else if err := p.readRuns(ctx); err != nil {
		return err
	}
	return errors.Join(
		p.expireRuns(ctx), p.tidyRuns(ctx), p.removeLeftovers(ctx, left), p.removeOld(ctx),
		p.removeNotices(ctx), p.trimCache(ctx))
}

// remove does a removal, unless this is a dry run, and notes it.
func (p *pass) remove(do func() error, items ...Item) error {
	if !p.DryRun {
		if err := do(); err != nil {
			return err
		}
	}
	p.note(items...)
	return nil
}

func (p *pass) note(items ...Item) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removed = append(p.removed, items...)
}

func (p *pass) removeObjects(ctx context.Context, kind Kind, objects []infra.Object) error {
	items, paths := make([]Item, len(objects)), make([]infra.Object, len(objects))
	for i, object := range objects {
		items[i], paths[i] = Item{Kind: kind, Name: object.Path, Bytes: object.Size}, infra.Object{Path: object.Path}
	}
	return p.remove(func() error { return p.store.Delete(ctx, paths...) }, items...)
}

func (p *pass) removeNotices(ctx context.Context) error {
	census, err := fleet.Take(ctx, p.store, p.root)
	if err != nil {
		return err
	}
	return p.removeObjects(ctx, Notice, census.Stale)
}

// trimCache keeps the most recently used entries that fit. A job that loses one makes it again.
func (p *pass) trimCache(ctx context.Context) error {
	entries, err := cache.Cache{Store: p.store, Root: p.root}.Objects(ctx)
	if err != nil {
		return err
	}
	slices.SortStableFunc(entries, func(a, b infra.Object) int { return b.Modified.Compare(a.Modified) })
	var size int64
	for i, entry := range entries {
		if size += entry.Size; size > p.CacheSize || p.now.Sub(entry.Modified) > p.KeepCache {
			defer p.removeEmptyFolders(entries[i:])
			return p.removeObjects(ctx, Cache, entries[i:])
		}
	}
	return nil
}

// removeEmptyFolders removes the local folders that held nothing but those objects.
func (p *pass) removeEmptyFolders(removed []infra.Object) {
	if p.DryRun || p.root.Remote() {
		return
	}
	folders := map[string]bool{}
	for _, object := range removed {
		folders[path.Dir(object.Path)] = true
	}
	for folder := range folders {
		infra.RemoveEmptyFolder(folder)
	}
}

// each calls do for every item, several at once, and returns the first error.
func each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(width)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}

// unlessFenced drops the error of a run that someone else has changed since it was read.
func unlessFenced(err error) error {
	if errors.Is(err, journal.ErrFenced) {
		return nil
	}
	return err
}
