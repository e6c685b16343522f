package journal

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// removedSuffix marks a removed run beside its folder, where a listing of the runs sees it at no cost.
const removedSuffix = ".removed"

// RunIDs returns the ids of the root's runs that have not been removed, oldest first.
func RunIDs(ctx context.Context, store infra.Reader, root layout.Root) ([]string, error) {
	return RunIDsAfter(ctx, store, root, "")
}

// RunIDsAfter is RunIDs for the ids that sort after one.
func RunIDsAfter(ctx context.Context, store infra.Reader, root layout.Root, after string) ([]string, error) {
	listing := infra.Listing{Shallow: true, NamesOnly: true}
	if after != "" {
		listing.After = root.Run(after)
	}
	var ids []string
	removed := map[string]bool{}
	for entry, err := range store.List(ctx, root.Runs(), listing) {
		if err != nil {
			return nil, err
		} else if entry.Folder {
			ids = append(ids, path.Base(entry.Path))
		} else if id, marked := strings.CutSuffix(path.Base(entry.Path), removedSuffix); marked {
			removed[id] = true
		}
	}
	return slices.DeleteFunc(ids, func(id string) bool { return removed[id] }), nil
}

func removedError(run string) error {
	return fmt.Errorf("gc has removed the records and logs of run %s: %w", run, fs.ErrNotExist)
}

// Remove deletes the folder of a run that nobody can take over any more, but for a
// tombstone: the head, the first segment, which keeps the id taken, and each segment
// that fences an earlier coordinator off. If it is cut short, it can be called again.
func Remove(ctx context.Context, store infra.Store, root layout.Root, run string) error {
	j := Open(store, root, run)
	fences, err := j.fences(ctx)
	if err != nil {
		return err
	}
	kept := map[string]bool{root.Head(run): true}
	for _, number := range fences {
		kept[j.path(number)] = true
		if _, err := task.Write(ctx, store, j.path(number), segment{Fences: fences}, infra.Write{}); err != nil {
			return err
		}
	}
	var rest []infra.Object
	for object, err := range store.List(ctx, root.Run(run), infra.Listing{NamesOnly: true}) {
		if err != nil {
			return err
		} else if !kept[object.Path] {
			rest = append(rest, infra.Object{Path: object.Path})
		}
	}
	if err := store.Delete(ctx, rest...); err != nil {
		return err
	}
	_, err = task.Write(ctx, store, root.Run(run)+removedSuffix, run, infra.Write{})
	return err
}

// fences returns the numbers of the segments at which a writer began.
func (j *Journal) fences(ctx context.Context) (fences []int, err error) {
	writer := ""
	for number := 1; ; number++ {
		switch s, err := j.read(ctx, number); {
		case err != nil || s == nil:
			return fences, err
		case s.Fences != nil:
			return s.Fences, nil
		case s.Writer != writer:
			fences, writer = append(fences, number), s.Writer
		}
	}
}
