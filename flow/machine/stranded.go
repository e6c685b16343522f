package machine

import (
	"fmt"
	"time"
)

// maxStranded is how long a detached run, which may keep a paid machine, waits for a fleet's first worker.
const maxStranded = time.Hour

// endStrandedRun cancels a detached run that has long had nothing to do but wait for an empty fleet.
func (m *Machine) endStrandedRun() {
	if !m.run.Submission.Detached {
		return
	}
	if fleet := m.awaitedFleet(); fleet == "" {
		m.strandedSince = time.Time{}
	} else if m.strandedSince.IsZero() {
		m.strandedSince = m.now
	} else if m.now.Sub(m.strandedSince) >= maxStranded {
		Cancel{fmt.Sprintf("the fleet %s has had no worker for an hour: start one, then resume the run", fleet)}.apply(m)
	}
}

// awaitedFleet names a fleet that has tasks and no workers, unless tasks can run elsewhere.
func (m *Machine) awaitedFleet() (name string) {
	for _, l := range m.sortedLanes() {
		if l.used == 0 {
			continue
		} else if !l.fleet() || len(l.offer.Workers) > 0 {
			return ""
		}
		name = l.name
	}
	return name
}
