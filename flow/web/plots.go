package web

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
)

const (
	mostPoints = 300
	mostPlots  = 40
)

// plot is one figure of a loop, round by round.
type plot struct {
	Name string `json:"name"`
	// Builtin marks the counters that jobflow keeps itself.
	Builtin bool `json:"builtin,omitempty"`
	// Points holds pairs of round and amount.
	Points [][2]float64 `json:"points"`
}

// figure names a counter, or with no group a value.
type figure struct{ group, name string }

func (f figure) builtin() bool { return f.group == "jobflow" }

func (f figure) of(round *history.Step) (amount float64, known bool) {
	if f.group != "" {
		return float64(round.Counters[f.group][f.name]), true
	}
	value, given := round.Values[f.name]
	if !given {
		return 0, false
	}
	amount, err := strconv.ParseFloat(value.String(), 64)
	return amount, err == nil && !math.IsNaN(amount) && !math.IsInf(amount, 0)
}

// plotRounds plots the counters, numeric values and time of the rounds that have succeeded.
// Of many rounds it takes an even sample, with the first and the last.
func plotRounds(rounds []*history.Step) (plots []plot) {
	for len(rounds) > 0 && rounds[len(rounds)-1].State != flow.Succeeded {
		rounds = rounds[:len(rounds)-1]
	}
	sample := make([]int, min(len(rounds), mostPoints))
	for i := range sample {
		sample[i] = i * (len(rounds) - 1) / max(len(sample)-1, 1)
	}
	add := func(p plot, amountOf func(*history.Step) (float64, bool)) {
		for _, at := range sample {
			if amount, known := amountOf(rounds[at]); known {
				p.Points = append(p.Points, [2]float64{float64(at + 1), amount})
			}
		}
		if p.Points != nil {
			plots = append(plots, p)
		}
	}
	for _, f := range figuresOf(rounds, sample) {
		add(plot{Name: cmp.Or(f.group, "values") + "." + f.name, Builtin: f.builtin()}, f.of)
	}
	add(plot{Name: "seconds"}, func(round *history.Step) (float64, bool) {
		return seconds(round.Started, round.Ended), !round.Started.IsZero()
	})
	return plots
}

// figuresOf returns what some rounds report, the user's own figures first.
func figuresOf(rounds []*history.Step, sample []int) []figure {
	seen := map[figure]bool{}
	for _, at := range sample {
		for group, names := range rounds[at].Counters {
			for name := range names {
				seen[figure{group, name}] = true
			}
		}
		for name := range rounds[at].Values {
			seen[figure{name: name}] = true
		}
	}
	var own, builtin []figure
	for f := range seen {
		if f.builtin() {
			builtin = append(builtin, f)
		} else {
			own = append(own, f)
		}
	}
	byName := func(a, b figure) int { return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.name, b.name)) }
	slices.SortFunc(own, byName)
	slices.SortFunc(builtin, byName)
	return append(own, builtin...)[:min(len(seen), mostPlots)]
}
