package machine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/history"
)

// analysis is what is worked out once about a list of steps, however often it runs.
type analysis struct {
	steps      []flow.Step
	positions  map[string]int
	edges      []flow.Edges
	dependents [][]int
}

func analyse(steps []flow.Step) *analysis {
	a := &analysis{positions: map[string]int{}}
	a.append(steps, flow.Graph(steps))
	return a
}

// append adds steps, whose edges give positions in the whole list.
func (a *analysis) append(steps []flow.Step, edges []flow.Edges) {
	first := len(a.steps)
	a.steps, a.edges = append(a.steps, steps...), append(a.edges, edges...)
	a.dependents = append(a.dependents, make([][]int, len(steps))...)
	for i := first; i < len(a.steps); i++ {
		a.positions[a.steps[i].Name] = i
		for _, need := range a.edges[i].Needs {
			a.dependents[need] = append(a.dependents[need], i)
		}
	}
}

// list runs the steps of a flow or group, each when those it needs have ended.
type list struct {
	*analysis
	m    *Machine
	node *node
	// outcomes has an empty State for each step that has not ended.
	outcomes []history.Outcome
	unmet    []int
	ready    []int
	left     int
}

func (m *Machine) startGroup(n *node) error {
	resolved, err := m.inherit(n)
	if err != nil {
		return err
	}
	first := &resolved.Steps[0]
	if m.analyses[first] == nil {
		m.analyses[first] = analyse(resolved.Steps)
	}
	n.body = m.newList(n, m.analyses[first])
	return nil
}

func (m *Machine) newList(n *node, a *analysis) *list {
	l := &list{analysis: a, m: m, node: n}
	l.extend()
	return l
}

// extend takes in the steps that its analysis has gained.
func (l *list) extend() {
	a := l.analysis
	for i := len(l.outcomes); i < len(a.steps); i++ {
		l.outcomes = append(l.outcomes, history.Outcome{})
		l.left++
	}
	for i := len(l.unmet); i < len(a.steps); i++ {
		unmet := 0
		for _, need := range a.edges[i].Needs {
			if !l.outcomes[need].State.Ended() {
				unmet++
			}
		}
		if l.unmet = append(l.unmet, unmet); unmet == 0 {
			l.ready = append(l.ready, i)
		}
	}
}

func (l *list) advance() {
	for len(l.ready) > 0 {
		ready := l.ready
		l.ready = nil
		slices.Sort(ready)
		for _, i := range ready {
			l.start(i)
		}
	}
	if l.left == 0 {
		l.m.conclude(l.node, l.outcome())
	}
}

func (l *list) collect(child *node) {
	l.outcomes[child.position] = child.outcome
	l.left--
	for _, dependent := range l.dependents[child.position] {
		if l.unmet[dependent]--; l.unmet[dependent] == 0 {
			l.ready = append(l.ready, dependent)
		}
	}
}

func (l *list) start(i int) {
	m, step := l.m, &l.steps[i]
	n := l.node.child(i, history.MemberPath(l.node.path, step.Name), step)
	if m.recall(n) {
		return
	}
	n.scope.Step = l.lookup
	if failure := firstFailure(l.node); failure != nil {
		n.scope.Failed, n.scope.RunError = true, failure.Step+": "+failure.Message
	}
	if follows := l.edges[i].Follows; len(follows) > 0 {
		n.feed = l.feedFrom(follows)
	}
	condition, uses := step.If, expr.UsesOf(step.If)
	if step.Each != nil && uses.Item {
		condition = ""
	}
	n.handler = uses.Handler
	switch withheld := l.withheldFrom(step); {
	case !l.selected(step):
		m.end(n, m.leftOut(n))
	case m.takeUp(n, history.Start{}):
	case l.node.verdict != nil:
		m.end(n, cancelledWith(l.node))
	case l.node.halted && !n.handler:
		m.end(n, cancelledByHalt())
	case withheld.name != "" && !n.handler:
		m.end(n, starved("results", withheld))
	case m.admit(n, condition):
		m.begin(n, history.Start{})
	}
}

// selected reports whether a step is among those that the run was asked for. Added steps always are.
func (l *list) selected(step *flow.Step) bool {
	submission := &l.m.run.Submission
	return l.node.parent != nil || submission.Selects(step.Name) || l.positions[step.Name] >= len(submission.Flow.Steps)
}

// leftOut is the outcome of a step that was not asked for. Others may still read the output that it names.
func (m *Machine) leftOut(n *node) history.Outcome {
	outcome := history.Outcome{State: flow.Skipped, Reason: "it was not asked for"}
	if output, err := m.locateOutput(n); err == nil && output != "" {
		outcome.Output = expr.Text(output)
	}
	return outcome
}

// find returns the outcome of the nearest step of that name, here or further out.
func (l *list) find(name string) (history.Outcome, bool) {
	for n := l.node; n != nil; n = n.parent {
		if outer, ok := n.body.(*list); ok {
			if i, found := outer.positions[name]; found {
				return outer.outcomes[i], true
			}
		}
	}
	return history.Outcome{}, false
}

func (l *list) lookup(name string) (expr.Step, bool) {
	outcome, found := l.find(name)
	return exprStep(outcome, l.node.seen), found
}

func exprStep(outcome history.Outcome, seen flow.Counters) expr.Step {
	state := cmp.Or(outcome.State, flow.Pending)
	return expr.Step{State: string(state), Output: outcome.Output, Values: outcome.Values, Counters: outcome.Counters, Seen: seen}
}

// withheldFrom names a step that gave no results although this one's own keys read them.
func (l *list) withheldFrom(step *flow.Step) (w want) {
	own := *step
	own.Steps = nil
	if own.Loop != nil {
		own.Loop = &flow.Loop{From: own.Loop.From}
	}
	for _, name := range own.Uses().Outputs {
		outcome, _ := l.find(name)
		w.note(name, outcome)
	}
	return w
}

func (l *list) feedFrom(follows []int) feed {
	var f feed
	for _, i := range follows {
		f.withheld.note(l.steps[i].Name, l.outcomes[i])
		if !l.selected(&l.steps[i]) && l.outcomes[i].Output.IsZero() {
			f.leftOut = l.steps[i].Name
		}
		_, isList := l.outcomes[i].Output.Items()
		f.listed = f.listed || isList
		f.inputs = append(f.inputs, inputsOf(l.outcomes[i].Output)...)
	}
	return f
}

// outcome has the last step's output, and every step's values and counters.
func (l *list) outcome() history.Outcome {
	last := l.outcomes[len(l.outcomes)-1]
	outcome := history.Outcome{State: flow.Succeeded, Output: last.Output, Withheld: last.Withheld, Values: map[string]flow.Value{}}
	for _, member := range l.outcomes {
		outcome.Counters.Merge(member.Counters)
		maps.Copy(outcome.Values, member.Values)
		outcome.Starved = outcome.Starved || member.Starved
		if member.State == flow.Cancelled {
			outcome.State, outcome.Reason, outcome.Withheld = flow.Cancelled, member.Reason, true
		}
	}
	return outcome
}
