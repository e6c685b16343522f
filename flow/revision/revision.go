// Package revision works out which of a run's results an edited flow makes stale. It does no I/O.
package revision

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
)

// Change is a step that must run again from its start, and why.
type Change struct {
	// Step is a path without rounds and items.
	Step   string `json:"step"`
	Reason string `json:"reason"`
}

// Files tells what has become of the files that a run staged.
type Files interface {
	// Changed reports whether a file's content is no longer what was staged.
	Changed(staged history.Staged) bool
	// Text returns the start of a staged file, if it is a script.
	Text(staged history.Staged) string
}

type comparison struct {
	files Files
	// ran holds the steps, rounds and items that started, by definition.
	ran map[string][]*history.Step
	// commands holds the text of every command of the flow.
	commands string
	// restaged says that the flow's own list of files has changed.
	restaged bool
}

// Compare returns the steps that an edited flow touches, among those that have started.
func Compare(run *history.Run, edited *flow.Flow, params map[string]string, files Files) []Change {
	before := run.Submission.Flow
	c := &comparison{files: files, ran: map[string][]*history.Step{}, commands: commandText(edited.Steps...)}
	c.restaged = !reflect.DeepEqual(before.Resources, edited.Resources) || !reflect.DeepEqual(before.Bootstrap.Actions, edited.Bootstrap.Actions) ||
		!slices.Equal(before.Secrets, edited.Secrets)
	for step := range run.All() {
		if !step.Started.IsZero() || step.Job != nil || len(step.Steps) > 0 {
			c.ran[history.Definition(step.Path)] = append(c.ran[history.Definition(step.Path)], step)
		}
	}
	was := run.Definitions()
	is := slices.Concat(edited.Steps, was[len(before.Steps):])
	changes, _ := c.list("", was, is, flowChange(run, edited, params))
	return changes
}

// flowChange describes a change that any step may see.
func flowChange(run *history.Run, edited *flow.Flow, params map[string]string) string {
	before := run.Submission.Flow
	for _, name := range slices.Sorted(maps.Keys(run.Submission.Params)) {
		if value, kept := params[name]; kept && value != run.Submission.Params[name] {
			return "the parameter " + name + " has changed"
		}
	}
	switch {
	case !maps.Equal(before.Env, edited.Env):
		return "the flow's env has changed"
	case !maps.Equal(before.Properties, edited.Properties) || !maps.Equal(before.Bootstrap.Properties, edited.Bootstrap.Properties):
		return "the flow's properties have changed"
	case before.Dir != edited.Dir:
		return "the flow is in another folder"
	}
	return ""
}

// list compares the steps of a flow or group, and reports whether any of them is touched.
func (c *comparison) list(group string, was, is []flow.Step, shared string) (changes []Change, touched bool) {
	oldEdges, edges := flow.Graph(was), flow.Graph(is)
	verdicts, oldPositions := map[int]bool{}, map[string]int{}
	for i := range was {
		oldPositions[was[i].Name] = i
	}
	var visit func(i int) bool
	visit = func(i int) bool {
		if verdict, done := verdicts[i]; done {
			return verdict
		}
		step, reason := &is[i], shared
		name := history.MemberPath(group, step.Name)
		for _, need := range edges[i].Needs {
			if visit(need) && reason == "" {
				reason = "it comes after " + history.MemberPath(group, is[need].Name)
			}
		}
		var inner []Change
		innerTouched := false
		switch old, existed := oldPositions[step.Name]; {
		case reason != "":
		case !existed || !c.same(name, was[old], *step) || !slices.Equal(names(was, oldEdges[old].Follows), names(is, edges[i].Follows)):
			reason = "its definition has changed"
		case step.Steps == nil:
			reason = c.fileChange(name, step)
		default:
			// Earlier rounds' data is gone, so a loop starts over.
			if inner, innerTouched = c.list(name, was[old].Steps, step.Steps, ""); innerTouched && step.Loop != nil {
				inner, reason = nil, "a step inside the loop has changed"
			} else if innerTouched && len(inner) == 0 && c.succeeded(name) {
				// Nothing inside is stale, so only this opens the group again.
				reason = "its list of steps has changed"
			}
		}
		if changes = append(changes, inner...); reason != "" && c.ran[name] != nil {
			changes = append(changes, Change{Step: name, Reason: reason})
		}
		verdicts[i] = reason != "" || innerTouched
		return verdicts[i]
	}
	for i := range is {
		touched = visit(i) || touched
	}
	return changes, touched || !slices.EqualFunc(was, is, func(a, b flow.Step) bool { return a.Name == b.Name })
}

// succeeded reports whether a step, or any item of it, has.
func (c *comparison) succeeded(name string) bool {
	return slices.ContainsFunc(c.ran[name], func(s *history.Step) bool { return s.State == flow.Succeeded })
}

func names(steps []flow.Step, positions []int) []string {
	names := make([]string, len(positions))
	for i, position := range positions {
		names[i] = steps[position].Name
	}
	return names
}

// same compares two definitions of a step, apart from its members and the keys that cannot change its result.
func (c *comparison) same(name string, a, b flow.Step) bool {
	// A loop that ran out of rounds may go on to a higher max.
	succeeded := slices.ContainsFunc(c.ran[name], func(s *history.Step) bool { return s.Path == name && s.State == flow.Succeeded })
	if a.Loop != nil && b.Loop != nil && b.Loop.Max > a.Loop.Max && (!succeeded || a.Loop.Until != "") {
		a.Loop = &flow.Loop{Until: a.Loop.Until, From: a.Loop.From, Max: b.Loop.Max}
	}
	if (a.Steps == nil) != (b.Steps == nil) {
		return false
	}
	a.Steps, a.Needs, a.Schedule, a.IfExists, a.Wait = b.Steps, b.Needs, b.Schedule, b.IfExists, b.Wait
	a.Concurrency, a.Attempts, a.Timeout, a.OnFailure, a.Pool = b.Concurrency, b.Attempts, b.Timeout, b.OnFailure, b.Pool
	return reflect.DeepEqual(a, b)
}

// fileChange names a changed file that a step may have used. Steps often share one
// list of files, so a finished step is spared if the file is another step's script
// and neither its own commands nor the scripts that they name mention it.
func (c *comparison) fileChange(name string, step *flow.Step) string {
	own := commandText(*step)
	for _, instance := range c.ran[name] {
		if instance.Job == nil {
			continue
		}
		finished := instance.State == flow.Succeeded
		if !finished && c.restaged && step.MapReduce != nil {
			return "the flow's files have changed"
		}
		for _, staged := range instance.Job.Staged {
			if !c.files.Changed(staged) {
				continue
			}
			stem := strings.TrimSuffix(staged.Name, path.Ext(staged.Name))
			imported := slices.ContainsFunc(instance.Job.Staged, func(script history.Staged) bool {
				return strings.Contains(own, script.Name) && strings.Contains(c.files.Text(script), stem)
			})
			if !finished && step.MapReduce != nil || strings.Contains(own, staged.Name) || imported || !strings.Contains(c.commands, staged.Name) {
				return staged.Name + " has changed"
			}
		}
	}
	return ""
}

func commandText(steps ...flow.Step) string {
	var text strings.Builder
	for _, step := range steps {
		for _, command := range step.Commands() {
			text.WriteString(command.String() + "\n")
		}
		if step.Jar != nil {
			text.WriteString(step.Jar.Path + "\n")
		} else if step.Spark != nil {
			text.WriteString(step.Spark.App + "\n")
		}
		text.WriteString(commandText(step.Steps...))
	}
	return text.String()
}
