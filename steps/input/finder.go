package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow/suggest"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/commit"
)

const (
	// concurrency bounds the requests in flight for one call.
	concurrency = 32
	// pageSize is how many objects one S3 request lists.
	pageSize = 1000
)

// finder makes the requests of one call.
type finder struct {
	store infra.Store
	// hidden holds the characters that start a name which wildcards skip.
	hidden   string
	inFlight chan struct{}
}

func newFinder(store infra.Store, hidden string) *finder {
	return &finder{store: store, hidden: hidden, inFlight: make(chan struct{}, concurrency)}
}

// Found is a file, or a folder with what is inside it.
type Found struct {
	infra.Object
	Inside []infra.Object
}

// Look returns the file at a location, or the folder with every file below it, hidden ones too.
func Look(ctx context.Context, store infra.Store, location string) (Found, error) {
	return whenSettled(ctx, func() (Found, error) {
		found, err := newFinder(store, hiddenFile).look(ctx, location, infra.Listing{})
		for claimed := range marksIn(found.Inside).claims {
			return Found{}, committing(claimed)
		}
		return found, err
	})
}

func (f *finder) look(ctx context.Context, location string, how infra.Listing) (Found, error) {
	found, err := f.probe(ctx, location, how)
	if isAbsent(err) {
		return found, &MissingError{location, "does not exist" + f.nearMiss(ctx, location)}
	}
	return found, err
}

// probe takes one request where it can: on S3 it guesses from the name whether that is a file's.
func (f *finder) probe(ctx context.Context, location string, how infra.Listing) (Found, error) {
	asFile := func() (Found, error) {
		object, err := f.stat(ctx, location)
		found := Found{Object: object}
		// Some tools mark a folder on S3 with an empty object of its name.
		if err == nil && (object.Folder || object.Size == 0 && infra.IsRemote(location)) {
			found.Inside, err = f.list(ctx, location, how)
			found.Folder = object.Folder || len(found.Inside) > 0
		}
		return found, err
	}
	if !infra.IsRemote(location) {
		return asFile()
	}
	_, key := infra.SplitRemote(location)
	fileFirst := path.Ext(key) != ""
	if fileFirst {
		if found, err := asFile(); !isAbsent(err) {
			return found, err
		}
	}
	inside, marked, err := f.scan(ctx, location, how, func(infra.Object) bool { return true })
	switch {
	case err != nil || marked || len(inside) > 0 || key == "":
		return Found{infra.Object{Path: location, Folder: true}, inside}, err
	case fileFirst:
		return Found{}, fs.ErrNotExist
	}
	return asFile()
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (f *finder) stat(ctx context.Context, location string) (infra.Object, error) {
	f.inFlight <- struct{}{}
	defer func() { <-f.inFlight }()
	return f.store.Stat(ctx, location)
}

func (f *finder) list(ctx context.Context, folder string, how infra.Listing) ([]infra.Object, error) {
	inside, _, err := f.scan(ctx, folder, how, func(infra.Object) bool { return true })
	return inside, err
}

// scan lists a folder until more returns false. It leaves out the empty objects that
// stand for folders on S3, and reports whether there were any. It also leaves out spent claims.
func (f *finder) scan(ctx context.Context, folder string, how infra.Listing, more func(infra.Object) bool) (inside []infra.Object, marked bool, err error) {
	f.inFlight <- struct{}{}
	defer func() { <-f.inFlight }()
	how.Markers = true
	for object, err := range f.store.List(ctx, folder, how) {
		if err != nil {
			return nil, false, err
		}
		if !more(object) {
			break
		}
		if !object.Folder && object.Size == 0 && (strings.HasSuffix(object.Path, "/") || strings.HasSuffix(object.Path, "_$folder$")) {
			marked = true
			continue
		}
		if spent, err := isSpentClaim(ctx, f.store, object); err != nil {
			return nil, false, err
		} else if !spent {
			inside = append(inside, object)
		}
	}
	return inside, marked, nil
}

// children lists at least those of a folder's children that start with prefix, and a
// commit's marks. On S3 it jumps over the pages in which none of them can be.
func (f *finder) children(ctx context.Context, folder, prefix string) ([]infra.Object, error) {
	if prefix == "" || !infra.IsRemote(folder) {
		return f.list(ctx, folder, infra.Listing{Shallow: true})
	}
	wanted := []string{prefix, commit.ClaimName, commit.SuccessName}
	slices.Sort(wanted)
	var children []infra.Object
	for jump := true; jump && len(wanted) > 0; {
		after := folder + "/" + justBefore(wanted[0])
		if len(children) > 0 {
			after = max(after, children[len(children)-1].Path)
		}
		unwanted := 0
		jump = false
		seen, _, err := f.scan(ctx, folder, infra.Listing{Shallow: true, After: after}, func(object infra.Object) bool {
			name := relative(folder, object.Path)
			for len(wanted) > 0 && name > wanted[0] && !strings.HasPrefix(name, wanted[0]) {
				wanted = wanted[1:]
			}
			if len(wanted) > 0 && !strings.HasPrefix(name, wanted[0]) {
				unwanted++
			}
			jump = unwanted > pageSize/2
			return len(wanted) > 0 && !jump
		})
		if err != nil {
			return nil, err
		}
		children = append(children, seen...)
	}
	return children, nil
}

// justBefore returns a name that sorts shortly before every name that starts with prefix.
func justBefore(prefix string) string {
	letters := []rune(prefix)
	stem, last := string(letters[:len(letters)-1]), letters[len(letters)-1]
	if last <= '0' || last > '~' {
		return stem
	}
	return stem + string(last-1) + "~"
}

// sample returns the first names in a folder, for a message.
func (f *finder) sample(ctx context.Context, folder string) []string {
	count := 0
	// A failure here only costs the hint.
	inside, _, _ := f.scan(ctx, folder, infra.Listing{Shallow: true, NamesOnly: true}, func(infra.Object) bool {
		count++
		return count < pageSize
	})
	names := make([]string, len(inside))
	for i, object := range inside {
		names[i] = relative(folder, object.Path)
	}
	return names
}

// nearMiss returns the end of a message that names what a missing location may be a misspelling of.
func (f *finder) nearMiss(ctx context.Context, location string) string {
	for missing := location; parent(missing) != missing; missing = parent(missing) {
		names := f.sample(ctx, parent(missing))
		if len(names) == 0 {
			continue
		}
		if near, ok := suggest.Nearest(path.Base(missing), names); ok && near != path.Base(missing) {
			return fmt.Sprintf("; did you mean %s?", infra.Join(parent(missing), near)+location[len(missing):])
		}
		break
	}
	return ""
}

// gather calls find for all items concurrently. Its error is that of the first item that failed.
func gather[Item, Result any](items []Item, find func(Item) (Result, error)) ([]Result, error) {
	results, errs := make([]Result, len(items)), make([]error, len(items))
	var group errgroup.Group
	var failed atomic.Bool
	group.SetLimit(concurrency)
	for i := 0; i < len(items) && !failed.Load(); i++ {
		work := func() error {
			if results[i], errs[i] = find(items[i]); errs[i] != nil {
				failed.Store(true)
			}
			return errs[i]
		}
		if len(items) == 1 {
			return results, work()
		}
		group.Go(work)
	}
	if group.Wait() != nil {
		return nil, cmp.Or(errs...)
	}
	return results, nil
}
