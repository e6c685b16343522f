package flow

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/suggest"
)

// checkSites checks the expressions of the step at p, or of the flow if p is nil.
func (v *validator) checkSites(all sites, p *place) {
	for _, s := range all {
		path := s.path
		if p != nil {
			path = under(p.path, s.path...)
		}
		fail := func(offset int, message string) {
			v.faults = append(v.faults, fault{Problem: Problem{Path: path, Message: message}, expression: s.source, offset: offset})
		}
		references, err := s.references()
		if invalid, ok := errors.AsType[*expr.Error](err); ok {
			fail(invalid.Offset, invalid.Message)
		}
		for _, reference := range references {
			if v.full() {
				return
			}
			if complaint := v.checkReference(reference, s, p); complaint != "" {
				fail(reference.Offset, complaint)
			}
		}
	}
}

// checkReference says why a name does not exist at a site, if it does not.
func (v *validator) checkReference(r expr.Reference, s site, p *place) string {
	switch r.Root {
	case "params":
		if _, declared := v.flow.Params[r.Name]; !declared && r.Name != "" {
			return fmt.Sprintf("the param %q is not declared in params; %s", r.Name, suggest.Hint(r.Name, sortedKeys(v.flow.Params)))
		}
	case "steps":
		return p.checkStepName(r.Name, s)
	case "item", "each":
		if p.enclosing(hasEach, s.when > beforeItems) == nil {
			return "item and each.index exist only in a step that has each, or inside one"
		}
	case "loop":
		if p != nil && hasLoop(p.step) && s.path[0] == "output" {
			return "a loop's output is published once, after its last round, so it cannot use loop." + r.Name
		}
		if p.enclosing(hasLoop, s.when > perItem) == nil {
			return fmt.Sprintf("loop.%s exists only in the rounds of a step that has loop", r.Name)
		}
	case "counters", "values":
		if s.when != afterRound {
			return fmt.Sprintf("%s alone works only in a loop's until; write steps.NAME.%[1]s", r.Root)
		}
	}
	return ""
}

func hasEach(s *Step) bool { return s.Each != nil }
func hasLoop(s *Step) bool { return s.Loop != nil }

// enclosing returns the nearest group that matches, or the step itself if that counts.
func (p *place) enclosing(matches func(*Step) bool, itself bool) *place {
	for outer := range p.outwards {
		if (itself || outer != p) && matches(outer.step) {
			return outer
		}
	}
	return nil
}

func (p *place) checkStepName(name string, s site) string {
	if p == nil {
		return "the flow's own keys are filled in before any step runs; move this to the step that uses it"
	}
	isChild := slices.ContainsFunc(p.step.Steps, func(child Step) bool { return child.Name == name })
	switch owner := p.owner(name); {
	case isChild && s.when == afterRound:
		return ""
	case owner == nil && isChild:
		return fmt.Sprintf("step %q is inside this group, so only the group's until can name it", name)
	case owner == nil:
		return fmt.Sprintf("there is no step %q here; %s", name, suggest.Hint(name, p.visibleSteps(s)))
	case owner.step.Name != name:
		return ""
	case owner != p:
		return fmt.Sprintf("a step cannot name its own group, %q, which ends after it", name)
	case s.when == afterRound:
		return fmt.Sprintf("step %q cannot name itself; in until, write counters.GROUP.NAME or values.KEY", name)
	}
	return fmt.Sprintf("step %q cannot name itself", name)
}

func (p *place) visibleSteps(s site) []string {
	var names []string
	if s.when == afterRound {
		names = sortedKeys(positionsOf(p.step.Steps))
	}
	for outer := range p.outwards {
		names = append(names, slices.DeleteFunc(sortedKeys(outer.siblings), func(name string) bool { return name == outer.step.Name })...)
	}
	return names
}

// checkSharedOutput refuses an output that every item, or every round of a group, would write.
func (v *validator) checkSharedOutput(p *place) {
	references, err := expr.TemplateReferences(p.step.Output)
	if p.step.Output == "" || err != nil {
		return
	}
	path := under(p.path, "output")
	if each := p.enclosing(hasEach, true); each != nil && !p.varies(references, each, isItem) {
		v.fail(path, "every item would write to this output; put ${{ item }} or ${{ each.index }} in it")
		return
	}
	isRound := func(r expr.Reference) bool { return r.Root == "loop" }
	replaces := p.step.IfExists == IfExistsOverwrite || p.step.IfExists == IfExistsSkip
	if loop := p.enclosing(hasLoop, false); loop != nil && loop.step.Loop.Max > 1 && !replaces && !p.varies(references, loop, isRound) {
		v.fail(path, "every round would write to this output; move it to the looping step, put ${{ loop.index }} in it, or add if_exists: overwrite")
	}
}

// varies reports whether an output, or an if that guards it, can differ between the items or rounds of repeater.
func (p *place) varies(output []expr.Reference, repeater *place, names func(expr.Reference) bool) bool {
	references := output
	for outer := range p.outwards {
		guard, _ := expr.References(outer.step.If)
		if references = append(references, guard...); outer == repeater {
			break
		}
	}
	return slices.ContainsFunc(references, func(r expr.Reference) bool {
		owner := p.owner(r.Name)
		return names(r) || r.Root == "steps" && owner != nil && owner.depth > repeater.depth
	})
}
