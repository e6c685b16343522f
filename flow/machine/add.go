package machine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
)

func (ev Add) apply(m *Machine) {
	addition := ev.Addition
	if m.run.Addition(addition.ID) != nil {
		return
	}
	addition.Steps = slices.Clone(addition.Steps)
	if len(addition.Steps) > 0 && addition.Steps[0].Needs == nil {
		addition.Steps[0].Needs = []string{}
	}
	var edges []flow.Edges
	if addition.Repeat = m.repeats(&addition); !addition.Repeat {
		var err error
		if edges, err = m.checkAddition(addition.Steps); err != nil {
			addition.Refused = err.Error()
		} else if addition.Wait && m.needDriver(edges, addition.Driver) {
			edges, addition.Refused = nil, fmt.Sprintf("they cannot start until %s has ended, so it would wait for them for ever; leave out --wait, or that need", addition.Driver)
		}
	}
	m.record(history.Record{Added: &addition})
	if edges != nil {
		m.top.append(addition.Steps, edges)
		m.top.extend()
		m.wake(m.top.node)
	}
	if addition.Wait && addition.Refused == "" {
		m.await(&addition)
	}
}

// await has the attempt that added steps give up its slot until they have ended.
func (m *Machine) await(addition *history.Addition) {
	at := slices.IndexFunc(m.flights, func(f *flight) bool { return f.id.ID() == addition.Attempt })
	if at < 0 {
		return
	}
	f := m.flights[at]
	for _, step := range addition.Steps {
		f.awaits = append(f.awaits, m.top.positions[step.Name])
	}
	if !f.yielded {
		f.yield(true)
		m.waiting = append(m.waiting, f)
	}
}

// needDriver reports whether new steps need the step at that path, directly or through others.
func (m *Machine) needDriver(added []flow.Edges, driver string) bool {
	seen := map[int]bool{}
	var leads func(flow.Edges) bool
	leads = func(edges flow.Edges) bool {
		return slices.ContainsFunc(edges.Needs, func(need int) bool {
			if need >= len(m.top.steps) || seen[need] || m.top.outcomes[need].State.Ended() {
				return false
			}
			seen[need] = true
			return history.Inside(driver, m.top.steps[need].Name) || leads(m.top.edges[need])
		})
	}
	return slices.ContainsFunc(added, leads)
}

// repeats reports whether an earlier attempt of the same driver added steps of these names.
func (m *Machine) repeats(addition *history.Addition) bool {
	sameName := func(a, b flow.Step) bool { return a.Name == b.Name }
	return addition.Driver != "" && slices.ContainsFunc(addition.Steps, m.taken) && slices.ContainsFunc(m.run.Additions, func(earlier *history.Addition) bool {
		return earlier.Driver == addition.Driver && earlier.Attempt != addition.Attempt && earlier.Refused == "" &&
			slices.EqualFunc(earlier.Steps, addition.Steps, sameName)
	})
}

func (m *Machine) taken(step flow.Step) bool {
	_, taken := m.top.positions[step.Name]
	return taken
}

// checkAddition returns the edges that steps would have at the end of the run's list.
// Its cost does not grow with that list, unless it refuses them.
func (m *Machine) checkAddition(steps []flow.Step) ([]flow.Edges, error) {
	switch top := m.top.node; {
	case len(steps) == 0:
		return nil, errors.New("the list of steps is empty")
	case top.ended() || top.verdict != nil:
		return nil, errors.New("the run is ending")
	}
	if at := slices.IndexFunc(steps, m.taken); at >= 0 {
		return nil, fmt.Errorf("the run already has a step named %s; give each added step a name of its own", steps[at].Name)
	}
	extended := *m.run.Submission.Flow
	standIns, positions := m.standIns(steps)
	extended.Steps = append(standIns, steps...)
	edges := flow.Graph(extended.Steps)[len(standIns):]
	if len(m.top.steps)+len(steps) > flow.MaxSteps || extended.Validate() != nil {
		// The whole flow gives the better message: it knows every name.
		extended.Steps = slices.Concat(m.top.steps, steps)
		if err := extended.Validate(); err != nil {
			return nil, err
		}
	}
	for i := range steps {
		positions = append(positions, len(m.top.steps)+i)
	}
	for _, e := range edges {
		for _, list := range [][]int{e.Follows, e.Needs} {
			for i := range list {
				list[i] = positions[list[i]]
			}
		}
	}
	return edges, nil
}

// standIns returns a bare step for each of the run's that some new ones name, and its position.
func (m *Machine) standIns(steps []flow.Step) (standIns []flow.Step, positions []int) {
	for i := range steps {
		for _, name := range slices.Concat(steps[i].Needs, steps[i].Uses().Steps) {
			if position, found := m.top.positions[name]; found {
				positions = append(positions, position)
			}
		}
	}
	slices.Sort(positions)
	positions = slices.Compact(positions)
	for _, position := range positions {
		standIns = append(standIns, flow.Step{Name: m.top.steps[position].Name, Run: flow.Command{Shell: "true"}})
	}
	return standIns, positions
}

func (m *Machine) endWaits() {
	m.waiting = slices.DeleteFunc(m.waiting, func(f *flight) bool {
		for len(f.awaits) > 0 && m.top.outcomes[f.awaits[0]].State.Ended() {
			f.awaits = f.awaits[1:]
		}
		landed := m.byAttempt[f.id] == nil
		f.yield(landed || len(f.awaits) > 0)
		return landed || !f.yielded
	})
}

// Yielded returns the ids of the attempts on fleets that hold no slot for now.
func (m *Machine) Yielded() []string {
	var ids []string
	for _, f := range m.waiting {
		if f.lane.fleet() {
			ids = append(ids, f.id.ID())
		}
	}
	return ids
}
