package machine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
)

// wait is an attempt that has given up its slot until some top-level steps have ended.
type wait struct {
	flight    *flight
	positions []int
}

func (ev Add) apply(m *Machine) {
	addition := ev.Addition
	if m.run.Addition(addition.ID) != nil {
		return
	}
	addition.Steps = slices.Clone(addition.Steps)
	if len(addition.Steps) > 0 && addition.Steps[0].Needs == nil {
		addition.Steps[0].Needs = []string{}
	}
	if addition.Repeat = m.repeats(&addition); !addition.Repeat {
		if err := m.checkAddition(addition.Steps); err != nil {
			addition.Refused = err.Error()
		}
	}
	m.record(history.Record{Added: &addition})
	if addition.Refused != "" {
		return
	}
	m.top.extend(analyse(m.run.Definitions()))
	m.wake(m.top.node)
	if at := slices.IndexFunc(m.flights, func(f *flight) bool { return f.id.ID() == addition.Attempt }); at >= 0 && addition.Wait {
		w := wait{flight: m.flights[at]}
		for _, step := range addition.Steps {
			w.positions = append(w.positions, m.top.positions[step.Name])
		}
		w.flight.yield(true)
		m.waits = append(m.waits, w)
	}
}

// repeats reports whether an earlier attempt of the same driver added steps of these names.
func (m *Machine) repeats(addition *history.Addition) bool {
	sameName := func(a, b flow.Step) bool { return a.Name == b.Name }
	return addition.Driver != "" && slices.ContainsFunc(m.run.Additions, func(earlier *history.Addition) bool {
		return earlier.Driver == addition.Driver && earlier.Attempt != addition.Attempt && earlier.Refused == "" &&
			slices.EqualFunc(earlier.Steps, addition.Steps, sameName)
	})
}

func (m *Machine) checkAddition(steps []flow.Step) error {
	switch top := m.top.node; {
	case len(steps) == 0:
		return errors.New("the list of steps is empty")
	case top.ended() || top.verdict != nil:
		return errors.New("the run is ending")
	}
	for _, step := range steps {
		if _, taken := m.top.positions[step.Name]; taken {
			return fmt.Errorf("the run already has a step named %s; give each added step a name of its own", step.Name)
		}
	}
	extended := *m.run.Submission.Flow
	extended.Steps = append(m.run.Definitions(), steps...)
	return extended.Validate()
}

func (m *Machine) endWaits() {
	before := m.waits
	m.waits = nil
	for _, w := range before {
		unfinished := func(i int) bool { return !m.top.outcomes[i].State.Ended() }
		if m.byAttempt[w.flight.id] != nil && slices.ContainsFunc(w.positions, unfinished) {
			m.waits = append(m.waits, w)
		}
	}
	for _, w := range before {
		if m.byAttempt[w.flight.id] != nil {
			w.flight.yield(slices.ContainsFunc(m.waits, func(other wait) bool { return other.flight == w.flight }))
		}
	}
}

// Yielded returns the ids of the attempts on fleets that hold no slot for now.
func (m *Machine) Yielded() []string {
	var ids []string
	for _, w := range m.waits {
		if w.flight.lane.fleet() {
			ids = append(ids, w.flight.id.ID())
		}
	}
	return ids
}
