package mapreduce

import (
	"context"
	"fmt"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/cache"
	"github.com/jobflow/jobflow/steps/codec"
	"github.com/jobflow/jobflow/steps/hadoop"
	"github.com/jobflow/jobflow/steps/split"
)

const (
	maxReducers = hadoop.MaxReducers
	// A task that runs a whole job runs its reducers in turn, so they must be few.
	maxWholeReducers = 4
	// From stagedSize on, reducers gain more from running side by side than a local stage costs.
	stagedSize = 256 << 10
	// A task has up to maxPacked splits, or maxPackedParts if each gives a part.
	maxPacked      = 1000
	maxPackedParts = 100
)

// plan is a job cut into tasks. All but files, splits, ends, order, staged and reuse follows from them and the job.
type plan struct {
	files  []task.File
	splits []task.Split
	// ends holds where each pack of splits ends, and order the pack of each map task.
	ends, order []int
	// staged keeps even a job of one small split from running whole in one task.
	staged bool
	// reuse is nil unless the step is cached. relied holds the entries that planning found.
	reuse  *reuse
	relied []string

	outline  steps.Outline
	reducers int
	whole    bool
	// samples holds each sample task's windows. If there are any, they are stage 0.
	samples [][]task.Window
	tree    tree

	cutting    sync.Once
	boundaries [][]byte
}

// Plan implements steps.Kind.
func (k *kind) Plan(ctx context.Context, job *steps.Job, inputs []task.File, slots int) (steps.Plan, error) {
	settings, err := hadoop.SettingsOf(&job.Step)
	if err != nil {
		return nil, err
	}
	if err := codec.Codec(settings.Compress).Check(); err != nil {
		return nil, err
	}
	if err := split.Check(inputs); err != nil {
		return nil, err
	}
	p := &plan{files: inputs}
	if lines := settings.Split.Lines; lines > 0 {
		p.splits, err = split.ByLines(ctx, k.store, inputs, lines, settings.Delimiter)
	} else {
		p.splits, err = split.BySize(inputs, settings.Split, settings.Maps)
	}
	if err != nil {
		return nil, err
	}
	if p.reducers = reducersOf(&settings, inputs); job.Step.MapReduce.Cache {
		if err := p.consult(ctx, k.store, job); err != nil {
			return nil, err
		}
	}
	limit := maxPacked
	if settings.Reducers == 0 {
		limit = maxPackedParts
	}
	p.ends = split.Pack(p.splits, slots, limit)
	p.order = split.LargestFirst(p.splits, p.ends)
	p.staged = p.reducers > 1 && slots > 1 && !infra.IsRemote(job.Root) && len(p.splits) == 1 && split.Content(p.splits[0]) >= stagedSize
	p.derive(&settings)
	return p, nil
}

func reducersOf(settings *hadoop.Settings, files []task.File) int {
	if settings.Reducers == flow.AutoReducers {
		return AutoReducers(files)
	}
	return settings.Reducers
}

func (p *plan) derive(settings *hadoop.Settings) {
	var content int64
	for _, s := range p.splits {
		content += split.Content(s)
	}
	if settings.Partitioner == hadoop.RangePartitioner && p.reducers > 1 {
		p.samples = sampleTasks(p.files, p.reducers)
	}
	p.whole = len(p.splits) == 1 && content <= split.MinBlock && len(p.samples) == 0 &&
		p.reducers > 0 && p.reducers <= maxWholeReducers && p.reuse == nil && !p.staged

	size := split.Size(p.files)
	p.outline = steps.Outline{
		Attempts: settings.MapAttempts, Speculate: settings.SpeculateMaps,
		Counters: jobCounters(len(p.splits), p.reducers, size),
		Splits:   len(p.splits), Bytes: size, Notes: notes(p.splits, content),
	}
	if p.reducers > 0 {
		p.tree = newTree(len(p.ends), p.reducers)
		p.outline.Attempts = max(settings.MapAttempts, settings.ReduceAttempts)
		p.outline.Speculate = settings.SpeculateMaps && settings.SpeculateReduces
	}
	if p.reuse != nil {
		p.outline.Reused = p.reuse.Splits
		if why := p.reuse.Keys.Unshared; why != "" {
			p.outline.Notes = append(p.outline.Notes, why)
		}
	}
	p.outline.Stages = p.stages()
}

// AutoReducers gives a reducer to each 64 MiB of input at first, and to each GiB of a large one.
func AutoReducers(files []task.File) int {
	var content int64
	for i := range files {
		content += split.Content(task.Split{File: &files[i], Length: files[i].Size})
	}
	return int(min(max(1, min(ceilDiv(content, 64<<20), 64), ceilDiv(content, 1<<30)), maxReducers))
}

// notes names the largest compressed file, if it will keep one slot busy while others idle.
func notes(splits []task.Split, content int64) []string {
	var largest task.Split
	for _, s := range splits {
		if s.Length > largest.Length && split.Compressed(s.File) {
			largest = s
		}
	}
	if largest.Length < split.MaxBlock && (largest.Length < split.MaxBlock/4 || split.Content(largest) < content/2) {
		return nil
	}
	return []string{fmt.Sprintf("%s (%s) is compressed, so one mapper reads all of it: decompress it or store it as several files",
		largest.File.Source().Path, humanize.IBytes(uint64(largest.Length)))}
}

func (p *plan) stages() (stages []task.Stage) {
	if p.copiesResult() {
		return []task.Stage{{Name: "reduce", Tasks: p.reducers}}
	}
	if len(p.samples) > 0 {
		stages = append(stages, task.Stage{Name: "sample", Tasks: len(p.samples)})
	}
	stages = append(stages, task.Stage{Name: "map", Tasks: len(p.ends)})
	if p.reducers == 0 || p.whole {
		return stages
	}
	for _, merge := range p.tree.levels[1 : len(p.tree.levels)-1] {
		stages = append(stages, task.Stage{Name: "merge", Tasks: merge.tasks()})
	}
	return append(stages, task.Stage{Name: "reduce", Tasks: p.reducers})
}

// Outline implements steps.Plan.
func (p *plan) Outline() steps.Outline { return p.outline }

// Files implements steps.Splitter.
func (p *plan) Files() []task.File { return p.files }

// Work implements steps.Plan.
func (p *plan) Work(ref task.Ref, earlier [][]*task.Output) task.Work {
	work := task.Work{Mappers: len(p.splits), Reducers: p.reducers, Whole: p.whole}
	depth := ref.Stage - min(1, len(p.samples))
	switch {
	case p.copiesResult():
		work.Copy, work.Entries = true, []string{cache.Part(p.reuse.Edition, ref.Index)}
	case depth < 0:
		work.Windows = p.samples[ref.Index]
		return work
	case depth > 0:
		work.Segments = p.tree.segments(depth, ref.Index, ref.Stage-1, earlier[ref.Stage-1])
	default:
		pack := p.order[ref.Index]
		if pack > 0 {
			work.First = p.ends[pack-1]
		}
		work.Splits = p.splits[work.First:p.ends[pack]]
		if len(p.samples) > 0 {
			p.cutting.Do(func() { p.boundaries = boundaries(earlier[0], p.reducers) })
			work.Boundaries = p.boundaries
		} else if p.reuse != nil {
			// Boundaries depend on all the input, so with them a split's run is of no use to another job.
			work.Entries = p.reuse.entries[work.First:p.ends[pack]]
		}
	}
	if ref.Stage < len(p.outline.Stages)-1 {
		work.Layout = p.tree.layout(depth, ref.Index)
	} else if p.reuse != nil && depth > 0 {
		p.keepPart(&work, ref.Index, earlier[ref.Stage-depth])
	}
	return work
}
