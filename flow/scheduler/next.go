package scheduler

import (
	"cmp"
	"math"
)

// Standing is where a pool stands when a slot comes free.
type Standing struct {
	Min     int
	Share   float64
	Running int
	// Owed is the slot time, in seconds, by which the pool has had less than its share.
	Owed float64
}

// Compare orders pools by their right to the next slot. Those under their minimum
// go first, then those under the whole slots of their share. The fractions of
// shares are met over time, by serving the pool that is owed most.
func Compare(a, b Standing) int {
	if order := cmp.Compare(a.rank(), b.rank()); order != 0 {
		return order
	}
	if a.Running < a.Min {
		return cmp.Compare(a.Running*b.Min, b.Running*a.Min)
	}
	return cmp.Or(cmp.Compare(b.Owed, a.Owed), cmp.Compare(b.Share-float64(b.Running), a.Share-float64(a.Running)))
}

func (s Standing) rank() int {
	switch running := float64(s.Running); {
	case s.Running < s.Min:
		return 0
	case running < math.Floor(s.Share):
		return 1
	case running < s.Share:
		return 2
	}
	return 3
}
