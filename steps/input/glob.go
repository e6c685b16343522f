package input

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/commit"
)

// Glob returns the files and folders that match a pattern, in byte order. Wildcards
// skip names that start with _ or a dot. No match is a *MissingError.
func Glob(ctx context.Context, store infra.Store, pattern string) ([]string, error) {
	return newFinder(store, hiddenInput).locations(ctx, pattern)
}

// GlobPrograms is Glob for files that are not data: it also matches names such as __init__.py.
func GlobPrograms(ctx context.Context, store infra.Store, pattern string) ([]string, error) {
	return newFinder(store, hiddenFile).locations(ctx, pattern)
}

func (f *finder) locations(ctx context.Context, pattern string) ([]string, error) {
	if !IsGlob(pattern) {
		location := unescape(pattern)
		if _, err := f.look(ctx, location, infra.Listing{Shallow: true, NamesOnly: true}); err != nil {
			return nil, err
		}
		return []string{location}, nil
	}
	matches, err := whenSettled(ctx, func() ([]match, error) { return f.glob(ctx, pattern) })
	var locations []string
	for _, m := range matches {
		locations = append(locations, m.Path)
	}
	return locations, err
}

// match is a file or folder that a glob matches.
type match struct {
	infra.Object
	// succeeded is set if the listings that led to it saw _SUCCESS beside or above it.
	succeeded bool
}

// glob returns at least one match. A pattern that matches nothing may be the very name of a file.
func (f *finder) glob(ctx context.Context, pattern string) ([]match, error) {
	base, valid := Base(pattern), doublestar.ValidatePattern(pattern)
	if base == "s3:/" {
		return nil, fmt.Errorf("%s: a bucket's name cannot hold a wildcard", pattern)
	}
	if valid {
		if matches, err := f.expand(ctx, pattern); err != nil || len(matches) > 0 {
			return matches, err
		}
	}
	found, err := f.probe(ctx, unescape(pattern), infra.Listing{Shallow: true, NamesOnly: true})
	switch {
	case !isAbsent(err):
		return []match{{found.Object, true}}, err
	case !valid:
		return nil, malformed(pattern)
	}
	return nil, &MissingError{unescape(pattern), "matches nothing" + f.describe(ctx, base)}
}

// describe returns the end of a message that says what a folder does hold.
func (f *finder) describe(ctx context.Context, folder string) string {
	const shown = 3
	switch names := f.sample(ctx, folder); {
	case len(names) > shown:
		return fmt.Sprintf(": %s holds %s and more", folder, strings.Join(names[:shown], ", "))
	case len(names) > 0:
		return fmt.Sprintf(": %s holds %s", folder, strings.Join(names, ", "))
	}
	return fmt.Sprintf(": there is nothing in %s%s", folder, f.nearMiss(ctx, folder))
}

func (f *finder) expand(ctx context.Context, pattern string) ([]match, error) {
	patterns, err := alternatives(pattern)
	if err != nil {
		return nil, err
	}
	found, err := gather(patterns, func(pattern string) ([]match, error) {
		base, rest := splitGlob(pattern)
		if rest == "" {
			base, rest = parent(base), Escape(relative(parent(base), base))
		}
		return f.walk(ctx, match{Object: infra.Object{Path: base}}, strings.Split(rest, "/"))
	})
	matches := slices.Concat(found...)
	slices.SortFunc(matches, func(a, b match) int { return cmp.Compare(a.Path, b.Path) })
	return slices.CompactFunc(matches, func(a, b match) bool { return a.Path == b.Path }), err
}

// walk matches parts, one for each level, below a folder. It lists only the folders that can hold a match.
func (f *finder) walk(ctx context.Context, folder match, parts []string) ([]match, error) {
	for len(parts) > 1 && !IsGlob(parts[0]) {
		folder.Path, parts = infra.Join(folder.Path, unescape(parts[0])), parts[1:]
	}
	if parts[0] == "**" {
		return f.walkDeep(ctx, folder, parts)
	}
	matches, err := f.matchChildren(ctx, folder, parts[0])
	if err != nil || len(parts) == 1 {
		return matches, err
	}
	folders := slices.DeleteFunc(matches, func(m match) bool { return !m.Folder })
	found, err := gather(folders, func(m match) ([]match, error) { return f.walk(ctx, m, parts[1:]) })
	return slices.Concat(found...), err
}

func (f *finder) matchChildren(ctx context.Context, folder match, part string) ([]match, error) {
	prefix := part
	if wildcard := indexUnescaped(part, wildcards); wildcard >= 0 {
		prefix = part[:wildcard]
	}
	children, err := f.children(ctx, folder.Path, unescape(prefix))
	if err != nil && !isAbsent(err) {
		return nil, err
	}
	marks := marksIn(children)
	succeeded := folder.succeeded || marks.successes[folder.Path]
	var matches []match
	for _, child := range children {
		if f.matchName(part, relative(folder.Path, child.Path)) {
			matches = append(matches, match{child, succeeded})
		}
	}
	return matches, marks.settled(folder.Path, folder.Path)
}

// matchName matches a hidden name only to a pattern that starts as the name does.
func (f *finder) matchName(part, name string) bool {
	return (!isHidden(name, f.hidden) || strings.HasPrefix(part, name[:1])) && doublestar.MatchUnvalidated(part, name)
}

// walkDeep matches parts that start with ** against one listing of all that is below a folder.
func (f *finder) walkDeep(ctx context.Context, folder match, parts []string) ([]match, error) {
	below, err := f.list(ctx, folder.Path, infra.Listing{})
	if err != nil && !isAbsent(err) {
		return nil, err
	}
	marks, pattern := marksIn(below), strings.Join(parts, "/")
	var matches []match
	for _, object := range below {
		name := relative(folder.Path, object.Path)
		if !f.visible(parts, strings.TrimSuffix("/"+name, "/"+commit.ClaimName)) {
			continue
		}
		holder := parent(object.Path)
		for name != "" && !doublestar.MatchUnvalidated(pattern, name) {
			object = infra.Object{Path: parent(object.Path), Folder: true}
			name = relative(folder.Path, object.Path)
		}
		if name == "" {
			continue
		}
		if err := marks.settled(folder.Path, holder); err != nil {
			return nil, err
		}
		matches = append(matches, match{object, folder.succeeded || marks.succeeded(folder.Path, holder)})
	}
	return matches, nil
}

// visible reports whether one of parts asks for each hidden name along a path.
func (f *finder) visible(parts []string, path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if isHidden(name, f.hidden) && !slices.ContainsFunc(parts, func(part string) bool { return f.matchName(part, name) }) {
			return false
		}
	}
	return true
}
