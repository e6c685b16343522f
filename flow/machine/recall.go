package machine

import (
	"cmp"
	"slices"
)

// queued reports whether the flight is a command that, as far as is known, has never had a slot.
func (f *flight) queued() bool { return f.opening && f.lane.fleet() && f.heard.IsZero() }

func (f *flight) unwanted() bool { return f.queued() && f.job.leaf.node.halted }

// Recalled returns the claims of the convoys that hold commands which a failure keeps from starting.
// Only a worker can tell whether one has started, so it is asked to hand back those that have not.
func (m *Machine) Recalled() []string {
	var convoys []*convoy
	for _, f := range m.flights {
		if f.unwanted() {
			convoys = append(convoys, f.convoy)
		}
	}
	var claims []string
	for _, c := range slices.Compact(convoys) {
		claims = append(claims, c.lead.ID())
	}
	return claims
}

// expireRecalls cancels the recalled commands that no worker has had room to hand back.
// One that had started would have been reported within a lease.
func (m *Machine) expireRecalls() {
	for _, f := range m.flights {
		if !f.unwanted() {
			continue
		}
		if f.recalled = cmp.Or(f.recalled, m.now); m.now.Sub(f.recalled) > f.lane.lease() {
			m.stop(f.job.leaf.node, cancelledByHalt())
		}
	}
}

// unstart treats a command that came back without having had a slot as one that has not been sent,
// so that another's failure cancels it.
func (m *Machine) unstart(n *node) {
	if m.markUnstarted(n); n.halted {
		m.stop(n, cancelledByHalt())
	}
}
