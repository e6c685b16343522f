package machine

import (
	"cmp"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
)

// feed is what a step reads.
type feed struct {
	inputs         []flow.Input
	exclude        []string
	requireSuccess bool
	wait           time.Duration
	// named says that an `input` key chose the inputs, not the order of the steps.
	named bool
	// listed says that a step before this one gave a list of outputs, which may be empty.
	listed bool
	// withheld is a step before this one that gave no output.
	withheld want
	// leftOut is a step before this one that the run was not asked for, and that names no output.
	leftOut string
}

// want names a step that gave no results. The zero value names none.
type want struct {
	name string
	// failed says that a failure is to blame, so that a retry may cure it.
	failed bool
}

func (w *want) note(name string, outcome history.Outcome) {
	if outcome.Withheld && !w.failed {
		*w = want{name: name, failed: outcome.Starved || outcome.State == flow.Failed || outcome.State == flow.Cancelled}
	}
}

// inputsOf returns the folders of a step's output.
func inputsOf(output flow.Value) []flow.Input {
	if output.IsZero() {
		return nil
	}
	var inputs []flow.Input
	for _, folder := range output.Flatten() {
		inputs = append(inputs, flow.Input{Path: folder.String()})
	}
	return inputs
}

// inherit resolves a group's or leaf's own keys and lays them over what it inherits.
func (m *Machine) inherit(n *node) (flow.Step, error) {
	resolved, err := n.step.Resolve(&n.scope)
	if err != nil {
		return flow.Step{}, err
	}
	n.resources = n.resources.With(resolved.Resources)
	n.pool, n.fleet = cmp.Or(resolved.Pool, n.pool), cmp.Or(resolved.Fleet, n.fleet)
	n.attempts = cmp.Or(resolved.Attempts, n.attempts)
	if len(n.step.Input) > 0 {
		n.feed = feed{inputs: resolved.Input, named: true}
	}
	n.feed.exclude = append(resolved.Exclude[:len(resolved.Exclude):len(resolved.Exclude)], n.feed.exclude...)
	// An earlier step's output is whole by now, and in scratch space it has no marker.
	n.feed.requireSuccess = n.feed.requireSuccess || resolved.RequireSuccess && n.feed.named
	n.feed.wait = max(n.feed.wait, resolved.Wait)
	return resolved, nil
}
