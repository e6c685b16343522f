// Package catalog keeps the heads of a root's runs in memory, for a process that asks often.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
)

const (
	// freshFor is how long one reading serves every caller.
	freshFor = 500 * time.Millisecond
	// Every run is listed once in surveyEvery; in between, only those with an id from the last recent.
	surveyEvery = time.Minute
	recent      = 5 * time.Minute
	// Runs that failed may be resumed, so a reading looks again at this many of the newest, and of the rest in turn.
	revisits        = 16
	concurrentReads = 32
)

// Catalog is safe for concurrent use.
type Catalog struct {
	store infra.Store
	root  layout.Root

	mu    sync.Mutex
	heads map[string]*journal.Head
	// sorted is replaced, never changed, and so are the heads.
	sorted         []*journal.Head
	read, surveyed time.Time
	touched        []string
	turn           int
}

// New returns a catalog that has read nothing yet.
func New(store infra.Store, root layout.Root) *Catalog {
	return &Catalog{store: store, root: root, heads: map[string]*journal.Head{}}
}

// Touch makes the next call of Heads read a run again.
func (c *Catalog) Touch(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.touched, c.read = append(c.touched, id), time.Time{}
}

// Heads returns every run, newest first, for reading only. A run whose head is damaged
// or of a later format is there as failed, with that as its error.
func (c *Catalog) Heads(ctx context.Context) ([]*journal.Head, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) < freshFor {
		return c.sorted, nil
	}
	ids, err := c.list(ctx)
	if err != nil {
		return nil, err
	}
	c.update(ctx, slices.Concat(ids, c.changeable(), c.touched))
	c.sort()
	if ctx.Err() != nil {
		c.surveyed = time.Time{}
		return nil, ctx.Err()
	}
	c.read, c.touched = time.Now(), nil
	return c.sorted, nil
}

// list returns the runs that are new. A survey also forgets those that have gone.
func (c *Catalog) list(ctx context.Context) (fresh []string, err error) {
	after, survey := "", time.Since(c.surveyed) >= surveyEvery
	if !survey {
		after = layout.NewRunID(time.Now().Add(-recent))
	}
	ids, err := journal.RunIDsAfter(ctx, c.store, c.root, after)
	if err != nil {
		return nil, err
	}
	present := make(map[string]bool, len(ids))
	for _, id := range ids {
		if present[id] = true; c.heads[id] == nil {
			fresh = append(fresh, id)
		}
	}
	if survey {
		maps.DeleteFunc(c.heads, func(id string, _ *journal.Head) bool { return !present[id] })
		c.surveyed = time.Now()
	}
	return fresh, nil
}

// changeable returns the known runs to read again.
func (c *Catalog) changeable() (ids []string) {
	var resumable []string
	for _, head := range c.sorted {
		if !head.State.Ended() {
			ids = append(ids, head.ID)
		} else if head.State != flow.Succeeded && !head.Expired {
			resumable = append(resumable, head.ID)
		}
	}
	for i := range min(revisits, len(resumable)) {
		c.turn++
		ids = append(ids, resumable[i], resumable[c.turn%len(resumable)])
	}
	return ids
}

func (c *Catalog) update(ctx context.Context, ids []string) {
	slices.Sort(ids)
	ids = slices.Compact(ids)
	heads, errs := make([]journal.Head, len(ids)), make([]error, len(ids))
	var group errgroup.Group
	group.SetLimit(concurrentReads)
	for i, id := range ids {
		group.Go(func() error {
			heads[i], errs[i] = journal.ReadHead(ctx, c.store, c.root, id)
			return nil
		})
	}
	_ = group.Wait() // Every error is in errs.
	for i, id := range ids {
		switch head := heads[i]; {
		case errs[i] == nil:
			head.Orders = history.Orders{}
			c.heads[id] = &head
		case errors.Is(errs[i], fs.ErrNotExist):
			delete(c.heads, id)
		case c.heads[id] == nil && ctx.Err() == nil:
			head.ID, head.State, head.Error = id, flow.Failed, errs[i].Error()
			c.heads[id] = &head
		}
	}
}

// sort starts from the last order, which is nearly right.
func (c *Catalog) sort() {
	unplaced := maps.Clone(c.heads)
	sorted := make([]*journal.Head, 0, len(c.heads))
	for _, old := range c.sorted {
		if head := unplaced[old.ID]; head != nil {
			sorted = append(sorted, head)
			delete(unplaced, old.ID)
		}
	}
	c.sorted = slices.Insert(sorted, 0, slices.Collect(maps.Values(unplaced))...)
	slices.SortFunc(c.sorted, func(a, b *journal.Head) int { return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(b.ID, a.ID)) })
}
