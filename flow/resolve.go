package flow

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow/expr"
)

// Resolve returns the step with each ${{ }} in its own keys filled in. It leaves
// If, Loop, Each and nested steps alone. The result shares with s whatever it did not change.
func (s Step) Resolve(scope *expr.Scope) (Step, error) {
	r := &resolver{scope: scope}
	s.Run = r.command("run", s.Run)
	s.Input = r.inputs(s.Input)
	s.Exclude = r.paths("exclude", s.Exclude)
	s.Output = r.path("output", s.Output)
	s.Resources = r.resources(s.Resources)
	if s.MapReduce != nil {
		job := *s.MapReduce
		job.Mapper, job.Combiner, job.Reducer = r.command("mapper", job.Mapper), r.command("combiner", job.Combiner), r.command("reducer", job.Reducer)
		s.MapReduce = &job
	}
	if jar := s.Jar; jar != nil {
		s.Jar = &Jar{Path: r.path("jar", jar.Path), Class: r.text("jar", jar.Class), Args: r.arguments("jar", jar.Args)}
	}
	if spark := s.Spark; spark != nil {
		s.Spark = &Spark{
			App: r.path("spark", spark.App), Class: r.text("spark", spark.Class),
			Args: r.arguments("spark", spark.Args), Conf: r.settings("spark", spark.Conf),
		}
	}
	return s, r.err
}

// Resolve returns the resources with each ${{ }} filled in.
func (r Resources) Resolve(scope *expr.Scope) (Resources, error) {
	filler := &resolver{scope: scope}
	resolved := filler.resources(r)
	return resolved, filler.err
}

// With lays inner over r. A file, archive or libjar of inner replaces one of r
// that tasks would see under the same name.
func (r Resources) With(inner Resources) Resources {
	names := map[string]bool{}
	for _, entry := range slices.Concat(inner.Files, inner.Archives, inner.Libjars) {
		names[stagedName(entry)] = true
	}
	layer := func(outer, inner []string) []string {
		kept := slices.DeleteFunc(slices.Clone(outer), func(entry string) bool { return names[stagedName(entry)] })
		return append(kept, inner...)
	}
	return Resources{
		Env:        overlay(r.Env, inner.Env),
		Files:      layer(r.Files, inner.Files),
		Archives:   layer(r.Archives, inner.Archives),
		Libjars:    layer(r.Libjars, inner.Libjars),
		Properties: overlay(r.Properties, inner.Properties),
	}
}

// stagedName is an entry's alias or base name. A glob has neither, and stands for itself.
func stagedName(entry string) string {
	if i := strings.LastIndexByte(entry, '#'); i >= 0 {
		return entry[i+1:]
	}
	if name := path.Base(entry); !strings.ContainsAny(name, "*?[{") {
		return name
	}
	return entry
}

func overlay(outer, inner map[string]string) map[string]string {
	if len(outer) == 0 {
		return maps.Clone(inner)
	}
	merged := maps.Clone(outer)
	maps.Copy(merged, inner)
	return merged
}

// Resolve returns the source of the items with nothing left to evaluate: Items
// (not nil, though it may be empty), a Range that is a number, a Glob or Lines.
func (e *Each) Resolve(scope *expr.Scope) (Each, error) {
	r := &resolver{scope: scope}
	resolved := Each{Glob: r.path("each", e.Glob), Lines: r.path("each", e.Lines)}
	switch {
	case e.Range != "":
		count, err := parseRange(r.text("each", e.Range))
		r.fail("each", err)
		resolved.Range = strconv.Itoa(count)
	case e.Expr != "":
		resolved.Items = r.list(e.Expr)
	case e.Items != nil:
		resolved.Items = r.items(e.Items)
	}
	return resolved, r.err
}

func parseRange(text string) (int, error) {
	count, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || count < 0 || count > expr.MaxItems {
		return 0, fmt.Errorf("range must be a whole number from 0 to %d, not %q", expr.MaxItems, text)
	}
	return count, nil
}

// resolver fills templates, and keeps the first error.
type resolver struct {
	scope *expr.Scope
	err   error
}

func (r *resolver) fail(key string, err error) {
	if r.err == nil && err != nil {
		r.err = fmt.Errorf("%s: %w", key, err)
	}
}

func (r *resolver) value(key, template string) Value {
	value, err := expr.Substitute(template, r.scope)
	r.fail(key, err)
	return value
}

func (r *resolver) text(key, template string) string {
	if !expr.IsTemplate(template) {
		return template
	}
	return r.value(key, template).String()
}

func (r *resolver) path(key, template string) string {
	if !expr.IsTemplate(template) {
		return template
	}
	paths := r.paths(key, []string{template})
	if len(paths) != 1 {
		r.fail(key, fmt.Errorf("%s gives %d paths where one is needed", template, len(paths)))
		return ""
	}
	return paths[0]
}

func (r *resolver) paths(key string, templates []string) []string {
	if !slices.ContainsFunc(templates, expr.IsTemplate) {
		return templates
	}
	var all []string
	for _, template := range templates {
		paths, err := expr.Paths(template, r.scope)
		r.fail(key, err)
		all = append(all, paths...)
	}
	return all
}

func (r *resolver) arguments(key string, templates []string) []string {
	if !slices.ContainsFunc(templates, expr.IsTemplate) {
		return templates
	}
	var all []string
	for _, template := range templates {
		for _, value := range r.value(key, template).Flatten() {
			all = append(all, value.String())
		}
	}
	return all
}

func (r *resolver) command(key string, c Command) Command {
	resolved := Command{Shell: c.Shell, Args: r.arguments(key, c.Args)}
	if resolved.IsZero() && !c.IsZero() {
		r.fail(key, fmt.Errorf("%s gives an empty command", c))
	}
	return resolved
}

func (r *resolver) inputs(inputs []Input) []Input {
	if !slices.ContainsFunc(inputs, func(in Input) bool {
		return expr.IsTemplate(in.Path) || slices.ContainsFunc(in.Mapper.Args, expr.IsTemplate)
	}) {
		return inputs
	}
	var all []Input
	for _, in := range inputs {
		mapper := r.command("mapper", in.Mapper)
		for _, location := range r.paths("input", []string{in.Path}) {
			all = append(all, Input{Path: location, Mapper: mapper})
		}
	}
	// With no input left, the step would read the step before it instead.
	if len(all) == 0 {
		r.fail("input", fmt.Errorf("%s gives no paths; skip the step with an if when the list is empty", inputs[0].Path))
	}
	return all
}

func (r *resolver) settings(key string, templates map[string]string) map[string]string {
	var names []string
	for name, template := range templates {
		if expr.IsTemplate(template) {
			names = append(names, name)
		}
	}
	if names == nil {
		return templates
	}
	slices.Sort(names) // The same fault must give the same error.
	filled := maps.Clone(templates)
	for _, name := range names {
		filled[name] = r.text(key+"."+name, templates[name])
	}
	return filled
}

func (r *resolver) resources(in Resources) Resources {
	return Resources{
		Env:        r.settings("env", in.Env),
		Files:      r.paths("files", in.Files),
		Archives:   r.paths("archives", in.Archives),
		Libjars:    r.paths("libjars", in.Libjars),
		Properties: r.settings("properties", in.Properties),
	}
}

func (r *resolver) list(source string) []Value {
	value, err := expr.Evaluate(source, r.scope)
	r.fail("each", err)
	items, ok := value.Items()
	if !ok {
		r.fail("each", fmt.Errorf(`%s gives %.60q, not a list; make one with split(text, ",") or fromJSON(text), or count with {range: N}`, source, value))
	}
	return append([]Value{}, items...)
}

// items fills a written list, into which an expression that gives a list is spliced.
func (r *resolver) items(written []Value) []Value {
	items := make([]Value, 0, len(written))
	for _, item := range written {
		filled := r.item(item)
		if list, ok := filled.Items(); ok && item.IsText() {
			items = append(items, list...)
		} else {
			items = append(items, filled)
		}
		if len(items) > expr.MaxItems {
			r.fail("each", fmt.Errorf("there are more than %d items", expr.MaxItems))
			return nil
		}
	}
	return items
}

func (r *resolver) item(written Value) Value {
	if items, ok := written.Items(); ok {
		return expr.List(r.items(items)...)
	}
	if fields, ok := written.Fields(); ok {
		filled := make(map[string]Value, len(fields))
		for _, name := range sortedKeys(fields) {
			filled[name] = r.item(fields[name])
		}
		return expr.Map(filled)
	}
	if expr.IsTemplate(written.String()) {
		return r.value("each", written.String())
	}
	return written
}

func sortedKeys[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }
