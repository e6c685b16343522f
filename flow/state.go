package flow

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
