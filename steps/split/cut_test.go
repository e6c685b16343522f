package split

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

func filesOf(sizes ...int64) []task.File {
	files := make([]task.File, len(sizes))
	for i, size := range sizes {
		files[i] = task.File{Object: infra.Object{Path: fmt.Sprint("/in/", i), Size: size}, Entry: i}
	}
	return files
}

type piece struct {
	File           int
	Offset, Length int64
}

func TestSplitsAreHadoops(t *testing.T) {
	for name, count := range map[string]int{"splits.json": 65, "splits_mapred.json": 13} {
		var cases []struct {
			Name   string
			Names  []string `json:"file_names"`
			Sizes  []int64  `json:"file_sizes"`
			Block  int64    `json:"block_size"`
			Min    int64    `json:"min_size"`
			Max    int64    `json:"max_size"`
			Maps   int      `json:"num_maps"`
			Splits []piece
		}
		data, err := os.ReadFile("testdata/" + name)
		if err = errors.Join(err, json.Unmarshal(data, &cases)); err != nil || len(cases) != count {
			t.Fatal(len(cases), err)
		}
		for _, c := range cases {
			switch c.Name {
			case "bz2-is-split":
				c.Splits = []piece{{0, 0, 250}}
			case "max-is-ignored":
				c.Splits = []piece{{0, 0, 40}, {0, 40, 40}, {0, 80, 40}, {0, 120, 40}, {0, 160, 40}, {0, 200, 40}, {0, 240, 10}}
			}
			files := filesOf(c.Sizes...)
			for i := range files {
				files[i].Path = c.Names[i]
			}
			// Zero means unset here, where Hadoop raises it to 1.
			splits, err := BySize(files, flow.Split{Min: c.Min, Max: max(1, c.Max), Block: c.Block}, c.Maps)
			var got []piece
			for _, s := range splits {
				got = append(got, piece{s.File.Entry, s.Offset, s.Length})
			}
			if err != nil || !slices.Equal(got, c.Splits) {
				t.Errorf("%s: %v, %v; want %v", c.Name, got, err, c.Splits)
			}
		}
	}
}

func TestDefaultBlockFollowsTheFilesOwnSize(t *testing.T) {
	for size, want := range map[int64]int{0: 1, 4 << 20: 1, 10 << 20: 3, 500e6: 16, 2 << 30: 16, 10 << 30: 80} {
		splits, err := BySize(filesOf(size, 1<<40), flow.Split{}, 0)
		if got := slices.IndexFunc(splits, func(s task.Split) bool { return s.File.Entry == 1 }); got != want || err != nil {
			t.Errorf("%d bytes make %d splits, %v; want %d", size, got, err, want)
		}
	}
}

func TestTooManySplitsAreRefused(t *testing.T) {
	if _, err := BySize(filesOf(1<<50), flow.Split{Max: 1}, 0); !errors.Is(err, errTooMany) {
		t.Error(err)
	}
}

func TestPack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.Int64Range(0, 1<<30), 0, 300).Draw(t, "sizes")
		slots, limit := rapid.IntRange(0, 20).Draw(t, "slots"), rapid.IntRange(1, 100).Draw(t, "limit")
		splits, _ := BySize(filesOf(sizes...), flow.Split{}, 0)
		ends, first := Pack(splits, slots, limit), 0
		if len(ends) < min(len(splits), 4*slots) {
			t.Fatalf("%d splits in %d tasks", len(splits), len(ends))
		}
		for _, end := range ends {
			var size int64
			for _, s := range splits[first:end] {
				size += s.Length
			}
			if count := end - first; count < 1 || count > limit || count > 1 && size > MaxBlock {
				t.Fatalf("a task has %d splits of %d bytes", count, size)
			}
			first = end
		}
		if first != len(splits) {
			t.Fatalf("%d of %d splits are in a task", first, len(splits))
		}
	})
}

func TestSmallFilesShareTasksEvenly(t *testing.T) {
	splits, _ := BySize(filesOf(slices.Repeat([]int64{2000}, 5000)...), flow.Split{}, 0)
	if ends := Pack(splits, 6, 1000); len(ends) != 24 || ends[0] != 208 {
		t.Errorf("tasks end at %v", ends)
	}
}

func TestPackedSplitsFitInAMessage(t *testing.T) {
	files := filesOf(make([]int64, 2000)...)
	for i := range files {
		files[i].Path = strings.Repeat("<", 1000)
		files[i].Origin = files[i].Object
	}
	splits, _ := BySize(files, flow.Split{}, 0)
	if encoded, err := task.Encode(splits[:Pack(splits, 1, 1000)[0]]); err != nil || len(encoded) > messageRoom {
		t.Error(len(encoded), err)
	}
}

func TestWindowsStandForTheWholeInput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files := filesOf(rapid.SliceOfN(rapid.Int64Range(0, 1<<42), 0, 200).Draw(t, "sizes")...)
		count := rapid.IntRange(32, 1024).Draw(t, "count")
		windows, left := Windows(files, count), Size(files)
		for _, w := range windows {
			if left -= w.Share; w.Length < 1 || w.Length > windowSize || w.Offset+w.Length > w.File.Size {
				t.Fatalf("%+v is not a window of %d bytes", w, w.File.Size)
			}
		}
		if len(windows) > 2*count || left < 0 || left > Size(files)/int64(count)+int64(len(windows)) {
			t.Fatalf("%d windows leave %d of %d bytes", len(windows), left, Size(files))
		}
	})
}
