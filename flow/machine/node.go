package machine

import (
	"fmt"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

// node is one step, item or round. A step with `each` holds items, an item or step
// with `loop` holds rounds, and what is left is a group or a leaf.
type node struct {
	inherited
	parent *node
	// position is the node's place among its parent's members, items or rounds, from 0.
	position int
	path     string
	step     *flow.Step
	body     body
	// children holds the ones that have not ended.
	children []*node
	age      int
	deadline time.Time
	woken    bool

	// handler marks a step that starts in spite of a failure.
	handler bool
	// failure is the first failure inside the node; halted stops new starts there.
	failure *task.Failure
	halted  bool
	// terminated is how the jobs inside end, once a failure has stopped running ones too.
	terminated *history.Outcome
	// verdict is an outcome imposed from outside, which holds once the work has stopped.
	verdict *history.Outcome

	publication *publication
	// unstarted says that the node counts in its batch's backlog.
	unstarted bool
	// scratch holds the scratch outputs made inside the node.
	scratch []string
	outcome history.Outcome
}

// inherited is what a node takes from those around it.
type inherited struct {
	scope       expr.Scope
	resources   flow.Resources
	feed        feed
	pool, fleet string
	attempts    int
	batch       *batch
	// seen holds the counters of the nearest loop's earlier rounds.
	seen flow.Counters
}

// body is the behaviour of one sort of node.
type body interface {
	// advance starts what can start, and ends the node once nothing is left.
	advance()
	// collect takes a child's outcome. It starts nothing.
	collect(child *node)
}

func (n *node) ended() bool { return n.outcome.State.Ended() }

func (n *node) child(position int, path string, step *flow.Step) *node {
	child := &node{inherited: n.inherited, parent: n, position: position, path: path, step: step}
	n.children = append(n.children, child)
	return child
}

func failed(err error) history.Outcome {
	return history.Outcome{State: flow.Failed, Error: task.FailureOf(err, task.Fatal)}
}

func cancelled(reason string) history.Outcome {
	return history.Outcome{State: flow.Cancelled, Reason: reason, Withheld: true}
}

func skipped(reason string) history.Outcome {
	return history.Outcome{State: flow.Skipped, Reason: reason, Withheld: true}
}

// recall ends a node with the outcome that an earlier coordinator recorded, if there is one.
func (m *Machine) recall(n *node) bool {
	past := m.run.Step(n.path)
	if past == nil || !past.State.Ended() {
		return false
	}
	m.deliver(n, past.Outcome)
	return true
}

// starved is the outcome of a step that reads what another did not give.
func starved(what string, source want) history.Outcome {
	outcome := skipped("it reads the " + what + " of " + source.name + ", which has none")
	outcome.Starved = source.failed
	return outcome
}

func (m *Machine) underway(path string) bool {
	past := m.run.Step(path)
	return past != nil && past.Underway
}

// takeUp begins a node that an earlier coordinator left under way, as halted as it
// would be by now had it been open all along. So a begun commit always rolls forward.
func (m *Machine) takeUp(n *node, start history.Start) bool {
	if !m.underway(n.path) {
		return false
	}
	parent := n.parent
	if !n.handler {
		n.halted, n.terminated = parent.halted, parent.terminated
	}
	if parent.verdict != nil {
		verdict := cancelledWith(parent)
		n.verdict, n.halted = &verdict, true
	} else if n.step.Each == nil && n.step.Loop == nil && n.step.Steps == nil {
		n.verdict = n.terminated
	}
	m.begin(n, start)
	return true
}

// admit evaluates a node's `if`, and ends the node unless it holds.
func (m *Machine) admit(n *node, condition string) bool {
	if condition == "" {
		return true
	}
	switch holds, err := expr.Condition(condition, &n.scope); {
	case err != nil:
		m.end(n, failed(fmt.Errorf("if: %w", err)))
	case !holds:
		m.end(n, skipped("its condition is false"))
	default:
		return true
	}
	return false
}

func (m *Machine) begin(n *node, start history.Start) {
	step := n.step
	n.age = m.next()
	m.open[n.path] = n
	start.Handler, start.Repeats = n.handler, step.Each != nil || step.Loop != nil
	m.record(history.Record{Path: n.path, Started: &start})
	if step.Timeout > 0 {
		n.deadline = m.run.Step(n.path).Started.Add(step.Timeout)
		m.timed = append(m.timed, n)
		// Waiting for a Tick would start tasks only to stop them.
		if n.verdict == nil && m.overdue(n) {
			verdict := timedOut(n)
			n.verdict, n.halted = &verdict, true
		}
	}
	if step.Each == nil && (step.Loop != nil || step.Steps != nil) && step.Output != "" {
		m.checkPublication(n)
		return
	}
	m.unfold(n)
}

// unfold gives a node its body and sets it going.
func (m *Machine) unfold(n *node) {
	var err error
	switch step := n.step; {
	case step.Each != nil:
		err = m.startEach(n)
	case step.Loop != nil:
		err = m.startLoop(n)
	case step.Steps != nil:
		err = m.startGroup(n)
	default:
		err = m.startLeaf(n)
	}
	if err != nil {
		m.end(n, failed(err))
	} else if !n.ended() {
		n.body.advance()
	}
}

// conclude ends a node whose children have all ended, after publishing its output if it has one.
func (m *Machine) conclude(n *node, outcome history.Outcome) {
	switch {
	case n.verdict != nil && (n.publication == nil || m.run.Step(n.path).Committing == nil):
		// A copy that an earlier coordinator began must be finished, whatever the verdict.
		outcome = *n.verdict
	case n.failure != nil && (outcome.State != flow.Failed || outcome.Tolerated || n.halted):
		outcome.State, outcome.Reason, outcome.Error, outcome.Tolerated = flow.Failed, "", n.failure, !n.halted
	}
	if n.publication != nil && delivers(outcome) {
		m.publish(n, outcome)
	} else {
		m.end(n, outcome)
	}
}

// delivers reports whether a step ran to its end and gave whatever output it has.
func delivers(outcome history.Outcome) bool {
	return (outcome.State == flow.Succeeded || outcome.Tolerated) && !outcome.Withheld
}

func (m *Machine) end(n *node, outcome history.Outcome) {
	if outcome.State == flow.Failed {
		outcome.Withheld = !delivers(outcome)
		if outcome.Error.Step == "" {
			outcome.Error.Step = n.path
		}
	}
	if n.parent != nil {
		m.record(history.Record{Path: n.path, Finished: &outcome})
	}
	m.deliver(n, outcome)
}

// deliver passes a node's outcome to its parent.
func (m *Machine) deliver(n *node, outcome history.Outcome) {
	n.outcome = outcome
	delete(m.open, n.path)
	m.markStarted(n)
	parent := n.parent
	if parent == nil {
		return
	}
	parent.children = slices.DeleteFunc(parent.children, func(c *node) bool { return c == n })
	parent.scratch = append(parent.scratch, n.scratch...)
	parent.body.collect(n)
	m.wake(parent)
	if outcome.State == flow.Failed {
		m.escalate(n)
	}
}
