package local

import (
	"context"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/jobflow/jobflow/infra"
)

func (store) List(ctx context.Context, folder string, l infra.Listing) iter.Seq2[infra.Object, error] {
	return func(yield func(infra.Object, error) bool) {
		w := walker{ctx: ctx, listing: l, yield: yield}
		w.walk(strings.TrimSuffix(folder, "/")+"/", nil)
	}
}

type walker struct {
	ctx     context.Context
	listing infra.Listing
	yield   func(infra.Object, error) bool
}

// child is one entry of a folder.
type child struct {
	// name ends in a slash for a folder to descend into, which makes it sort as its content does.
	name   string
	folder bool
}

// walk yields what is inside prefix, which ends in a slash, and reports whether to go on.
func (w *walker) walk(prefix string, ancestors []fs.FileInfo) bool {
	children, info, err := w.read(prefix)
	if err != nil {
		return w.fail(err)
	}
	if slices.ContainsFunc(ancestors, func(ancestor fs.FileInfo) bool { return os.SameFile(ancestor, info) }) {
		return true
	}
	for _, c := range children {
		path, more := prefix+c.name, true
		switch {
		case c.folder && !w.listing.Shallow:
			if path > w.listing.After || strings.HasPrefix(w.listing.After, path) {
				more = w.walk(path, append(ancestors, info))
			}
		case path > w.listing.After:
			more = w.visit(path, c.folder)
		}
		if !more {
			return false
		}
	}
	return true
}

// fail yields an error and ends the walk, unless the error is only that something has gone.
func (w *walker) fail(err error) bool {
	if isMissing(err) {
		return true
	}
	w.yield(infra.Object{}, err)
	return false
}

func (w *walker) visit(path string, folder bool) bool {
	if w.listing.NamesOnly || folder {
		return w.yield(infra.Object{Path: path, Folder: folder}, nil)
	}
	info, link, err := follow(path)
	if err != nil {
		// A broken link is listed, so that reading it fails and its data is not silently left out.
		info, err = os.Lstat(path)
	}
	if err != nil {
		return w.fail(err)
	}
	object := objectOf(path, info)
	object.Link, object.Dangling = link, info.Mode()&fs.ModeSymlink != 0
	return w.yield(object, nil)
}

// read returns a folder's children in order, and the folder itself.
func (w *walker) read(prefix string) ([]child, fs.FileInfo, error) {
	if err := w.ctx.Err(); err != nil {
		return nil, nil, err
	}
	dir, err := os.OpenFile(prefix, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(-1)
	if err != nil {
		return nil, nil, err
	}
	children := make([]child, 0, len(entries))
	for _, entry := range entries {
		if c, ok := w.childOf(prefix, entry); ok {
			children = append(children, c)
		}
	}
	slices.SortFunc(children, func(a, b child) int { return strings.Compare(a.name, b.name) })
	info, err := dir.Stat()
	return children, info, err
}

func (w *walker) childOf(prefix string, entry fs.DirEntry) (child, bool) {
	name, kind := entry.Name(), entry.Type()
	if kind&fs.ModeSymlink != 0 {
		kind = 0
		if info, err := os.Stat(prefix + name); err == nil {
			kind = info.Mode().Type()
		}
	}
	if kind.IsDir() && !w.listing.Shallow {
		name += "/"
	}
	return child{name, kind.IsDir()}, (kind.IsDir() || kind.IsRegular()) && !strings.HasPrefix(name, tempPrefix)
}
