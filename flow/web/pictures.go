package web

import (
	"context"
	"slices"
	"sync"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
)

// The cache holds at most this many runs and records, but always the run last asked for.
const (
	mostPictures = 32
	mostRecords  = 1_000_000
)

// picture is a run as far as its journal has been read.
type picture struct {
	mu sync.Mutex
	*history.Run
	position *journal.Journal
	// counting holds the counters so far of each step whose job has not ended.
	counting map[string]flow.Counters
	// records belongs to the cache's lock.
	records int
}

func (p *picture) note(record history.Record) {
	switch {
	case record.Result != nil && record.Result.Output != nil:
		counters := p.counting[record.Path]
		counters.Merge(record.Result.Output.Counters)
		p.counting[record.Path] = counters
	case record.Planned != nil, record.Finished != nil && record.Finished.State == flow.Succeeded:
		delete(p.counting, record.Path)
	}
}

// pictures follows the journals of the runs that people are looking at.
type pictures struct {
	store       infra.Store
	root        layout.Root
	mostRecords int

	mu sync.Mutex
	// recent has the latest first.
	recent []*picture
}

func newPictures(store infra.Store, root layout.Root, mostRecords int) *pictures {
	return &pictures{store: store, root: root, mostRecords: mostRecords}
}

// with reads what is new in a run's journal, and lends the picture to use.
func (c *pictures) with(ctx context.Context, id string, use func(*picture) error) error {
	p := c.find(id)
	p.mu.Lock()
	defer p.mu.Unlock()
	added := 0
	// A long first reading is finished even if its reader has gone, for the next one.
	err := p.position.CatchUp(context.WithoutCancel(ctx), p.Run, func(record history.Record) {
		added++
		p.note(record)
	})
	c.account(p, added, err != nil)
	if err != nil {
		return err
	}
	return use(p)
}

func (c *pictures) find(id string) *picture {
	c.mu.Lock()
	defer c.mu.Unlock()
	var p *picture
	if at := slices.IndexFunc(c.recent, func(p *picture) bool { return p.ID == id }); at >= 0 {
		p = c.recent[at]
		c.recent = slices.Delete(c.recent, at, at+1)
	} else {
		p = &picture{Run: history.New(id), position: journal.Open(c.store, c.root, id), counting: map[string]flow.Counters{}}
	}
	c.recent = slices.Insert(c.recent, 0, p)
	return p
}

// account notes a picture's growth, and drops what no longer fits.
func (c *pictures) account(p *picture, added int, spoilt bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.records += added
	kept, records := 0, 0
	c.recent = slices.DeleteFunc(c.recent, func(other *picture) bool {
		if other == p && spoilt || kept > 0 && (kept >= mostPictures || records+other.records > c.mostRecords) {
			return true
		}
		kept, records = kept+1, records+other.records
		return false
	})
}
