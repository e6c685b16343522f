package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
)

// Last stands in place of a run's id for the latest run under the root.
const Last = "last"

// headBatch is how many heads are read at once.
const headBatch = 32

// Filter selects runs. The zero value selects all.
type Filter struct {
	// Name is the flow's.
	Name  string
	User  string
	State flow.State
	Since time.Time
	// Before keeps only the runs whose id sorts before this one, for paging.
	Before string
	// Limit, if above 0, is the most to return.
	Limit int
}

func (f Filter) admits(head Head) bool {
	return head.ID != "" && (f.Name == "" || f.Name == head.Name) && (f.User == "" || f.User == head.User) &&
		(f.State == "" || f.State == head.State) && !head.Started.Before(f.Since)
}

// runIDs returns the ids of the root's runs, newest first.
func (c *Client) runIDs(ctx context.Context) ([]string, error) {
	ids, err := journal.RunIDs(ctx, c.store, c.root)
	slices.Reverse(ids)
	return ids, err
}

// List returns the runs that a filter selects, newest first.
func (c *Client) List(ctx context.Context, filter Filter) ([]Head, error) {
	ids, err := c.runIDs(ctx)
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return filter.Before != "" && id >= filter.Before })
	selected := []Head{}
	for len(ids) > 0 {
		batch := ids[:min(len(ids), headBatch)]
		if filter == (Filter{Limit: 1}) {
			batch = ids[:1]
		}
		ids = ids[len(batch):]
		heads := make([]Head, len(batch))
		var group errgroup.Group
		for i, id := range batch {
			group.Go(func() (err error) {
				// A folder with no journal is a run that is being submitted or removed.
				if heads[i], err = journal.ReadHead(ctx, c.store, c.root, id); errors.Is(err, fs.ErrNotExist) {
					return nil
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		selected = append(selected, slices.DeleteFunc(heads, func(head Head) bool { return !filter.admits(head) })...)
		if filter.Limit > 0 && len(selected) >= filter.Limit {
			return selected[:filter.Limit], nil
		}
	}
	return selected, nil
}

// Head returns a run in brief. The id may be Last. An unknown run is an fs.ErrNotExist.
func (c *Client) Head(ctx context.Context, id string) (Head, error) {
	if id != Last {
		if !layout.IsName(id) {
			return Head{}, &journal.UnknownRunError{Run: id, Root: c.root}
		}
		return journal.ReadHead(ctx, c.store, c.root, id)
	}
	heads, err := c.List(ctx, Filter{Limit: 1})
	if err != nil {
		return Head{}, err
	} else if len(heads) == 0 {
		return Head{}, &journal.UnknownRunError{Run: "at all", Root: c.root}
	}
	return heads[0], nil
}

// Status returns a run as its journal has it now. The id may be Last.
func (c *Client) Status(ctx context.Context, id string) (*Run, error) {
	return c.Follow(ctx, id, func(*Run, Head) bool { return true })
}

// Follow reads a run again and again until done says so, and returns it as it then was.
func (c *Client) Follow(ctx context.Context, id string, done func(*Run, Head) bool) (*Run, error) {
	head, err := c.Head(ctx, id)
	if err != nil {
		return nil, err
	}
	run, position := history.New(head.ID), journal.Open(c.store, c.root, head.ID)
	pause, longest := 5*time.Millisecond, 100*time.Millisecond
	if c.root.Remote() {
		pause, longest = 50*time.Millisecond, time.Second
	}
	for ; ; pause = min(pause+pause/8, longest) {
		if err := position.CatchUp(ctx, run, nil); err != nil {
			return nil, err
		} else if done(run, head) {
			return run, nil
		} else if err := infra.Sleep(ctx, pause); err != nil {
			return nil, err
		} else if head, err = c.Head(ctx, head.ID); err != nil {
			return nil, err
		}
	}
}

// Await returns a run, whoever coordinates it, once it has ended or else once the
// named top-level steps have. A run that nobody will take over is an error.
func (c *Client) Await(ctx context.Context, id string, steps ...string) (*Run, error) {
	return c.await(ctx, id, func(run *Run) bool {
		return len(steps) > 0 && !slices.ContainsFunc(steps, func(name string) bool { return run.Step(name) == nil || !run.Step(name).State.Ended() })
	})
}

func (c *Client) await(ctx context.Context, id string, enough func(*Run) bool) (*Run, error) {
	var stranded bool
	run, err := c.Follow(ctx, id, func(run *Run, head Head) bool {
		if run.State.Ended() || enough(run) {
			return true
		}
		stranded = head.Abandoned && !run.Submission.Detached
		return stranded
	})
	if err == nil && stranded {
		err = fmt.Errorf("run %s has lost its coordinator: go on with jobflow resume %[1]s", run.ID)
	}
	return run, err
}
