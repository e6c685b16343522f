package flow

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/suggest"
)

// place is a step among its siblings, inside its groups.
type place struct {
	step     *Step
	path     []string
	siblings map[string]int
	// group is nil at the top level.
	group *place
	// fed says that the step has an input, or something before it to read.
	fed   bool
	depth int
}

// outwards yields the place and then those of its groups.
func (p *place) outwards(yield func(*place) bool) {
	for p != nil && yield(p) {
		p = p.group
	}
}

func (v *validator) checkSteps(steps []Step, group *place) {
	list := place{siblings: positionsOf(steps), group: group, path: []string{"steps"}}
	if group != nil {
		list.path, list.fed, list.depth = under(group.path, "steps"), group.fed, group.depth+1
	}
	if list.depth > maxGroupDepth {
		v.fail(list.path, "groups may nest at most %d deep", maxGroupDepth)
		return
	}
	if v.steps > MaxSteps {
		return
	}
	if v.steps += len(steps); v.steps > MaxSteps {
		v.fail(list.path, "a flow may have at most %d steps; repeat a step with each instead", MaxSteps)
		return
	}
	graph := Graph(steps)
	for i := 0; i < len(steps) && !v.full(); i++ {
		p := list
		p.step, p.path = &steps[i], under(list.path, strconv.Itoa(i))
		p.fed = p.fed || len(p.step.Input) > 0 || len(graph[i].Follows) > 0 || len(p.step.Needs) > 0
		if name := p.step.Name; p.siblings[name] != i && name != "" {
			v.fail(under(p.path, "name"), "another step in this list is named %q", name)
		}
		v.checkStep(&p)
	}
	for _, cycle := range cycles(graph) {
		v.fail(under(list.path, strconv.Itoa(cycle[0]), "needs"), "%s", describeCycle(steps, cycle))
	}
}

func describeCycle(steps []Step, cycle []int) string {
	var names, reasons []string
	for n, i := range cycle {
		next := cycle[(n+1)%len(cycle)]
		step, needed := &steps[i], steps[next].Name
		names = append(names, step.Name)
		switch {
		case slices.Contains(step.Needs, needed):
			reasons = append(reasons, fmt.Sprintf("%s needs %s", step.Name, needed))
		case step.Needs == nil && next == i-1:
			reasons = append(reasons, fmt.Sprintf("%s has no needs, so it follows %s", step.Name, needed))
		default:
			reasons = append(reasons, fmt.Sprintf("%s names steps.%s", step.Name, needed))
		}
	}
	return fmt.Sprintf("these steps form a cycle: %s -> %s (%s)", strings.Join(names, " -> "), names[0], strings.Join(reasons, "; "))
}

func (v *validator) checkStep(p *place) {
	s := p.step
	v.checkBody(p)
	v.checkIdleKeys(p)
	v.checkNeeds(p)
	v.checkEach(p)
	v.checkPool(p)
	v.checkSecrets(s.Env, p.path)
	v.checkSites(s.sites(), p)
	v.checkSharedOutput(p)
	for path, command := range s.commands {
		v.checkCommand(command, under(p.path, path...))
	}
	if s.Schedule != nil && p.group != nil {
		v.fail(under(p.path, "schedule"), "only the flow and its top-level steps can have a schedule")
	} else {
		v.checkSchedule(s.Schedule, under(p.path, "schedule"))
	}
	if s.MapReduce != nil {
		v.checkMapReduce(p)
	}
	if len(s.Steps) > 0 {
		v.checkSteps(s.Steps, p)
	}
}

// bodies names a key of each body that the step has.
func (s *Step) bodies() []string {
	var keys []string
	for _, body := range []struct {
		key string
		has bool
	}{{"run", !s.Run.IsZero()}, {"mapper", s.MapReduce != nil}, {"steps", len(s.Steps) > 0}, {"jar", s.Jar != nil}, {"spark", s.Spark != nil}} {
		if body.has {
			keys = append(keys, body.key)
		}
	}
	return keys
}

func (v *validator) checkBody(p *place) {
	bodies := p.step.bodies()
	if len(bodies) == 0 {
		v.fail(p.path, "step %q has nothing to do; give it run, a mapper or reducer, steps, jar or spark", p.step.Name)
	}
	if len(bodies) < 2 {
		return
	}
	at := bodies[1]
	if i := slices.Index(bodies, "mapper"); i >= 0 {
		if written := object(mapReduceKeys()...).write(p.step.MapReduce).entries; len(written) > 0 {
			at = written[0].key.text
		}
		bodies[i] = at + " (a map-reduce key)"
	}
	v.fail(under(p.path, at), "a step has one body, but %q has %s; remove one, or make two steps", p.step.Name, strings.Join(bodies, " and "))
}

// checkIdleKeys refuses keys that would have no effect.
func (v *validator) checkIdleKeys(p *place) {
	s := p.step
	noInput := p.enclosing(func(outer *Step) bool { return len(outer.Input) > 0 }, true) == nil
	for _, rule := range []struct {
		key    string
		idle   bool
		reason string
	}{
		{"ok_exit", len(s.Steps) > 0 && len(s.OKExit) > 0, "on a group; put it on the steps inside"},
		{"concurrency", s.Each == nil && s.Concurrency > 0, "without each; to cap a step's tasks, give it a pool with a max"},
		{"if_exists", s.Output == "" && s.IfExists != "", "without output"},
		{"wait", noInput && s.Wait > 0, "without input"},
		{"require_success", noInput && s.RequireSuccess, "without input"},
		{"exclude", !p.fed && len(s.Exclude) > 0, "without input"},
	} {
		if rule.idle {
			v.fail(under(p.path, rule.key), "%s has no effect %s", rule.key, rule.reason)
		}
	}
	if s.MapReduce == nil && s.hasInputMapper() {
		v.fail(under(p.path, "input"), "only a map-reduce step's inputs can have a mapper")
	}
}

func (v *validator) checkNeeds(p *place) {
	for i, name := range p.step.Needs {
		_, exists := p.siblings[name]
		if v.full() || exists && name != p.step.Name {
			continue
		}
		path := under(p.path, "needs", strconv.Itoa(i))
		switch {
		case exists:
			v.fail(path, "step %q needs itself, which is a cycle", name)
		case p.group.owner(name) != nil:
			v.fail(path, "needs names only steps in the same list, and %q is outside this group; put the need on the group", name)
		default:
			others := slices.DeleteFunc(sortedKeys(p.siblings), func(other string) bool { return other == p.step.Name })
			v.fail(path, "there is no step %q to need; %s", name, suggest.Hint(name, others))
		}
	}
}

// owner returns the nearest place, from p outwards, that has a sibling of that name.
func (p *place) owner(name string) *place {
	for outer := range p.outwards {
		if _, ok := outer.siblings[name]; ok {
			return outer
		}
	}
	return nil
}

func (v *validator) checkEach(p *place) {
	each := p.step.Each
	if each == nil {
		return
	}
	sources := []bool{each.Items != nil, each.Expr != "", each.Range != "", each.Glob != "", each.Lines != ""}
	if len(slices.DeleteFunc(sources, func(given bool) bool { return !given })) != 1 {
		v.fail(under(p.path, "each"), "each takes exactly one source of items: a list, an expression, range, glob or lines")
	}
	if each.Range != "" && !expr.IsTemplate(each.Range) {
		if _, err := parseRange(each.Range); err != nil {
			v.fail(under(p.path, "each", "range"), "%v", err)
		}
	}
	if _, err := strconv.Atoi(each.Expr); err == nil {
		v.fail(under(p.path, "each"), "each takes a list; to count, write each: {range: %s}", each.Expr)
	}
}

func (v *validator) checkPool(p *place) {
	name, pools := p.step.Pool, v.flow.Bootstrap.Pools
	if _, declared := pools[name]; !declared && name != "" && name != DefaultPool {
		known := slices.Compact(slices.Sorted(slices.Values(append(sortedKeys(pools), DefaultPool))))
		v.fail(under(p.path, "pool"), "the pool %q is not declared in bootstrap.pools; %s", name, suggest.Hint(name, known))
	}
}

func (v *validator) checkMapReduce(p *place) {
	job := p.step.MapReduce
	if len(p.step.bodies()) > 1 {
		return
	}
	if !p.fed {
		v.fail(p.path, "step %q has nothing to read; give it an input, or a step to follow", p.step.Name)
	}
	if job.Split.Lines > 0 && job.Split != (Split{Lines: job.Split.Lines}) {
		v.fail(under(p.path, "split"), "split takes lines or sizes, not both")
	}
	if !job.Reducer.IsZero() || job.Reducers != nil || v.propertiesSetReducers(p) {
		return
	}
	for _, k := range []struct {
		name  string
		given bool
	}{{"combiner", !job.Combiner.IsZero()}, {"sort_by", job.SortBy != ""}, {"partition_by", job.PartitionBy != ""}} {
		if k.given {
			v.fail(under(p.path, k.name), "%s has no effect in a map-only step; add a reducer (identity keeps every record)", k.name)
		}
	}
}

func (v *validator) propertiesSetReducers(p *place) bool {
	layers := []map[string]string{v.flow.Bootstrap.Properties, v.flow.Properties}
	for outer := range p.outwards {
		layers = append(layers, outer.step.Properties)
	}
	return slices.ContainsFunc(layers, func(properties map[string]string) bool {
		return properties["mapreduce.job.reduces"] != "" || properties["mapred.reduce.tasks"] != ""
	})
}
