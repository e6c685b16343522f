// Package journal keeps a run's records, head and inbox under the root.
//
// The records are an append-only series of create-only objects. Creating the next
// one is also the fence: a coordinator that finds it taken has been replaced.
package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// ErrFenced reports that another coordinator has taken the run over.
var ErrFenced = errors.New("another coordinator has taken this run over")

// UnknownRunError reports a run that a root does not have. It is an fs.ErrNotExist.
type UnknownRunError struct {
	Run  string
	Root layout.Root
}

func (e *UnknownRunError) Error() string {
	return fmt.Sprintf("there is no run %s under %s: jobflow list shows the runs, and --root picks another root", e.Run, e.Root)
}

func (e *UnknownRunError) Unwrap() error { return fs.ErrNotExist }

// concurrentReads is how many objects are fetched at once.
const concurrentReads = 32

// Journal is a position in one run's series of records. It is not safe for concurrent use.
type Journal struct {
	store infra.Store
	root  layout.Root
	run   string
	// writer tells this journal's objects from another's with the same records.
	writer string
	length int
}

type segment struct {
	Writer  string           `json:"writer"`
	Records []history.Record `json:"records"`
	// Fences makes the segment a tombstone, and lists the numbers of all the run's tombstones.
	Fences []int `json:"fences,omitempty"`
}

// Open returns a position at the start of a run's journal.
func Open(store infra.Store, root layout.Root, run string) *Journal {
	return &Journal{store: store, root: root, run: run, writer: layout.Token()}
}

func (j *Journal) path(number int) string {
	return infra.Join(j.root.Journal(j.run), fmt.Sprintf("%010d", number))
}

// Append stores records as one object. If another writer was first, it is ErrFenced.
func (j *Journal) Append(ctx context.Context, records ...history.Record) error {
	body, err := task.Encode(segment{Writer: j.writer, Records: records})
	if err != nil {
		return err
	}
	_, err = j.store.Put(ctx, j.path(j.length+1), body, infra.Write{IfAbsent: true})
	if errors.Is(err, fs.ErrExist) {
		return ErrFenced
	} else if err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	j.length++
	return nil
}

// CatchUp applies to run the records written since the last call, and passes each
// to seen if that is not nil. A run with no journal is an fs.ErrNotExist.
func (j *Journal) CatchUp(ctx context.Context, run *history.Run, seen func(history.Record)) error {
	// Segments are numbered without gaps, so reading ahead until one is missing needs no listing.
	for ahead := 1; ; ahead = min(2*ahead, concurrentReads) {
		segments := make([]*segment, ahead)
		var group errgroup.Group
		for i := range segments {
			group.Go(func() (err error) {
				segments[i], err = j.read(ctx, j.length+1+i)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for _, s := range segments {
			if s == nil && j.length == 0 {
				return &UnknownRunError{Run: j.run, Root: j.root}
			} else if s == nil {
				return nil
			} else if s.Fences != nil {
				return removedError(j.run)
			}
			if err := apply(run, s.Records, seen); err != nil {
				return fmt.Errorf("%s is damaged: %w", j.path(j.length+1), err)
			}
			j.length++
		}
	}
}

func apply(run *history.Run, records []history.Record, seen func(history.Record)) error {
	for _, record := range records {
		if err := run.Check(record); err != nil {
			return err
		}
		if run.Apply(record); seen != nil {
			seen(record)
		}
	}
	return nil
}

func (j *Journal) read(ctx context.Context, number int) (*segment, error) {
	s, _, err := task.Read[segment](ctx, j.store, j.path(number))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &s, err
}

// Load reads the whole of a run's journal, and returns the position at its end.
func Load(ctx context.Context, store infra.Store, root layout.Root, id string) (*history.Run, *Journal, error) {
	run, j := history.New(id), Open(store, root, id)
	return run, j, j.CatchUp(ctx, run, nil)
}
