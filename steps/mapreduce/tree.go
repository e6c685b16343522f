package mapreduce

import (
	"math"

	"github.com/jobflow/jobflow/flow/task"
)

const (
	// maxFanIn is the most runs that one task merges.
	maxFanIn = 1000
	// Past maxSegments reads, and fewMaps runs, a merge stage pays for itself.
	maxSegments = 250_000
	fewMaps     = 32
	// inlineRoom is the part of a message that the runs carried in it may fill.
	inlineRoom = 384 << 10
	maxInline  = 64 << 10
)

// tree says which task reads what, from the map stage (level 0) through any merge
// stages to the reducers. Each task of a level covers a group of consecutive map
// tasks and a slice of the partitions. From one level to the next, groups grow by
// fanIn and slices narrow, until one group is left and a slice is one partition.
type tree struct {
	fanIn  int
	levels []level
}

type level struct {
	groups, slices int
	// width is the number of partitions in a slice.
	width int
}

func newTree(maps, reducers int) tree {
	depth, fanIn := 1, maps
	for fanIn > maxFanIn || depth == 1 && maps > fewMaps && maps*reducers > maxSegments {
		depth++
		fanIn = int(math.Pow(float64(maps), 1/float64(depth))) + 1
	}
	t := tree{fanIn: max(1, fanIn), levels: make([]level, depth+1)}
	for i, width := depth, 1; i > 0; i, width = i-1, width*t.fanIn {
		t.levels[i] = level{slices: ceilDiv(reducers, width), width: width}
	}
	t.levels[0] = level{groups: maps, slices: 1, width: t.levels[1].slices * t.levels[1].width}
	for i := 1; i <= depth; i++ {
		t.levels[i].groups = max(1, ceilDiv(t.levels[i-1].groups, t.fanIn))
	}
	return t
}

func ceilDiv[T int | int64](a, b T) T { return (a + b - 1) / b }

func (l level) tasks() int { return l.groups * l.slices }

// layout says how a task of any level but the last stores its run.
func (t tree) layout(depth, index int) task.Layout {
	own, next := t.levels[depth], t.levels[depth+1]
	return task.Layout{
		First:   index % own.slices * own.width,
		Readers: min(own.width/next.width, next.slices), Width: next.width,
		Inline: min(inlineRoom/t.fanIn, maxInline),
	}
}

// segments lists what a task reads of the outputs of the level before, which is that stage.
func (t tree) segments(depth, index, stage int, outputs []*task.Output) (segments []task.Segment) {
	own, before := t.levels[depth], t.levels[depth-1]
	group, slice := index/own.slices, index%own.slices
	readers := before.width / own.width
	for g := group * t.fanIn; g < min((group+1)*t.fanIn, before.groups); g++ {
		from := task.Ref{Stage: stage, Index: g*before.slices + slice/readers}
		if segment := outputs[from.Index].Shuffle.Segment(from, slice%readers); segment.Length > 0 {
			segments = append(segments, segment)
		}
	}
	return segments
}
