package shuffle

import (
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestRepeatsPassOnEveryLineAsOftenAsItCame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching(`\x00{0,2}a{0,26}[b\x00\x0b\x{28a}]?`), 1, 200).Draw(t, "words")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		got, want := map[string]int64{}, map[string]int64{}
		// Lines are read only when settled, as a tally reads them.
		var pending []func()
		repeats := NewRepeats(make([]byte, rapid.IntRange(0, 8<<10).Draw(t, "memory")), func(line []byte, count int64) error {
			pending = append(pending, func() { got[string(line)] += count })
			return nil
		}, func() error {
			for _, read := range pending {
				read()
			}
			pending = nil
			return nil
		})
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int64{0, 5, 5000}), 1, 4).Draw(t, "sizes") {
			var lines strings.Builder
			for range size {
				word := words[random.IntN(len(words))]
				lines.WriteString(word + "\n")
				want[word]++
			}
			count, err := repeats.Add([]byte(lines.String()))
			if err != nil || count != size || size == 0 && repeats.Flush() != nil {
				t.Fatalf("counted %d of %d lines: %v", count, size, err)
			}
		}
		if err := repeats.Flush(); err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v: %v", got, want, err)
		}
	})
}

func TestRepeatsPassOnACountBeforeItOverflows(t *testing.T) {
	var total, highest int64
	repeats := NewRepeats(make([]byte, 8<<10), func(_ []byte, count int64) error {
		total, highest = total+count, max(highest, count)
		return nil
	}, func() error { return nil })
	lines := []byte(strings.Repeat("\n", fewLines))
	for range 2 {
		_, err := repeats.Add(lines)
		must(t, err)
		repeats.held = math.MaxInt32 - 1
	}
	if must(t, repeats.Flush()); total != 2*fewLines || highest > fewLines {
		t.Errorf("passed on %d lines, up to %d at once", total, highest)
	}
}
