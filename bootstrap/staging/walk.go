package staging

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

func localFolder(folder string) (source, error) {
	w := &walk{folder: folder}
	w.group.SetLimit(runtime.GOMAXPROCS(0))
	var top listing
	w.group.Go(func() error { return w.list(".", &top) })
	if err := w.group.Wait(); err != nil {
		return source{}, fmt.Errorf("read %s: %w", folder, err)
	}
	return folderSource(top.appendTo(make([]member, 0, w.found.Load()))), nil
}

// walk lists a folder on all cores, since a loop does that in every round.
type walk struct {
	folder string
	group  errgroup.Group
	found  atomic.Int64
}

// listing holds a folder's members in order of name, each with its own.
type listing []struct {
	member member
	inside listing
}

func (w *walk) list(folder string, into *listing) error {
	entries, err := os.ReadDir(filepath.Join(w.folder, folder))
	if err != nil {
		return err
	} else if w.found.Add(int64(len(entries))) > maxEntries {
		return errTooManyEntries
	}
	*into = make(listing, len(entries))
	for i, entry := range entries {
		name, place := filepath.Join(folder, entry.Name()), &(*into)[i]
		info, err := entry.Info()
		if err == nil {
			place.member, err = localMember(w.folder+"/"+name, name, info)
		}
		if descend := func() error { return w.list(name, &place.inside) }; err == nil && entry.IsDir() && !w.group.TryGo(descend) {
			err = descend()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l listing) appendTo(members []member) []member {
	for _, place := range l {
		members = place.inside.appendTo(append(members, place.member))
	}
	return members
}
