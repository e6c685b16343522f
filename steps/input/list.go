// Package input finds the files that a step reads.
package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/commit"
)

// Query names a step's input.
type Query struct {
	// Paths holds the locations of files and folders, and globs.
	Paths []string
	// Exclude holds globs of locations. One with no slash matches names at any depth.
	Exclude []string
	// Recursive reads sub-folders. Without it, a sub-folder is an error.
	Recursive bool
	// RequireSuccess wants a _SUCCESS file beside or above each file that is not named directly.
	RequireSuccess bool
}

// MissingError reports an input that is not there, or not whole, yet.
type MissingError struct {
	Path string
	// Reason completes a sentence that starts with Path.
	Reason string
}

func (e *MissingError) Error() string { return e.Path + " " + e.Reason }

// List returns the files of each entry in turn, in byte order of path. Names that
// start with _ or . are skipped unless the entry spells them out.
func List(ctx context.Context, store infra.Store, query Query) ([]task.File, error) {
	excluded, err := newExclusions(query.Exclude)
	if err != nil {
		return nil, err
	}
	l := lister{newFinder(store, hiddenInput), query, excluded}
	entries, err := gather(query.Paths, func(entry string) ([]task.File, error) {
		return whenSettled(ctx, func() ([]task.File, error) { return l.entry(ctx, entry) })
	})
	if missing, ok := errors.AsType[*MissingError](err); ok {
		return nil, fmt.Errorf("input %w", missing)
	}
	if err != nil {
		return nil, err
	}
	for position, files := range entries {
		for i := range files {
			files[i].Entry = position
		}
	}
	return slices.Concat(entries...), nil
}

type lister struct {
	*finder
	query    Query
	excluded exclusions
}

func (l lister) entry(ctx context.Context, entry string) ([]task.File, error) {
	location := unescape(entry)
	if !IsGlob(entry) {
		return l.named(ctx, location)
	}
	matches, err := l.glob(ctx, entry)
	if err != nil {
		return nil, err
	}
	base := Base(entry)
	found, err := gather(matches, func(m match) ([]task.File, error) { return l.matched(ctx, base, m) })
	files := slices.Concat(found...)
	slices.SortStableFunc(files, func(a, b task.File) int { return cmp.Compare(a.Path, b.Path) })
	return slices.CompactFunc(files, func(a, b task.File) bool { return a.Path == b.Path }), err
}

func (l lister) named(ctx context.Context, location string) ([]task.File, error) {
	found, err := l.look(ctx, location, infra.Listing{Shallow: !l.query.Recursive})
	switch {
	case err != nil:
		return nil, err
	case found.Folder:
		return l.folder(location, found.Inside)
	case l.excluded.match(location, path.Base(location)):
		return nil, nil
	}
	return []task.File{{Object: found.Object, Name: path.Base(location)}}, nil
}

func (l lister) matched(ctx context.Context, base string, m match) ([]task.File, error) {
	switch {
	case l.excluded.match(m.Path, relative(base, m.Path)):
		return nil, nil
	case m.Dangling:
		return nil, dangling(m.Path)
	case m.Folder:
		inside, err := l.list(ctx, m.Path, infra.Listing{Shallow: !l.query.Recursive})
		if err != nil {
			return nil, err
		}
		return l.folder(m.Path, inside)
	case l.query.RequireSuccess && !m.succeeded:
		return nil, noSuccess(parent(m.Path))
	}
	return []task.File{{Object: m.Object, Name: path.Base(m.Path)}}, nil
}

// folder picks the input files out of a folder's listing.
func (l lister) folder(folder string, inside []infra.Object) ([]task.File, error) {
	marks := marksIn(inside)
	if err := marks.settled(folder, folder); err != nil {
		return nil, err
	}
	var files []task.File
	for _, object := range inside {
		name := relative(folder, object.Path)
		skipped := func(name string) bool {
			return hasHiddenPart(name, hiddenInput) || l.excluded.match(infra.Join(folder, name), name)
		}
		// A sub-folder in the middle of its first commit may hold nothing but the claim.
		if holder, ok := strings.CutSuffix(name, "/"+commit.ClaimName); ok && !skipped(holder) {
			return nil, committing(parent(object.Path))
		}
		switch {
		case skipped(name):
			continue
		case object.Dangling:
			return nil, dangling(object.Path)
		case object.Folder:
			return nil, fmt.Errorf("input %s holds the folder %s: set mapreduce.input.fileinputformat.input.dir.recursive=true to read it too, or name the files with a glob",
				folder, name)
		case l.query.RequireSuccess && !marks.succeeded(folder, parent(object.Path)):
			return nil, noSuccess(parent(object.Path))
		}
		files = append(files, task.File{Object: object, Name: name})
	}
	if l.query.RequireSuccess && len(files) == 0 && len(marks.successes) == 0 {
		return nil, noSuccess(folder)
	}
	return files, nil
}

func noSuccess(folder string) error {
	return &MissingError{folder, "has no " + commit.SuccessName + " file, which require_success asks for"}
}

func dangling(link string) error {
	return &MissingError{link, "is a symbolic link to nothing: repair it, or leave it out with exclude"}
}
