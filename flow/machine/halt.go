package machine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

// escalate spreads a failure outwards, as far as the first step with on_failure: continue.
func (m *Machine) escalate(n *node) {
	failure, top, terminate := n.outcome.Error, n, false
	for ; top.parent != nil; top = top.parent {
		top.parent.failure = cmp.Or(top.parent.failure, failure)
		if top.step.OnFailure == flow.OnFailureContinue || top.outcome.Tolerated {
			break
		}
		terminate = terminate || top.step.OnFailure == flow.OnFailureTerminate
		top.parent.halted = true
	}
	for outer := n; outer != top; outer = outer.parent {
		m.haltInside(outer.parent, terminate, cancelled(failure.Step+" failed"))
	}
}

// haltInside keeps anything new from starting inside a node, apart from handlers.
func (m *Machine) haltInside(n *node, terminate bool, outcome history.Outcome) {
	if n.halted = true; terminate {
		n.terminated = &outcome
	}
	m.wake(n)
	for _, child := range slices.Clone(n.children) {
		switch _, isLeaf := child.body.(*leaf); {
		case child.handler:
		case child.unstarted || isLeaf && terminate:
			m.stop(child, outcome)
		default:
			m.haltInside(child, terminate, outcome)
		}
	}
}

// stop ends a node, with all that runs inside it. A begun commit is left to finish.
func (m *Machine) stop(n *node, verdict history.Outcome) {
	if n.ended() || n.verdict != nil {
		return
	}
	n.verdict, n.halted = &verdict, true
	for _, child := range slices.Clone(n.children) {
		m.stop(child, cancelledWith(n))
	}
	if n.body == nil && !n.publication.committing() {
		m.end(n, verdict)
		return
	}
	m.wake(n)
}

// cancelledByHalt is the outcome of what a halted node no longer starts.
func cancelledByHalt() history.Outcome { return cancelled("an earlier step failed") }

// cancelledWith is the outcome of what is inside a node that has a verdict.
func cancelledWith(n *node) history.Outcome {
	return cancelled(cmp.Or(n.verdict.Reason, cmp.Or(n.path, "the run")+" failed"))
}

func (e Cancel) apply(m *Machine) { m.stop(m.top.node, cancelled(e.Reason)) }

func (m *Machine) enforceTimeouts() {
	m.timed = slices.DeleteFunc(m.timed, (*node).ended)
	for _, n := range m.timed {
		if m.overdue(n) {
			m.stop(n, timedOut(n))
		}
	}
}

func (m *Machine) overdue(n *node) bool { return !m.now.Before(n.deadline) }

func timedOut(n *node) history.Outcome {
	return failed(&task.Failure{
		Class:   task.Program,
		Message: fmt.Sprintf("timed out after %s", n.step.Timeout),
		Hint:    "raise the step's timeout if it needs longer",
	})
}

// firstFailure returns the failure that failed() and run.error speak of inside a
// node. One item's failure is not another's, unless it halted them all.
func firstFailure(n *node) *task.Failure {
	for ; n != nil; n = n.parent {
		if n.failure != nil && (n.halted || n.step.Each == nil) {
			return n.failure
		}
	}
	return nil
}
