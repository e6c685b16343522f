package mapreduce

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// planned plans a job over files that do not exist.
func planned(t *testing.T, body flow.MapReduce, slots, files int, suffix string, size int64) *rig {
	r := newRig(t, t.TempDir(), body)
	for i := range files {
		r.files = append(r.files, task.File{Object: infra.Object{Path: fmt.Sprint("s3://b/é", i, suffix), Size: size}})
	}
	r.slots = slots
	r.must(r.prepare())
	return r
}

func TestStages(t *testing.T) {
	for _, c := range []struct {
		reducers, slots, files int
		size                   int64
		want                   string
	}{
		{2, 8, 1, 1000, "[{map 1}]"},
		{2, 8, 1, 1e6, "[{map 1} {reduce 2}]"},
		{2, 1, 1, 1e6, "[{map 1}]"},
		{1, 8, 1, 1e6, "[{map 1}]"},
		{9, 8, 1, 1000, "[{map 1} {reduce 9}]"},
		{0, 6, 5000, 1000, "[{map 50}]"},
		{1, 6, 5000, 1000, "[{map 24} {reduce 1}]"},
		{flow.AutoReducers, 2, 1, 500e6, "[{map 8} {reduce 8}]"},
		{flow.AutoReducers, 64, 1, 500e6, "[{map 16} {reduce 8}]"},
		{flow.AutoReducers, 64, 1, 1 << 40, "[{map 8192} {merge 1092} {reduce 1024}]"},
	} {
		r := planned(t, flow.MapReduce{Reducers: &c.reducers}, c.slots, c.files, "", c.size)
		if got := fmt.Sprint(r.plan.Outline().Stages); got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestALargeCompressedFileIsPointedOut(t *testing.T) {
	notes := planned(t, flow.MapReduce{}, 1, 1, ".gz", 1<<30).plan.Outline().Notes
	if len(notes) != 1 || !strings.Contains(notes[0], "s3://b/é0.gz (1.0 GiB)") {
		t.Errorf("%q", notes)
	}
	expect(t, planned(t, flow.MapReduce{}, 1, 100, ".gz", 40<<20).plan.Outline().Notes)
	expect(t, planned(t, flow.MapReduce{}, 1, 1, "", 1<<30).plan.Outline().Notes)
}

func TestDamagedPlansAreRefused(t *testing.T) {
	r := newRig(t, t.TempDir(), flow.MapReduce{})
	for _, body := range []string{`{"files":[{"c":3}]}`, `{"files":[{"l":[1]}],"ends":[2]}`, `{"ends":[-1,0]}`, `[]`} {
		if _, err := r.kind.Restore(&r.job, []byte(`{"format":1,"body":`+body+`}`)); err == nil {
			t.Errorf("%s was restored", body)
		}
	}
}

func TestMergeStageKeepsTheResult(t *testing.T) {
	var input strings.Builder
	for i := range 2200 {
		fmt.Fprintf(&input, "%03d\n", i%701)
	}
	for _, reducer := range []string{"count", "identity"} {
		r := newRig(t, t.TempDir(), flow.MapReduce{Reducer: shell(reducer), Reducers: new(50)}).input("a", input.String())
		want := r.run()
		r.job.Step.MapReduce.Split.Max, r.slots = 8, 300
		r.must(r.prepare())
		r.slots = 2
		for range r.plan.Outline().Stages {
			r.must(r.runStage())
		}
		if stages := r.plan.Outline().Stages; stages[1].Name != "merge" {
			t.Errorf("the stages are %v", stages)
		}
		for i, content := range want {
			if got := r.parts()[fmt.Sprintf("part-%05d", i)]; got != content {
				t.Fatalf("%s: part %d is %q, want %q", reducer, i, got, content)
			}
		}
	}
}

// TestEveryMapTaskReachesAReducerOnce follows one partition back through the levels.
func TestEveryMapTaskReachesAReducerOnce(t *testing.T) {
	for _, c := range [][2]int{{1, 1}, {1000, 250}, {33, 20_000}, {1001, 1}, {8000, 1000}, {1_100_000, 300}} {
		tree, partition := newTree(c[0], c[1]), c[1]*2/3
		tasks := []int{partition}
		for depth := len(tree.levels) - 1; depth > 0; depth-- {
			// Each reader's range starts at its own number.
			run := &task.Output{Shuffle: task.Shuffle{Object: "run"}}
			for i := range tree.layout(depth-1, 0).Readers {
				run.Shuffle.Ends = append(run.Shuffle.Ends, int64(i+1))
			}
			outputs := slices.Repeat([]*task.Output{run}, tree.levels[depth-1].tasks())
			var earlier []int
			for _, index := range tasks {
				for i, segment := range tree.segments(depth, index, 0, outputs) {
					layout := tree.layout(depth-1, segment.From.Index)
					if (partition-layout.First)/layout.Width != int(segment.Offset) || i >= maxFanIn {
						t.Fatalf("%v: segment %d of level %d is %+v of %+v", c, i, depth, segment, layout)
					}
					earlier = append(earlier, segment.From.Index)
				}
			}
			tasks = earlier
		}
		if !slices.IsSorted(tasks) || len(tasks) != c[0] || len(slices.Compact(tasks)) != c[0] {
			t.Errorf("%v: a reducer reads %d map tasks", c, len(tasks))
		}
	}
}

func TestLargestWorkFitsInAMessage(t *testing.T) {
	r := planned(t, flow.MapReduce{Reducers: new(1)}, 1, 1, "", maxFanIn<<27)
	inline := r.plan.Work(task.Ref{}, nil).Layout.Inline
	run := &task.Output{Shuffle: task.Shuffle{Data: make([]byte, inline), Ends: []int64{int64(inline)}}}
	r.outputs = [][]*task.Output{slices.Repeat([]*task.Output{run}, maxFanIn)}
	if work := r.attempt(task.Ref{Stage: 1}).Work; len(work.Segments) != maxFanIn {
		t.Errorf("%d segments", len(work.Segments))
	}

	r = planned(t, flow.MapReduce{Reducers: new(maxReducers), PartitionBy: "range"}, 1, 4000, strings.Repeat("x", 1000), 10)
	sample := task.Sample{Weight: 1}
	for i := range 2 * maxReducers {
		sample.Keys = append(sample.Keys, fmt.Appendf(nil, "%-*d", longestSample, i))
	}
	r.outputs = [][]*task.Output{{{Samples: []task.Sample{sample}}}}
	if work := r.attempt(task.Ref{Stage: 1}).Work; len(work.Boundaries) != maxReducers-1 {
		t.Errorf("%d boundaries", len(work.Boundaries))
	}
}
