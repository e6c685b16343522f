package machine

import (
	"cmp"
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
	var err error
	if addition.Repeat = m.repeats(&addition); !addition.Repeat {
		edges, err = m.checkAddition(addition.Steps)
	}
	if err == nil && addition.Wait {
		err = m.checkWait(&addition, edges)
	}
	if err != nil {
		edges, addition.Repeat, addition.Refused = nil, false, err.Error()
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

// checkWait refuses a wait for steps that cannot end before their driver does. The
// edges are those of new steps; repeated ones are in the run already.
func (m *Machine) checkWait(addition *history.Addition, edges []flow.Edges) error {
	seen := map[int]bool{}
	// chain returns how the first of some top-level steps that leads to the driver does so.
	var chain func(verb string, positions []int) string
	chain = func(verb string, positions []int) string {
		for _, i := range positions {
			if i >= len(m.top.steps) || seen[i] || m.top.outcomes[i].State.Ended() {
				continue
			}
			seen[i] = true
			name := m.top.steps[i].Name
			if history.Inside(addition.Driver, name) {
				return verb + " " + name
			} else if rest := cmp.Or(chain("needs", m.top.edges[i].Needs), chain("waits for", m.awaitedInside(name))); rest != "" {
				return verb + " " + name + ", which " + rest
			}
		}
		return ""
	}
	for i, step := range addition.Steps {
		var circle string
		if addition.Repeat {
			circle = chain(addition.Driver+" would wait for", []int{m.top.positions[step.Name]})
		} else {
			circle = chain(step.Name+" needs", edges[i].Needs)
		}
		if circle != "" {
			return fmt.Errorf("they cannot start until %s has ended, so it would wait for them for ever (%s); leave out --wait, or that need", addition.Driver, circle)
		}
	}
	return nil
}

// awaitedInside returns the top-level steps that the drivers inside a step wait for.
func (m *Machine) awaitedInside(path string) (positions []int) {
	for _, f := range m.waiting {
		if history.Inside(f.job.leaf.node.path, path) {
			positions = append(positions, f.awaits...)
		}
	}
	return positions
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
