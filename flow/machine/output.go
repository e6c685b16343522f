package machine

import (
	"errors"
	"fmt"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/infra"
)

// publication is the named output of a group or loop: a copy of its last step's or round's.
type publication struct {
	output   string
	ifExists flow.IfExists
	// outcome is set once the copy has begun.
	outcome *history.Outcome
}

func (p *publication) committing() bool { return p != nil && p.outcome != nil }

func outputsAround(n *node) (outputs []string) {
	for outer := n.parent; outer != nil; outer = outer.parent {
		if outer.publication != nil {
			outputs = append(outputs, outer.publication.output)
		}
	}
	return outputs
}

// locateOutput returns the location of the output that a step names, if it does.
func (m *Machine) locateOutput(n *node) (string, error) {
	if n.step.Output == "" {
		return "", nil
	}
	return m.locate("output", n.step.Output, &n.scope)
}

// locate returns the location of a key that holds one path.
func (m *Machine) locate(key, template string, scope *expr.Scope) (string, error) {
	paths, err := expr.Paths(template, scope)
	if err != nil {
		return "", fmt.Errorf("%s: %w", key, err)
	} else if len(paths) != 1 || paths[0] == "" {
		return "", fmt.Errorf("%s: %s must give one path, and gives %q", key, template, paths)
	}
	return infra.Locate(m.run.Submission.Flow.Dir, paths[0])
}

// claimOutput reserves the output that a step names, and says what to do if it is occupied.
func (m *Machine) claimOutput(n *node) (string, flow.IfExists, error) {
	output, err := m.locateOutput(n)
	if err != nil || output == "" {
		return "", "", err
	}
	if other, taken := m.writers[output]; taken && history.WithoutRounds(other) != history.WithoutRounds(n.path) {
		return "", "", fmt.Errorf("%s is also the output of %s; give each its own, for example with ${{ each.index }}", output, other)
	}
	m.writers[output] = n.path
	// A changed step replaces what it wrote before the change.
	if writer, wrote := m.run.Wrote[output]; wrote && (writer == n.path || m.run.Step(writer) == nil) {
		return output, flow.IfExistsOverwrite, nil
	}
	return output, n.step.IfExists, nil
}

func alreadyThere(output string) history.Outcome {
	return history.Outcome{State: flow.Skipped, Reason: "its output is there already", Output: expr.Text(output)}
}

func (m *Machine) checkPublication(n *node) {
	output, ifExists, err := m.claimOutput(n)
	if err != nil {
		m.end(n, failed(err))
		return
	}
	n.publication = &publication{output: output, ifExists: ifExists}
	// An earlier coordinator has checked the output, and may have begun to change it.
	if m.underway(n.path) {
		m.unfold(n)
		return
	}
	m.markUnstarted(n)
	m.effects.Check = append(m.effects.Check, Check{Path: n.path, Output: output, IfExists: ifExists})
}

func (ev Checked) apply(m *Machine) {
	switch n := m.open[ev.Path]; {
	case n == nil:
	case ev.Failure != nil:
		m.end(n, failed(ev.Failure))
	case ev.Skip:
		m.end(n, alreadyThere(n.publication.output))
	default:
		m.markStarted(n)
		m.unfold(n)
	}
}

func (m *Machine) publish(n *node, outcome history.Outcome) {
	sources := inputsOf(outcome.Output)
	if _, isList := outcome.Output.Items(); isList {
		m.end(n, failed(errors.New("its last step has one output per item; add a step after it that gathers them")))
		return
	} else if len(sources) == 0 {
		m.end(n, failed(errors.New("it names an output, but its last command wrote nothing to $JOBFLOW_OUTPUT")))
		return
	}
	p := n.publication
	outcome.Output = expr.Text(p.output)
	n.body, p.outcome = nil, &outcome
	m.commit(Commit{Path: n.path, Output: p.output, IfExists: p.ifExists, From: sources[0].Path})
}

// commit records that an output is about to change, unless an earlier coordinator has, and asks for it.
func (m *Machine) commit(c Commit) {
	if begun := m.run.Step(c.Path).Committing; begun != nil {
		c.Intent = begun.Intent
	} else if !c.Scratch {
		m.record(history.Record{Path: c.Path, Committing: &history.Committing{Output: c.Output}})
	}
	m.effects.Commit = append(m.effects.Commit, c)
}

func (ev Intended) apply(m *Machine) {
	if begun := m.run.Step(ev.Path).Committing; begun != nil {
		m.record(history.Record{Path: ev.Path, Committing: &history.Committing{Output: begun.Output, Intent: ev.Intent}})
	}
}

func (ev Committed) apply(m *Machine) {
	n := m.open[ev.Path]
	if l, ok := n.body.(*leaf); ok {
		l.committed(ev)
	} else if ev.Failure != nil {
		m.end(n, failed(ev.Failure))
	} else {
		m.end(n, *n.publication.outcome)
	}
}
