package flow

import (
	"fmt"
	"slices"
	"strings"
)

// State is the state of a run or a step.
type State string

// The states. The last four are final.
const (
	Pending   State = "pending"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Skipped   State = "skipped"
)

// Ended reports whether the state is final.
func (s State) Ended() bool { return s != "" && s != Pending && s != Running }

// States lists the states that one sort of thing can be in.
type States struct {
	// Of names the thing, with its article.
	Of  string
	All []State
}

// The states of runs and of steps.
var (
	RunStates  = States{"a run", []State{Pending, Running, Succeeded, Failed, Cancelled}}
	StepStates = States{"a step", []State{Pending, Running, Succeeded, Failed, Cancelled, Skipped}}
)

// Filter reads one of the states, in any case. Empty text gives the empty state.
func (s States) Filter(text string) (State, error) {
	if state := State(strings.ToLower(text)); state == "" || slices.Contains(s.All, state) {
		return state, nil
	}
	var names []string
	for _, state := range s.All {
		names = append(names, string(state))
	}
	last := len(names) - 1
	return "", fmt.Errorf("%s is %s or %s", s.Of, strings.Join(names[:last], ", "), names[last])
}

// Counters holds amounts by group and name.
type Counters map[string]map[string]int64

// Add adds an amount to one counter.
func (c *Counters) Add(group, name string, amount int64) {
	if *c == nil {
		*c = Counters{}
	}
	if (*c)[group] == nil {
		(*c)[group] = map[string]int64{}
	}
	(*c)[group][name] += amount
}

// Merge adds every counter of other.
func (c *Counters) Merge(other Counters) {
	for group, names := range other {
		for name, amount := range names {
			c.Add(group, name, amount)
		}
	}
}
