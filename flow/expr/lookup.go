package expr

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/jobflow/jobflow/flow/suggest"
)

// missingError is about something absent, for which ?? may give a default. Its
// message lists what is there, so it is made only when it is shown.
type missingError func() string

func (m missingError) Error() string { return m() }

func (e *evaluator) evalPath(node ast.Node) (Value, error) {
	base, members := pathOf(node)
	keys := make([]Value, len(members))
	for i, member := range members {
		var err error
		if keys[i], err = e.eval(member.Property); err != nil {
			return Value{}, err
		}
		e.spend(keys[i])
	}
	if root, ok := base.(*ast.IdentifierNode); ok {
		return e.lookUp(root.Value, keys)
	}
	value, err := e.eval(base)
	if err != nil {
		return Value{}, err
	}
	return descend(value, keys)
}

func (e *evaluator) lookUp(root string, keys []Value) (Value, error) {
	switch root {
	case "params":
		return lookUpIn(e, e.scope.Params, Text, keys, "there is no param %q; the params are: %s")
	case "item":
		if e.scope.Item.IsZero() && e.scope.EachIndex == 0 {
			return Value{}, errors.New("item exists only under each")
		}
		return descend(e.scope.Item, keys)
	case "each", "loop", "run":
		value, err := e.scope.field(root + "." + keys[0].text)
		if err != nil {
			return Value{}, err
		}
		return descend(value, keys[1:])
	case "steps":
		name := keys[0].text
		if e.scope.Step != nil {
			if step, ok := e.scope.Step(name); ok {
				return e.lookUpStep("step "+name, &step, keys[1].text, keys[2:])
			}
		}
		return Value{}, fmt.Errorf("there is no step %q", name)
	case "counters", "values":
		if e.scope.Round == nil {
			return Value{}, fmt.Errorf("%s exists only in a loop's until", root)
		}
		return e.lookUpStep("the loop", e.scope.Round, root, keys)
	}
	return descend(e.variables[root], keys)
}

func (s *Scope) field(name string) (Value, error) {
	switch {
	case name == "run.id":
		return stringValue(s.RunID), nil
	case name == "run.error":
		return stringValue(s.RunError), nil
	case name == "run.time":
		return timeValue(s.RunTime), nil
	case name == "each.index" && s.EachIndex > 0:
		return Int(s.EachIndex), nil
	case name == "loop.index" && s.LoopIndex > 0:
		return Int(s.LoopIndex), nil
	case name == "loop.previous" && s.LoopPrevious != "":
		return stringValue(s.LoopPrevious), nil
	case name == "loop.previous":
		return Value{}, missingError(func() string { return "loop.previous has no value yet; give round 1 a path with loop.from" })
	}
	return Value{}, fmt.Errorf("%s has no value here", name)
}

func (e *evaluator) lookUpStep(owner string, step *Step, field string, keys []Value) (Value, error) {
	if step.State == "skipped" && len(keys) > 0 && (field == "values" || field == "counters" && !e.until) {
		return Value{}, missingError(func() string {
			return fmt.Sprintf("%s was skipped, so it has no %s; give a default with ??, or test its state first", owner, field)
		})
	}
	switch field {
	case "state":
		return descend(stringValue(step.State), keys)
	case "values":
		return lookUpIn(e, step.Values, func(v Value) Value { return v }, keys,
			owner+" set no value %q; write key=value lines to $JOBFLOW_VALUES. Values set: %s")
	case "counters":
		return e.lookUpCounter(owner, step, keys)
	}
	if step.Output.IsZero() {
		return Value{}, missingError(func() string { return fmt.Sprintf("%s (%s) has no output", owner, step.State) })
	}
	return descend(step.Output, keys)
}

// lookUpIn follows keys from a map. The format of missing takes the key and the keys that exist.
func lookUpIn[T any](e *evaluator, m map[string]T, convert func(T) Value, keys []Value, missing string) (Value, error) {
	if len(keys) == 0 {
		e.work += len(m)
		return mapOf(m, convert), nil
	}
	found, ok := m[keys[0].String()]
	if !ok {
		return Value{}, missingError(func() string { return fmt.Sprintf(missing, keys[0], suggest.List(slices.Sorted(maps.Keys(m)))) })
	}
	return descend(convert(found), keys[1:])
}

func (e *evaluator) lookUpCounter(owner string, step *Step, keys []Value) (Value, error) {
	group := func(amounts map[string]int64) Value {
		e.work += len(amounts)
		return mapOf(amounts, Int[int64])
	}
	if len(keys) == 0 {
		return mapOf(step.Counters, group), nil
	}
	known := []map[string]map[string]int64{step.Counters, step.Seen}
	if e.until && e.scope.Round != nil {
		// A group's rounds report what its steps did.
		known = append(known, e.scope.Round.Seen)
	}
	path := keys[:min(2, len(keys))]
	if !slices.ContainsFunc(known, func(counters map[string]map[string]int64) bool { return hasCounter(counters, path) }) {
		err := missingError(func() string { return unreportedMessage(owner, path, known) })
		if !e.until {
			return Value{}, err
		}
		e.unreported = err
	}
	amounts := step.Counters[keys[0].String()]
	if len(keys) == 1 {
		return group(amounts), nil
	}
	return descend(Int(amounts[keys[1].String()]), keys[2:])
}

// hasCounter looks for a group, or for a counter in it.
func hasCounter(counters map[string]map[string]int64, path []Value) bool {
	amounts, found := counters[path[0].String()]
	if len(path) > 1 {
		_, found = amounts[path[1].String()]
	}
	return found
}

func unreportedMessage(owner string, path []Value, known []map[string]map[string]int64) string {
	var seen []string
	for _, counters := range known {
		for group, amounts := range counters {
			for name := range amounts {
				seen = append(seen, group+"."+name)
			}
		}
	}
	slices.Sort(seen)
	seen = slices.Compact(seen)
	group, name := path[0].String(), "NAME"
	if len(path) > 1 {
		name = path[1].String()
	}
	hint := ""
	if nearest, ok := suggest.Nearest(group+"."+name, seen); ok {
		hint = fmt.Sprintf(" (did you mean %s?)", nearest)
	}
	return fmt.Sprintf("%s never reported the counter %s.%s%s; if the name is right, report it with amount 0 (reporter:counter:%s,%s,0). Counters seen: %s",
		owner, group, name, hint, group, name, cmp.Or(strings.Join(seen, ", "), "none"))
}

// descend follows field names and list positions from a value.
func descend(value Value, keys []Value) (Value, error) {
	for _, key := range keys {
		var err error
		if value, err = value.at(key); err != nil {
			return Value{}, err
		}
	}
	return value, nil
}

func (v Value) at(key Value) (Value, error) {
	switch v.kind {
	case kindMap:
		if field, ok := v.fields[key.String()]; ok {
			return field, nil
		}
		return Value{}, missingError(func() string {
			return fmt.Sprintf("%s has no field %q; %s", v.describe(), key, suggest.Hint(key.String(), slices.Sorted(maps.Keys(v.fields))))
		})
	case kindList:
		i, err := key.asInt()
		if err != nil {
			return Value{}, fmt.Errorf("a list has positions, not fields: %w", err)
		}
		if i < -len(v.items) || i >= len(v.items) {
			return Value{}, missingError(func() string {
				return fmt.Sprintf("a list of %d has no position %d; the first is 0", len(v.items), i)
			})
		}
		return v.items[(i+len(v.items))%len(v.items)], nil
	default:
		return Value{}, missingError(func() string { return fmt.Sprintf("%s is not a map, so it has no field %q", v.describe(), key) })
	}
}
