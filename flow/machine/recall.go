package machine

import "slices"

// queued reports whether the flight is a command that, as far as is known, has never had a slot.
func (f *flight) queued() bool { return f.opening && f.lane.fleet() && f.heard.IsZero() }

// Recalled returns the claims of the convoys that hold commands which a failure keeps from starting.
// Only a worker can tell whether one has started, so it is asked to hand back those that have not.
func (m *Machine) Recalled() []string {
	var convoys []*convoy
	for _, f := range m.flights {
		if f.queued() && f.job.leaf.node.halted {
			convoys = append(convoys, f.convoy)
		}
	}
	var claims []string
	for _, c := range slices.Compact(convoys) {
		claims = append(claims, c.lead.ID())
	}
	return claims
}

// unstart treats a command that came back without having had a slot as one that has not been sent,
// so that another's failure cancels it.
func (m *Machine) unstart(n *node) {
	if m.markUnstarted(n); n.halted {
		m.stop(n, cancelled("an earlier step failed"))
	}
}
