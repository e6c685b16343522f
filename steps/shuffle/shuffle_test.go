package shuffle

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
)

const folder = "s3://b/scratch"

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

type row struct {
	partition  int
	key, value string
}

func compareRows(a, b row) int {
	return cmp.Or(a.partition-b.partition, strings.Compare(a.key, b.key), strings.Compare(a.value, b.value))
}

func rowsOf(stream *Stream) (rows []row) {
	for stream.Next() {
		for range stream.Count {
			rows = append(rows, row{stream.Partition, string(stream.Key), string(stream.Value)})
		}
	}
	return rows
}

// text makes strings that share prefixes around the length of a word, and differ in zeros and high bytes.
func text(random *rand.Rand, variety int) string {
	s := strings.Repeat("p", []int{0, 0, 6, 7, 8, 14, 70, 200}[random.IntN(8)%variety])
	for range random.IntN(variety + 1) {
		s += "\x00\x01a\xff"[random.IntN(4):][:1]
	}
	if random.IntN(2000) == 0 {
		s += strings.Repeat("long", blockSize/2)
	}
	return s
}

func storeRun(t failer, store infra.Store, name string, layout task.Layout, stream *Stream) task.Shuffle {
	w := NewWriter(context.Background(), store, folder, name, layout)
	defer w.Discard()
	must(t, w.AddAll(stream))
	run, err := w.Finish()
	must(t, err)
	return run
}

func fetch(store infra.Reader, segments []task.Segment, budget int) ([]row, error) {
	f := Fetch(context.Background(), store, folder, segments, make([]byte, budget), func(int64) {})
	defer f.Close()
	return rowsOf(f.Stream), f.Err()
}

func TestShuffleAgreesWithAPlainSort(t *testing.T) {
	spills := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		runs := rapid.SampledFrom([]int{1, 2, 5, maxOpen * 2}).Draw(t, "runs")
		budget := rapid.SampledFrom([]int{100, 4 << 10, 64 << 10, 1 << 20}).Draw(t, "budget")
		records, variety := random.IntN(min(budget, 6000))/runs+2, rapid.IntRange(1, 12).Draw(t, "variety")
		layout := task.Layout{Readers: rapid.IntRange(1, 4).Draw(t, "readers"), Width: rapid.IntRange(1, 2).Draw(t, "width"), Inline: random.IntN(2000)}
		store, sorter := memory.NewStore(), NewSorter(make([]byte, budget), layout.Readers*layout.Width, spills)
		var want, got []row
		segments := make([][]task.Segment, layout.Readers)
		for i := range runs {
			for range records {
				r, count := row{random.IntN(layout.Readers * layout.Width), text(random, variety), text(random, variety)}, 1+random.IntN(9)/8*2
				must(t, sorter.Add(r.partition, []byte(r.key), []byte(r.value), int64(count)))
				want = append(want, slices.Repeat([]row{r}, count)...)
			}
			run := storeRun(t, store, fmt.Sprint(i), layout, sorter.Sorted())
			sorter.Reset()
			for reader := range segments {
				segments[reader] = append(segments[reader], run.Segment(task.Ref{Index: i}, reader))
			}
		}
		for reader := range segments {
			rows, err := fetch(store, segments[reader], max(budget, 64<<10))
			must(t, err)
			if slices.ContainsFunc(rows, func(r row) bool { return r.partition/layout.Width != reader }) {
				t.Fatalf("reader %d got another's partition", reader)
			}
			got = append(got, rows...)
			loose := Fetch(context.Background(), store, folder, segments[reader], make([]byte, max(budget, 64<<10)), func(int64) {})
			loose.AnyValueOrder = true
			expectSameGroups(t, loose.Stream, rows)
			loose.Close()
		}
		if slices.SortFunc(want, compareRows); !slices.Equal(got, want) {
			t.Fatalf("the %d records differ from the %d of a plain sort", len(got), len(want))
		}
	})
	if left, _ := os.ReadDir(spills); len(left) > 0 {
		t.Errorf("spills left %v", left)
	}
}

// expectSameGroups checks that a stream has the keys of want in order, with their values in any.
func expectSameGroups(t failer, stream *Stream, want []row) {
	var got []row
	for stream.Next() {
		at := len(got)
		for range stream.Count {
			got = append(got, row{stream.Partition, string(stream.Key), string(stream.Value)})
		}
		same := at > 0 && want[at-1].partition == want[at].partition && want[at-1].key == want[at].key
		if got[at].partition != want[at].partition || got[at].key != want[at].key || stream.SameKey() != same {
			t.Fatalf("record %d is %v, with SameKey %v, in the place of %v", at, got[at], stream.SameKey(), want[at])
		}
	}
	if slices.SortFunc(got, compareRows); !slices.Equal(got, want) {
		t.Fatalf("%d records in any order of values differ from the %d in order", len(got), len(want))
	}
}

func TestTallyKeepsEveryTotal(t *testing.T) {
	for _, budget := range []int{0, 100, 4 << 10, 1 << 20} {
		for _, distinct := range []int{10, 5000, 1 << 30} {
			random := rand.New(rand.NewPCG(1, 2))
			got, want, passes := map[string]int64{}, map[string]int64{}, 0
			tally := NewTally(make([]byte, budget), func(text []byte, tag byte, amount int64) error {
				got[string(tag)+string(text)] += amount
				passes++
				return nil
			})
			for range 2 * trial {
				text, tag, amount := fmt.Sprint(random.IntN(distinct)), byte(random.IntN(2)), random.Int64N(100)-50
				want[string(tag)+text] += amount
				must(t, tally.Add([]byte(text), tag, amount))
			}
			must(t, tally.Flush())
			if !maps.Equal(got, want) || budget == 1<<20 && distinct <= 5000 && passes != len(want) {
				t.Errorf("%d texts in %d bytes: %d passes gave %d totals of %d", distinct, budget, passes, len(got), len(want))
			}
		}
	}
}

func TestTallyKeepsTheExtremes(t *testing.T) {
	got := map[byte][]int64{}
	tally := NewTally(make([]byte, 4096), func(_ []byte, tag byte, amount int64) error {
		got[tag] = append(got[tag], amount)
		return nil
	})
	for _, amount := range []int64{-3, math.MinInt64, 7, math.MaxInt64, 0} {
		must(t, cmp.Or(tally.Add(nil, HighestTag, amount), tally.Add(nil, LowestTag, amount)))
	}
	must(t, tally.Flush())
	if !slices.Equal(got[HighestTag], []int64{math.MaxInt64}) || !slices.Equal(got[LowestTag], []int64{math.MinInt64}) {
		t.Errorf("got %v", got)
	}
}

func TestTallyPassesOnATotalBeforeItOverflows(t *testing.T) {
	for _, amount := range []int64{math.MaxInt64, math.MinInt64} {
		var got []int64
		tally := NewTally(make([]byte, 4096), func(_ []byte, _ byte, amount int64) error {
			got = append(got, amount)
			return nil
		})
		must(t, cmp.Or(tally.Add(nil, 0, amount), tally.Add(nil, 0, amount), tally.Flush()))
		if !slices.Equal(got, []int64{amount, amount}) {
			t.Errorf("got %v", got)
		}
	}
}

func TestPoolReusesBuffersOfOneSize(t *testing.T) {
	var pool Pool
	first, err := pool.Get(1 << 20)
	must(t, err)
	first[0] = 7
	pool.Put(first)
	again, _ := pool.Get(1 << 20)
	other, _ := pool.Get(1 << 20)
	if again[0] != 7 || other[0] != 0 {
		t.Errorf("the buffers start with %d and %d", again[0], other[0])
	}
}

func TestAMergeTellsApartKeysThatAgreeForVeryLong(t *testing.T) {
	prefix := strings.Repeat("p", keyColumns*columnBytes-1)
	// Each record is larger than the memory, so it is a run of its own.
	sorter := NewSorter(nil, 1, t.TempDir())
	defer sorter.Reset()
	for _, end := range []string{"pb", "", "pa", "q", "pb", "p", "pa\x00", "a", "pa"} {
		must(t, sorter.Add(0, []byte(prefix+end), nil, 1))
	}
	var got []string
	for stream := sorter.Sorted(); stream.Next(); {
		if end := string(stream.Key[len(prefix):]); stream.SameKey() {
			got = append(got, "="+end)
		} else {
			got = append(got, end)
		}
	}
	if want := []string{"", "a", "p", "pa", "=pa", "pa\x00", "pb", "=pb", "q"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMergeOrdersValuesThatAgreeForVeryLong(t *testing.T) {
	prefix := strings.Repeat("p", valueColumns*columnBytes-1)
	ends := []string{"", "a", "p", "pa", "pa", "pa\x00", "pb", "pb" + strings.Repeat("c", blockSize), "pbd", "q"}
	rapid.Check(t, func(t *rapid.T) {
		store, layout := memory.NewStore(), task.Layout{Readers: 1, Width: 1}
		var want []row
		var segments []task.Segment
		for i := range 3 {
			sorter := NewSorter(make([]byte, 1<<20), 1, "")
			for _, end := range rapid.SliceOfN(rapid.SampledFrom(ends), 1, 8).Draw(t, "ends") {
				must(t, sorter.Add(0, []byte("key"), []byte(prefix+end), 1))
				want = append(want, row{0, "key", prefix + end})
			}
			segments = append(segments, storeRun(t, store, fmt.Sprint(i), layout, sorter.Sorted()).Segment(task.Ref{Index: i}, 0))
		}
		got, err := fetch(store, segments, 1<<20)
		must(t, err)
		if slices.SortFunc(want, compareRows); !slices.Equal(got, want) {
			t.Fatalf("the values are out of order")
		}
	})
}

func TestASorterKnowsWhetherItsKeysAreDistinct(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		sorter, seen := NewSorter(make([]byte, 4<<20), 1, ""), map[string]bool{}
		var keys []string
		for range 1 + random.IntN(200) {
			if key := text(random, 12); !seen[key] {
				seen[key], keys = true, append(keys, key)
			}
		}
		distinct := rapid.Bool().Draw(t, "distinct")
		if !distinct {
			keys = slices.Insert(keys, random.IntN(len(keys)), keys[random.IntN(len(keys))])
		}
		for i, key := range keys {
			must(t, sorter.Add(0, []byte(key), fmt.Append(nil, i), 1))
		}
		if got := sorter.Sorted().Distinct(); got != distinct {
			t.Fatalf("Distinct is %v for %q", got, keys)
		}
	})
}

func TestAShelfMergesRunsFromMemoryAndFromItsFile(t *testing.T) {
	for _, budget := range []int{0, 100, 1 << 10} {
		shelf := NewShelf(make([]byte, budget), t.TempDir())
		var want []row
		for i, room := range []int64{60, 0, 60, 30, 60} {
			r := row{key: fmt.Sprint(9 - i), value: "value"}
			want = slices.Insert(want, 0, r)
			must(t, shelf.Put(room, func(to io.Writer) error {
				return WriteRun(to, func(w *Writer) error { return w.Add(&Record{Key: []byte(r.key), Value: []byte(r.value), Count: 1}) })
			}))
		}
		if got := rowsOf(shelf.Merged()); !slices.Equal(got, want) {
			t.Errorf("with %d bytes of memory: got %v, want %v", budget, got, want)
		}
		shelf.Clear()
	}
}
