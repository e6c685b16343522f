package flow

import (
	"slices"
	"strconv"

	"github.com/jobflow/jobflow/flow/expr"
)

// moment says when an expression is evaluated, and so what of its own step it can name.
type moment int

const (
	beforeItems moment = iota // each: neither the step's item nor its loop
	perItem                   // if, output and loop.from: the item
	perRound                  // the body: the item and the loop
	afterRound                // until: the round's results too
)

// site is a place in a flow that holds expressions.
type site struct {
	// path leads from the step or flow to the key.
	path   []string
	source string
	// bare marks an expression, as opposed to a template.
	bare bool
	when moment
}

func (s site) references() ([]expr.Reference, error) {
	if s.bare {
		return expr.References(s.source)
	}
	return expr.TemplateReferences(s.source)
}

// sites collects the places that hold expressions.
type sites []site

func (ss *sites) bare(when moment, source string, path ...string) {
	if source != "" {
		*ss = append(*ss, site{path: path, source: source, bare: true, when: when})
	}
}

func (ss *sites) text(when moment, template string, path ...string) {
	if expr.IsTemplate(template) {
		*ss = append(*ss, site{path: slices.Clone(path), source: template, when: when})
	}
}

func (ss *sites) list(templates []string, path ...string) {
	for i, template := range templates {
		ss.text(perRound, template, append(path, strconv.Itoa(i))...)
	}
}

func (ss *sites) settings(templates map[string]string, path ...string) {
	for _, name := range sortedKeys(templates) {
		ss.text(perRound, templates[name], append(path, name)...)
	}
}

func (ss *sites) item(item Value, path ...string) {
	items, _ := item.Items()
	for i, inner := range items {
		ss.item(inner, append(path, strconv.Itoa(i))...)
	}
	fields, _ := item.Fields()
	for _, name := range sortedKeys(fields) {
		ss.item(fields[name], append(path, name)...)
	}
	if item.IsText() {
		ss.text(beforeItems, item.String(), path...)
	}
}

func (r *Resources) sites() sites {
	var ss sites
	ss.settings(r.Env, "env")
	ss.list(r.Files, "files")
	ss.list(r.Archives, "archives")
	ss.list(r.Libjars, "libjars")
	ss.settings(r.Properties, "properties")
	return ss
}

// sites lists the expressions in the step's own keys.
func (s *Step) sites() sites {
	ss := s.Resources.sites()
	for path, command := range s.commands {
		ss.list(command.Args, path...)
	}
	for i, in := range s.Input {
		ss.text(perRound, in.Path, "input", strconv.Itoa(i), "path")
	}
	ss.list(s.Exclude, "exclude")
	ss.text(perItem, s.Output, "output")
	ss.bare(perItem, s.If, "if")
	if jar := s.Jar; jar != nil {
		ss.text(perRound, jar.Path, "jar", "path")
		ss.text(perRound, jar.Class, "jar", "class")
		ss.list(jar.Args, "jar", "args")
	}
	if spark := s.Spark; spark != nil {
		ss.text(perRound, spark.App, "spark", "app")
		ss.text(perRound, spark.Class, "spark", "class")
		ss.list(spark.Args, "spark", "args")
		ss.settings(spark.Conf, "spark", "conf")
	}
	if loop := s.Loop; loop != nil {
		ss.bare(afterRound, loop.Until, "loop", "until")
		ss.text(perItem, loop.From, "loop", "from")
	}
	if each := s.Each; each != nil {
		ss.item(expr.List(each.Items...), "each")
		ss.bare(beforeItems, each.Expr, "each")
		ss.text(beforeItems, each.Range, "each", "range")
		ss.text(beforeItems, each.Glob, "each", "glob")
		ss.text(beforeItems, each.Lines, "each", "lines")
	}
	return ss
}

// commands yields each of the step's own commands that is set, and the path to its key.
func (s *Step) commands(yield func([]string, Command) bool) {
	more := true
	visit := func(command Command, path ...string) {
		more = more && (command.IsZero() || yield(path, command))
	}
	visit(s.Run, "run")
	if job := s.MapReduce; job != nil {
		visit(job.Mapper, "mapper")
		visit(job.Combiner, "combiner")
		visit(job.Reducer, "reducer")
	}
	for i, in := range s.Input {
		visit(in.Mapper, "input", strconv.Itoa(i), "mapper")
	}
}
