// Package scheduler divides slots between pools, and a fleet between runs. It does no I/O.
package scheduler

import "math"

// Claim is one pool's, or one run's, call on a set of slots.
type Claim struct {
	// Weight of 0 means 1, and Max of 0 means no cap.
	Weight   float64
	Min, Max int
	// Demand counts the tasks that are running or ready.
	Demand int
}

func (c Claim) weight() float64 {
	if c.Weight <= 0 {
		return 1
	}
	return c.Weight
}

// ceiling is the most that the claim can use.
func (c Claim) ceiling() float64 {
	if c.Max > 0 {
		return float64(min(c.Max, c.Demand))
	}
	return float64(c.Demand)
}

func (c Claim) shareAt(ratio float64) float64 {
	return min(max(c.weight()*ratio, float64(c.Min)), c.ceiling())
}

// Shares divides slots as Hadoop's fair scheduler does: each claim gets its weight
// times one ratio, raised to its minimum and capped at its maximum, and the ratio
// is the least that fills the slots. Unlike Hadoop's, a share is also capped at
// demand, so that what one cannot use goes to the others. Minimums that exceed the
// slots are scaled down together.
func Shares(slots int, claims []Claim) []float64 {
	used := func(ratio float64) (sum float64) {
		for _, claim := range claims {
			sum += claim.shareAt(ratio)
		}
		return sum
	}
	var low, high float64
	for _, claim := range claims {
		high = max(high, claim.ceiling()/claim.weight())
	}
	for range 64 {
		if middle := (low + high) / 2; used(middle) < float64(slots) {
			low = middle
		} else {
			high = middle
		}
	}
	scale := 1.0
	if total := used(high); total > float64(slots) {
		scale = float64(slots) / total
	}
	shares := make([]float64, len(claims))
	for i, claim := range claims {
		// Rounding keeps a share of exactly 3 from reading as 2.999….
		shares[i] = math.Round(claim.shareAt(high)*scale*1e6) / 1e6
	}
	return shares
}

// Windows returns how many tasks each run should have on a first-in, first-out
// queue to get its share. Where whole numbers cannot express the shares, all
// windows grow together: the surplus waits in the queue, in the right proportion.
func Windows(shares []float64) []int {
	const tolerance, maxStretch = 0.03, 4.0
	var slots float64
	for _, share := range shares {
		slots += share
	}
	best, bestError := make([]int, len(shares)), math.Inf(1)
	for stretch := 1.0; stretch <= maxStretch && bestError > tolerance; stretch += 0.05 {
		windows, total := make([]int, len(shares)), 0
		for i, share := range shares {
			windows[i] = max(1, int(math.Round(share*stretch)))
			total += windows[i]
		}
		var worst float64
		for i, share := range shares {
			worst = max(worst, math.Abs(float64(windows[i])/float64(total)-share/max(slots, 1e-9)))
		}
		if float64(total) >= math.Round(slots) && worst < bestError {
			best, bestError = windows, worst
		}
	}
	return best
}
