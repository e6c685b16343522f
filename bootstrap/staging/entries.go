package staging

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/input"
)

// entry is one path of a step, as written.
type entry struct {
	// key is the flow file's key that holds it.
	key     string
	role    steps.Role
	written string
}

func entriesOf(step *flow.Step) []entry {
	var entries []entry
	add := func(key string, role steps.Role, paths ...string) {
		for _, written := range paths {
			if (step.Jar == nil && step.Spark == nil) || !steps.OnCluster(written) {
				entries = append(entries, entry{key, role, written})
			}
		}
	}
	add("files", steps.RoleFile, step.Files...)
	add("archives", steps.RoleArchive, step.Archives...)
	add("libjars", steps.RoleLibjar, step.Libjars...)
	if step.Jar != nil {
		add("jar", steps.RoleProgram, step.Jar.Path)
	}
	if step.Spark != nil {
		add("spark", steps.RoleProgram, step.Spark.App)
	}
	return entries
}

// expand returns the artifacts that an entry names, with only Role, Name and Source set.
func (e entry) expand(ctx context.Context, store infra.Store, dir string) ([]steps.Artifact, error) {
	written, alias := e.written, ""
	if at := strings.LastIndexByte(written, '#'); at >= 0 && !strings.Contains(written[at:], "/") {
		written, alias = written[:at], written[at+1:]
	}
	if written == "" {
		return nil, fmt.Errorf("%q names no file", e.written)
	}
	sources, err := locate(ctx, store, dir, written)
	if err != nil {
		return nil, err
	}
	if len(sources) > 1 && (alias != "" || e.role == steps.RoleProgram) {
		return nil, fmt.Errorf("%s must name one file, and matches %d, among them %s and %s", e.written, len(sources), sources[0], sources[1])
	}
	artifacts := make([]steps.Artifact, len(sources))
	for i, source := range sources {
		name := alias
		if name == "" {
			name = path.Base(source)
		}
		if name == "." || name == ".." || name == "/" {
			return nil, fmt.Errorf("%s cannot be called %q in a task's folder: write another name after #", source, name)
		}
		artifacts[i] = steps.Artifact{Role: e.role, Name: name, Source: source}
	}
	return artifacts, nil
}

func locate(ctx context.Context, store infra.Store, dir, written string) ([]string, error) {
	if !input.IsGlob(written) {
		location, err := infra.Locate(dir, input.Base(written))
		return []string{location}, err
	}
	pattern, err := infra.Locate(input.Escape(dir), written)
	if err != nil {
		return nil, err
	}
	return input.GlobPrograms(ctx, store, pattern)
}

// wanted is an artifact to stage, and the key that asked for it.
type wanted struct {
	key string
	steps.Artifact
}

// wantedBy expands a step's entries. A file that two of them name alike is staged once.
func wantedBy(ctx context.Context, store infra.Store, dir string, step *flow.Step) ([]wanted, error) {
	var all []wanted
	positions := map[string]int{}
	for _, e := range entriesOf(step) {
		artifacts, err := e.expand(ctx, store, dir)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", e.key, err)
		}
		for _, artifact := range artifacts {
			position, taken := positions[artifact.Name]
			if !taken {
				positions[artifact.Name] = len(all)
				all = append(all, wanted{e.key, artifact})
				continue
			}
			earlier := all[position]
			if earlier.Source != artifact.Source || earlier.Unpacked() != artifact.Unpacked() {
				return nil, fmt.Errorf("%s in %s and %s in %s would both be called %s in a task's folder: rename one with #alias",
					earlier.Source, earlier.key, artifact.Source, e.key, artifact.Name)
			}
			// A libjar or a program is also a file, so the later role serves for both.
			all[position] = wanted{e.key, artifact}
		}
	}
	return all, nil
}
