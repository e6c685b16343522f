package scheduler_test

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow/scheduler"
)

// poured states Hadoop's rule with no search. Every claim gets its minimum. The rest is
// poured in drop by drop, each to the claim that has least for its weight and can use more.
func poured(slots int, claims []scheduler.Claim, dropsPerSlot int) []float64 {
	drops, room, given := make([]int, len(claims)), make([]int, len(claims)), 0
	for i, c := range claims {
		if room[i] = c.Demand * dropsPerSlot; c.Max > 0 {
			room[i] = min(room[i], c.Max*dropsPerSlot)
		}
		drops[i] = min(c.Min*dropsPerSlot, room[i])
		given += drops[i]
	}
	for level := func(i int) float64 { return float64(drops[i]) / claims[i].Weight }; given < slots*dropsPerSlot; given++ {
		lowest := -1
		for i := range claims {
			if drops[i] < room[i] && (lowest < 0 || level(i) < level(lowest)) {
				lowest = i
			}
		}
		if lowest < 0 {
			break
		}
		drops[lowest]++
	}
	shares := make([]float64, len(claims))
	for i := range shares {
		if shares[i] = float64(drops[i]) / float64(dropsPerSlot); given > slots*dropsPerSlot {
			shares[i] *= float64(slots*dropsPerSlot) / float64(given)
		}
	}
	return shares
}

func TestSharesFollowHadoopsRule(t *testing.T) {
	claim := rapid.Custom(func(t *rapid.T) scheduler.Claim {
		return scheduler.Claim{
			Weight: rapid.SampledFrom([]float64{0.5, 1, 1, 2, 3, 10}).Draw(t, "weight"),
			Min:    rapid.SampledFrom([]int{0, 0, 1, 3, 12}).Draw(t, "min"),
			Max:    rapid.SampledFrom([]int{0, 0, 1, 4, 20}).Draw(t, "max"),
			Demand: rapid.SampledFrom([]int{0, 1, 2, 5, 30, 1_000_000}).Draw(t, "demand"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		slots, claims := rapid.IntRange(0, 50).Draw(t, "slots"), rapid.SliceOfN(claim, 0, 6).Draw(t, "claims")
		got, want := scheduler.Shares(slots, claims), poured(slots, claims, 4000)
		if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 0.01 }) {
			t.Fatalf("shares are %v, want %v", got, want)
		}
	})
}

func TestWholeSharesAreExact(t *testing.T) {
	// No weight means 1.
	got := scheduler.Shares(12, []scheduler.Claim{{Weight: 3, Demand: 99}, {Demand: 99}, {Weight: 9, Demand: 4}})
	if want := []float64{6, 2, 4}; !slices.Equal(got, want) {
		t.Errorf("shares are %v, want %v", got, want)
	}
}

func TestWindowsFillTheSlotsInProportion(t *testing.T) {
	for slots := 1; slots <= 40; slots++ {
		for _, weight := range []float64{1, 2, 3} {
			windows := scheduler.Windows(scheduler.Shares(slots, []scheduler.Claim{{Weight: weight, Demand: 99}, {Demand: 99}}))
			total := windows[0] + windows[1]
			if part := float64(windows[0]) / float64(total); total < slots || total > 4*slots || math.Abs(part-weight/(weight+1)) > 0.05 {
				t.Errorf("weights %g:1 on %d slots give the windows %v", weight, slots, windows)
			}
		}
	}
}
