package prepare

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/commit"
	"github.com/jobflow/jobflow/steps/hadoop"
	"github.com/jobflow/jobflow/steps/input"
)

// A late input is looked for often at first, then at this interval.
const (
	firstLook   = 100 * time.Millisecond
	slowestLook = 10 * time.Second
	// commitWait is how long any step waits for another run to finish committing its input.
	commitWait = 30 * time.Second
)

// pattern returns a path as a glob. The names of the flow's folder and of the root are not part of it.
func (p *Preparer) pattern(written string) (string, error) {
	dir := p.submission.Flow.Dir
	for _, literal := range []string{string(p.root), dir} {
		if infra.Within(written, literal) {
			return input.Escape(literal) + strings.TrimSuffix(written[len(literal):], "/"), nil
		}
	}
	if written == "" {
		return "", errors.New("a path is empty")
	}
	return infra.Locate(input.Escape(dir), written)
}

func (p *Preparer) query(step *flow.Step) (input.Query, error) {
	query := input.Query{Recursive: hadoop.Recursive(step), RequireSuccess: step.RequireSuccess}
	for _, entry := range step.Input {
		pattern, err := p.pattern(entry.Path)
		if err != nil {
			return query, fmt.Errorf("input: %w", err)
		}
		query.Paths = append(query.Paths, pattern)
	}
	for _, exclude := range step.Exclude {
		if strings.Contains(exclude, "/") {
			var err error
			if exclude, err = p.pattern(exclude); err != nil {
				return query, fmt.Errorf("exclude: %w", err)
			}
		}
		query.Exclude = append(query.Exclude, exclude)
	}
	return query, nil
}

func keyOf(query input.Query) string {
	return fmt.Sprintf("%q %q %t %t", query.Paths, query.Exclude, query.Recursive, query.RequireSuccess)
}

// entryOf returns the query for one of a query's paths.
func entryOf(query input.Query, i int) input.Query {
	query.Paths = query.Paths[i : i+1]
	return query
}

// awaitInputs lists a step's inputs, and waits for the late ones as long as the step says.
func (p *Preparer) awaitInputs(ctx context.Context, query input.Query, wait time.Duration, say func(string)) ([]task.File, error) {
	started := time.Now()
	for pause := firstLook; ; pause = min(pause+pause/4, slowestLook) {
		files, err := p.list(ctx, query)
		missing, late := errors.AsType[*input.MissingError](err)
		if !late {
			return files, err
		}
		if settled, _ := commit.Settled(ctx, p.store, missing.Path); !settled {
			wait = max(wait, commitWait)
		}
		left := wait - time.Since(started)
		switch {
		case wait == 0:
			return nil, err
		case left <= 0:
			return nil, fmt.Errorf("after waiting %s: %w", wait, err)
		case pause == firstLook:
			say(fmt.Sprintf("waiting up to %s: %v", wait, err))
		}
		if err := infra.Sleep(ctx, min(pause, left)); err != nil {
			return nil, err
		}
	}
}

func (p *Preparer) list(ctx context.Context, query input.Query) ([]task.File, error) {
	if len(query.Paths) == 0 {
		return nil, nil
	}
	p.mu.Lock()
	files, known := p.listed[keyOf(query)]
	delete(p.listed, keyOf(query))
	p.mu.Unlock()
	if known {
		return files, nil
	} else if p.submission.Shipped == nil {
		return input.List(ctx, p.store, query)
	}
	for i, pattern := range query.Paths {
		found, shipped := p.submission.Shipped.Inputs[keyOf(entryOf(query, i))]
		if infra.IsRemote(pattern) {
			var err error
			if found, err = input.List(ctx, p.store, entryOf(query, i)); err != nil {
				return nil, err
			}
		} else if !shipped {
			return nil, notShipped(pattern)
		}
		for _, file := range found {
			file.Entry = i
			files = append(files, file)
		}
	}
	return files, nil
}

// unstampOwn clears the change time of the run's own outputs. It moves when the links that their commit left are removed.
func (p *Preparer) unstampOwn(files []task.File) {
	for i := range files {
		if files[i].Changed != 0 && p.made(files[i].Path) {
			files[i].Changed = 0
		}
	}
}

// changedInput names an input of a restored job that has been edited or removed since,
// as after a fix to the data. New files do not count, nor does an input that is out of reach.
func (p *Preparer) changedInput(ctx context.Context, ready Ready) string {
	splitter, ok := ready.Plan.(steps.Splitter)
	if !ok || p.submission.Shipped != nil {
		return ""
	}
	// The job holds its inputs as patterns already.
	query, _ := p.query(&ready.Job.Step)
	query.Paths = nil
	for _, entry := range ready.Job.Step.Input {
		query.Paths = append(query.Paths, entry.Path)
	}
	files, err := input.List(ctx, p.store, query)
	if err != nil {
		return ""
	}
	current := make(map[string]*task.File, len(files))
	for i := range files {
		current[files[i].Path] = &files[i]
	}
	for _, file := range splitter.Files() {
		then := file.Source()
		now := current[then.Path]
		// cp -p and tar can keep a file's version.
		if now == nil || now.Version != then.Version || then.Changed != 0 && now.Changed != then.Changed {
			return then.Path
		}
	}
	return ""
}

func notShipped(location string) error {
	return fmt.Errorf("%s is local and was not known when this detached run was submitted: put it on S3", location)
}

// List answers with the items of a glob or a file of lines.
func (p *Preparer) List(ctx context.Context, listing machine.Listing) machine.Listed {
	items, err := p.items(ctx, listing.Each)
	if err != nil {
		return machine.Listed{Path: listing.Path, Failure: task.FailureOf(fmt.Errorf("each: %w", err), task.Fatal)}
	}
	return machine.Listed{Path: listing.Path, Items: items}
}

func (p *Preparer) items(ctx context.Context, each flow.Each) ([]string, error) {
	dir, written := p.submission.Flow.Dir, each.Glob+each.Lines
	location, err := infra.Locate(dir, written)
	if err != nil {
		return nil, err
	}
	if shipped := p.submission.Shipped; shipped != nil && !infra.IsRemote(location) {
		if items, found := shipped.Items[itemsKey(each)]; found {
			return items, nil
		}
		return nil, notShipped(location)
	}
	if each.Lines != "" {
		return input.Lines(ctx, p.store, location)
	}
	pattern, err := p.pattern(written)
	if err != nil {
		return nil, err
	}
	matches, err := input.Glob(ctx, p.store, pattern)
	if err != nil || path.IsAbs(written) || infra.IsRemote(location) {
		return matches, err
	}
	// A relative glob gives relative items, as a shell's would.
	matches = slices.Clone(matches)
	for i, match := range matches {
		if matches[i], err = filepath.Rel(dir, match); err != nil {
			return nil, err
		}
	}
	return matches, nil
}

func itemsKey(each flow.Each) string { return fmt.Sprintf("%q %q", each.Glob, each.Lines) }
