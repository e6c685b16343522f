package mapreduce

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/cache"
	"github.com/jobflow/jobflow/steps/shuffle"
	"github.com/jobflow/jobflow/steps/split"
)

// errStale ends a job whose plan cannot do without an entry that has gone.
var errStale = &task.Failure{Class: task.Stale, Message: "what the cache held for this task is gone or damaged"}

// caching reports whether the task reads and writes cache entries.
func (e *execution) caching() bool { return len(e.Work.Entries) > 0 && e.Job.Step.MapReduce.Cache }

// restorer puts an entry's content where the task's own work would have gone.
type restorer func(position int, entry *cache.Entry) (cache.Facts, error)

// restore takes what it can from the cache, and returns the positions of the entries that it could not use.
func (e *execution) restore(ctx context.Context, use restorer) (missed []int, err error) {
	found := make([]*cache.Facts, len(e.Work.Entries))
	var restoring errgroup.Group
	restoring.SetLimit(finishing)
	for position, name := range e.Work.Entries {
		restoring.Go(func() error {
			entry, err := cacheOf(e.store, e.Job).Open(ctx, name)
			if err == nil {
				defer entry.Close()
				var facts cache.Facts
				if facts, err = use(position, entry); err == nil {
					found[position] = &facts
				}
			}
			if errors.Is(err, cache.ErrUnusable) {
				return ctx.Err()
			}
			return err
		})
	}
	if err := restoring.Wait(); err != nil {
		return nil, err
	}
	for position, facts := range found {
		if facts == nil {
			missed = append(missed, position)
		} else {
			e.output.Counters.Merge(facts.Counters)
		}
	}
	return missed, nil
}

// unmapped returns the positions of the splits whose mappers must run, after restoring the rest.
func (e *execution) unmapped(ctx context.Context, use restorer) (positions []int, err error) {
	if !e.caching() {
		return e.everySplit(), nil
	}
	return e.restore(ctx, use)
}

// open opens splits in turn, unless one was not sent because the cache was to supply it.
func (e *execution) open(ctx context.Context, splits []task.Split) iter.Seq2[*split.Input, error] {
	if e.Job.Step.MapReduce.Cache && slices.ContainsFunc(splits, func(s task.Split) bool { return s.File.Withheld }) {
		return func(yield func(*split.Input, error) bool) { yield(nil, errStale) }
	}
	return split.OpenEach(ctx, e.store, splits, e.settings.Delimiter)
}

// apart returns what work adds to the task's counters.
func (e *execution) apart(work func() error) (flow.Counters, error) {
	total := e.output.Counters
	e.output.Counters = nil
	err := work()
	own := e.output.Counters
	if e.output.Counters = total; err != nil {
		return nil, err
	}
	e.output.Counters.Merge(own)
	return own, nil
}

// runMapCached gets a run for each split, from the cache or else from its mapper, and merges them.
func (e *execution) runMapCached(ctx context.Context) error {
	share := len(e.memory) / 4
	shelf := shuffle.NewShelf(e.memory[:share], e.Temp)
	e.memory = e.memory[share:]
	defer shelf.Clear()
	missed, err := e.unmapped(ctx, func(_ int, entry *cache.Entry) (facts cache.Facts, err error) {
		err = shelf.Put(entry.Size, func(to io.Writer) (err error) {
			facts, err = entry.CopyTo(to)
			return err
		})
		return facts, err
	})
	if err != nil {
		return err
	}
	var keeping errgroup.Group
	keeping.SetLimit(finishing)
	defer func() { _ = keeping.Wait() }()
	m := e.newMapping()
	defer m.reset()
	err = e.eachSplit(ctx, missed, func(position int, run source) error {
		defer m.reset()
		entry := cacheOf(e.store, e.Job).Create(ctx, e.Work.Entries[position])
		counters, err := e.apart(func() error {
			if err := m.add(ctx, position, run); err != nil {
				return err
			}
			return shelf.Put(0, func(to io.Writer) error { return m.writeRun(io.MultiWriter(to, entry)) })
		})
		if err != nil {
			entry.Discard()
			return err
		}
		keeping.Go(func() error {
			entry.Commit(cache.Facts{Counters: counters})
			return nil
		})
		return nil
	})
	if err != nil {
		return err
	}
	stream := shelf.Merged()
	return e.storeRun(ctx, stream, stream.Err)
}

// runCopy writes one part of a result that the cache holds whole.
func (e *execution) runCopy(ctx context.Context) error {
	missed, err := e.restore(ctx, func(_ int, entry *cache.Entry) (facts cache.Facts, err error) {
		e.output.Parts, facts, err = e.newPart(ctx, e.ID.Index).restore(entry)
		return facts, err
	})
	if err == nil && len(missed) > 0 {
		return errStale
	}
	return err
}

// keep has a part copied to the task's entry at a position, if it has entries.
func (e *execution) keep(ctx context.Context, p *part, position int) *part {
	if e.caching() {
		p.entry = cacheOf(e.store, e.Job).Create(ctx, e.Work.Entries[position])
	}
	return p
}
