package prepare

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/infra"
)

// Foreseen is a step, or an item of one, as far as it is known before the run starts.
type Foreseen struct {
	Path string
	// Step has what it inherits, and only the paths that are known. Its Output is a location.
	Step flow.Step
	// Around holds the known outputs of the groups that the step is in.
	Around []string
	// UnknownInput, UnknownOutput and UnknownFiles say that some paths depend on earlier steps.
	UnknownInput, UnknownOutput, UnknownFiles bool
	// Sure says that no condition decides whether the step runs.
	Sure bool
	// First says that the step needs no other.
	First bool
	// Disturbed says that an earlier step may make files that nothing here names.
	Disturbed bool
	// Listing is the step's glob or file of lines, if it has one that is known.
	Listing *flow.Each
	// Scope holds what the step's expressions can know.
	Scope expr.Scope
}

// Leaf reports whether the step has a job of its own.
func (f *Foreseen) Leaf() bool { return f.Step.Steps == nil }

type foresight struct {
	p *Preparer
	// items is how many more items may be looked at one by one.
	items int
	found []Foreseen
}

// Foresee works out what is known of the run's steps, parents first. It looks at
// up to that many items one by one; of the rest, only what does not depend on the item is known.
func (p *Preparer) Foresee(ctx context.Context, items int) []Foreseen {
	s, scope := &foresight{p: p, items: items}, p.scope()
	top := Foreseen{Sure: true, First: true}
	top.Step.Resources, top.UnknownFiles = knownResources(p.submission.Flow.Resources, &scope)
	s.list(ctx, p.submission.Flow.Steps, top, scope)
	return s.found
}

func (s *foresight) list(ctx context.Context, steps []flow.Step, outer Foreseen, scope expr.Scope) {
	edges := flow.Graph(steps)
	runs := func(i int) bool { return outer.Path != "" || s.p.submission.Selects(steps[i].Name) }
	disturbed := map[int]bool{}
	var isDisturbed func(i int) bool
	isDisturbed = func(i int) bool {
		if _, done := disturbed[i]; !done {
			disturbed[i] = slices.ContainsFunc(edges[i].Needs, func(need int) bool { return runs(need) && disturbs(&steps[need]) || isDisturbed(need) })
		}
		return disturbed[i]
	}
	for i := range steps {
		step := &steps[i]
		if !runs(i) {
			continue
		}
		f := outer
		f.Path, f.Listing = history.MemberPath(outer.Path, step.Name), nil
		f.Sure, f.First, f.Disturbed = f.Sure && step.If == "", f.First && len(edges[i].Needs) == 0, f.Disturbed || isDisturbed(i)
		if len(edges[i].Follows) > 0 {
			f.Step.Input, f.Step.Exclude, f.Step.RequireSuccess, f.Step.Wait, f.UnknownInput = nil, nil, false, 0, true
		}
		s.each(ctx, step, f, scope)
	}
}

// disturbs reports whether a step may write to places that its keys do not spell out.
func disturbs(step *flow.Step) bool {
	if expr.IsTemplate(step.Output) {
		return true
	} else if step.Steps == nil {
		return step.MapReduce == nil
	}
	return slices.ContainsFunc(step.Steps, func(member flow.Step) bool { return disturbs(&member) })
}

func (s *foresight) each(ctx context.Context, step *flow.Step, f Foreseen, scope expr.Scope) {
	if step.Each == nil {
		s.step(ctx, step, f, scope)
		return
	}
	items, known := s.itemsOf(ctx, step, &f, &scope)
	if !known {
		scope.Item, scope.EachIndex, f.First = flow.Value{}, 0, false
		s.step(ctx, step, f, scope)
		return
	}
	s.items -= len(items)
	path := f.Path
	for i, item := range items {
		f.Path, scope.Item, scope.EachIndex = history.ItemPath(path, i+1), item, i+1
		s.step(ctx, step, f, scope)
		f.First = false
	}
}

func (s *foresight) itemsOf(ctx context.Context, step *flow.Step, f *Foreseen, scope *expr.Scope) ([]flow.Value, bool) {
	source, err := step.Each.Resolve(scope)
	if err != nil {
		return nil, false
	}
	items := source.Items
	if source.Glob != "" || source.Lines != "" {
		// No step of a detached run can change what is on the submitter's machine.
		fixed := s.p.submission.Detached && s.p.isLocal(entry{written: source.Glob + source.Lines})
		if f.Listing = &source; !fixed && (f.Disturbed || !f.First) {
			return nil, false
		}
		listed, err := s.p.items(ctx, source)
		if err != nil {
			return nil, false
		}
		for _, item := range listed {
			items = append(items, expr.Text(item))
		}
	}
	if count, err := strconv.Atoi(source.Range); err == nil {
		for i := range min(count, s.items+1) {
			items = append(items, expr.Int(i+1))
		}
	}
	return items, len(items) <= s.items
}

func (s *foresight) step(ctx context.Context, step *flow.Step, f Foreseen, scope expr.Scope) {
	outer := f.Step
	f.Step = *step
	if step.Loop != nil {
		s.firstRound(step.Loop, &scope)
	}
	own, unknown := knownResources(step.Resources, &scope)
	f.Step.Resources, f.UnknownFiles = outer.With(own), f.UnknownFiles || unknown
	f.Step.Fleet, f.Step.Pool = cmp.Or(step.Fleet, outer.Fleet), cmp.Or(step.Pool, outer.Pool)
	if s.p.submission.InPlace(&f.Step) {
		f.Step.Files, f.Step.Archives, f.Step.Libjars = own.Files, own.Archives, own.Libjars
	}

	f.Step.Input, f.Step.RequireSuccess, f.Step.Wait = outer.Input, step.RequireSuccess || outer.RequireSuccess, max(step.Wait, outer.Wait)
	if len(step.Input) > 0 {
		f.Step.Input, f.UnknownInput, outer.Exclude = nil, false, nil
	}
	for _, entry := range step.Input {
		paths, unknown := knownPaths([]string{entry.Path}, &scope)
		f.UnknownInput = f.UnknownInput || unknown
		for _, path := range paths {
			f.Step.Input = append(f.Step.Input, flow.Input{Path: path, Mapper: entry.Mapper})
		}
	}
	exclude, unknown := knownPaths(step.Exclude, &scope)
	f.Step.Exclude, f.UnknownInput = append(exclude, outer.Exclude...), f.UnknownInput || unknown

	f.Step.Output, f.UnknownOutput = "", false
	if step.Output != "" {
		output, unknown := knownPaths([]string{step.Output}, &scope)
		if f.UnknownOutput = unknown || len(output) != 1; !f.UnknownOutput {
			// A path that is no location is left as written, for Preflight to refuse.
			location, _ := infra.Locate(s.p.submission.Flow.Dir, output[0])
			f.Step.Output = cmp.Or(location, output[0])
		}
	}
	s.program(&f, &scope)
	f.Step.Attempts, f.Scope = cmp.Or(step.Attempts, outer.Attempts), scope
	s.found = append(s.found, f)
	if step.Steps != nil {
		f.Sure, f.Around = f.Sure && step.IfExists != flow.IfExistsSkip, withOutput(f.Around, f.Step.Output)
		s.list(ctx, step.Steps, f, scope)
	}
}

// firstRound sets a scope to a loop's first round, the only one that can be known.
func (s *foresight) firstRound(loop *flow.Loop, scope *expr.Scope) {
	from, _ := knownPaths([]string{loop.From}, scope)
	scope.LoopIndex, scope.LoopPrevious = 1, ""
	if loop.From != "" && len(from) == 1 {
		scope.LoopPrevious, _ = infra.Locate(s.p.submission.Flow.Dir, from[0])
	}
}

// program fills in the path of a jar or Spark application, or drops the body if it is not known.
func (s *foresight) program(f *Foreseen, scope *expr.Scope) {
	for _, e := range entriesOf(&flow.Step{Jar: f.Step.Jar, Spark: f.Step.Spark}) {
		switch paths, _ := knownPaths([]string{e.written}, scope); {
		case len(paths) != 1:
			f.Step.Jar, f.Step.Spark, f.UnknownFiles = nil, nil, true
		case f.Step.Jar != nil:
			jar := *f.Step.Jar
			jar.Path, f.Step.Jar = paths[0], &jar
		default:
			spark := *f.Step.Spark
			spark.App, f.Step.Spark = paths[0], &spark
		}
	}
}

func knownResources(r flow.Resources, scope *expr.Scope) (flow.Resources, bool) {
	var files, archives, libjars bool
	r.Files, files = knownPaths(r.Files, scope)
	r.Archives, archives = knownPaths(r.Archives, scope)
	r.Libjars, libjars = knownPaths(r.Libjars, scope)
	return r, files || archives || libjars
}

// knownPaths fills in the templates that depend on nothing that happens during the run.
func knownPaths(templates []string, scope *expr.Scope) (paths []string, unknown bool) {
	later := func(r expr.Reference) bool {
		switch r.Root {
		case "params":
			return false
		case "run":
			return r.Name == "error"
		case "loop":
			return r.Name != "index" && scope.LoopPrevious == ""
		case "item", "each":
			return scope.EachIndex == 0
		}
		return true
	}
	for _, template := range templates {
		references, err := expr.TemplateReferences(template)
		var filled []string
		if err == nil && !slices.ContainsFunc(references, later) {
			if filled, err = expr.Paths(template, scope); err == nil {
				paths = append(paths, filled...)
				continue
			}
		}
		unknown = true
	}
	return paths, unknown
}
