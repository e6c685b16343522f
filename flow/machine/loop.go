package machine

import (
	"fmt"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

// loop repeats a step's body.
type loop struct {
	m    *Machine
	node *node
	// first is the step as round 1 runs it; chained reads the last round's output instead of its input.
	first, chained flow.Step
	rounds         int
	previous       string
	// last is the latest round, once it has ended.
	last    *node
	seen    flow.Counters
	starved bool
}

func (m *Machine) startLoop(n *node) (err error) {
	l := &loop{m: m, node: n, first: *n.step}
	l.first.Loop, l.first.Output, l.first.IfExists, l.first.Timeout = nil, "", "", 0
	l.chained = l.first
	l.chained.Input, l.chained.Exclude = nil, nil
	l.chained.RequireSuccess, l.chained.Wait = false, 0
	n.body = l
	if from := n.step.Loop.From; from != "" {
		l.previous, err = m.locate("loop.from", from, &n.scope)
	}
	return err
}

func (l *loop) advance() {
	for len(l.node.children) == 0 {
		if outcome, over := l.judge(); over {
			outcome.Starved = l.starved
			l.m.conclude(l.node, outcome)
			return
		}
		l.start()
	}
}

// judge decides, between rounds, whether the loop is over.
func (l *loop) judge() (outcome history.Outcome, over bool) {
	settings := l.node.step.Loop
	if l.last != nil {
		outcome = l.last.outcome
		if !delivers(outcome) {
			return outcome, true
		}
		holds, err := l.untilHolds()
		switch {
		case err != nil:
			return failed(fmt.Errorf("until: %w", err)), true
		case holds || l.rounds == settings.Max && settings.Until == "":
			return outcome, true
		case l.rounds == settings.Max:
			failure := &task.Failure{
				Class:   task.Program,
				Message: fmt.Sprintf("%s is still false after %d rounds, the loop's max", settings.Until, l.rounds),
				Hint:    "raise loop.max if it needs more rounds",
			}
			return history.Outcome{State: flow.Failed, Error: failure, Counters: outcome.Counters, Values: outcome.Values}, true
		}
	}
	next := l.m.run.Step(history.RoundPath(l.node.path, l.rounds+1))
	return cancelledByHalt(), l.node.halted && (next == nil || !next.State.Ended() && !next.Underway)
}

func (l *loop) untilHolds() (bool, error) {
	until := l.node.step.Loop.Until
	if until == "" {
		return false, nil
	}
	round := exprStep(l.last.outcome, l.seen)
	scope := l.last.scope
	scope.Round = &round
	// A recalled round has no body, so its members are read from the history.
	scope.Step = func(name string) (expr.Step, bool) {
		if member := l.m.run.Step(history.MemberPath(l.last.path, name)); member != nil {
			return exprStep(member.Outcome, l.seen), true
		}
		return l.node.scope.Step(name)
	}
	return expr.Until(until, &scope)
}

func (l *loop) start() {
	n := l.node.child(l.rounds, history.RoundPath(l.node.path, l.rounds+1), &l.first)
	if l.last != nil {
		if inputs := inputsOf(l.last.outcome.Output); len(inputs) > 0 {
			l.previous = inputs[0].Path
			if l.node.step.Loop.From == "" {
				n.step, n.feed = &l.chained, feed{inputs: inputs, named: true}
			}
		}
	}
	l.rounds++
	n.seen = l.seen
	n.scope.LoopIndex, n.scope.LoopPrevious = l.rounds, l.previous
	if !l.m.recall(n) && !l.m.takeUp(n, history.Start{}) {
		l.m.begin(n, history.Start{})
	}
}

func (l *loop) collect(round *node) {
	l.seen.Merge(round.outcome.Counters)
	l.starved = l.starved || round.outcome.Starved
	// A retry goes back into a round that was not done in full, and needs what that read.
	whole := round.outcome.State == flow.Succeeded && l.node.failure == nil && !l.starved
	// A round that made no output leaves the one before it as loop.previous.
	if whole && !round.outcome.Output.IsZero() {
		stale := len(l.node.scratch) - len(round.scratch)
		l.m.effects.Free = append(l.m.effects.Free, l.node.scratch[:stale]...)
		l.node.scratch = round.scratch
	}
	l.last = round
}
