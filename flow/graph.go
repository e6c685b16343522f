package flow

import (
	"slices"

	"github.com/jobflow/jobflow/flow/expr"
)

// Edges says what a step waits for, by position among its siblings.
type Edges struct {
	// Follows is the step's needs, or else the step written before it.
	Follows []int
	// Needs adds the siblings that expressions anywhere inside the step name.
	Needs []int
}

// Graph returns the edges of each step. It leaves out names that are not siblings.
func Graph(siblings []Step) []Edges {
	positions := positionsOf(siblings)
	graph := make([]Edges, len(siblings))
	for i := range siblings {
		step := &siblings[i]
		var needs []int
		taken := map[int]bool{i: true}
		add := func(names ...string) {
			for _, name := range names {
				if position, ok := positions[name]; ok && !taken[position] {
					needs, taken[position] = append(needs, position), true
				}
			}
		}
		if step.Needs == nil && i > 0 {
			needs, taken[i-1] = []int{i - 1}, true
		}
		add(step.Needs...)
		follows := slices.Clone(needs)
		add(step.Uses().Steps...)
		graph[i] = Edges{Follows: follows, Needs: needs}
	}
	return graph
}

// positionsOf finds the first step of each name.
func positionsOf(steps []Step) map[string]int {
	positions := make(map[string]int, len(steps))
	for i := len(steps) - 1; i >= 0; i-- {
		positions[steps[i].Name] = i
	}
	return positions
}

// Uses returns what the expressions of the step, and of the steps inside it, name
// outside it. Handler is about the step's own if alone.
func (s *Step) Uses() expr.Uses {
	var uses expr.Uses
	for _, reference := range s.outerReferences() {
		uses.Add(reference)
	}
	uses.Handler = expr.UsesOf(s.If).Handler
	return uses
}

func (s *Step) outerReferences() []expr.Reference {
	var outer []expr.Reference
	children := positionsOf(s.Steps)
	keep := func(references []expr.Reference, seesItem, seesChildren bool) {
		for _, r := range references {
			_, isChild := children[r.Name]
			ownItem := isItem(r) && seesItem && s.Each != nil
			ownStep := r.Root == "steps" && seesChildren && isChild
			if !ownItem && !ownStep {
				outer = append(outer, r)
			}
		}
	}
	for _, site := range s.sites() {
		references, _ := site.references() // Validate reports faulty expressions.
		keep(references, site.when > beforeItems, site.when == afterRound)
	}
	for i := range s.Steps {
		keep(s.Steps[i].outerReferences(), true, true)
	}
	return outer
}

func isItem(r expr.Reference) bool { return r.Root == "item" || r.Root == "each" }

// cycles returns a cycle through each tangle of steps. Every step in one needs the next, and the last the first.
func cycles(graph []Edges) [][]int {
	const (
		unseen = iota
		open
		closed
	)
	var found [][]int
	var trail []int
	states := make([]int, len(graph))
	var visit func(int)
	visit = func(i int) {
		states[i], trail = open, append(trail, i)
		for _, need := range graph[i].Needs {
			switch {
			case states[need] == unseen:
				visit(need)
			case states[need] == open && states[i] == open:
				cycle := slices.Clone(trail[slices.Index(trail, need):])
				found = append(found, cycle)
				for _, member := range cycle {
					states[member] = closed
				}
			}
		}
		states[i], trail = closed, trail[:len(trail)-1]
	}
	for i := range graph {
		if states[i] == unseen {
			visit(i)
		}
	}
	return found
}
