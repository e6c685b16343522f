package plan

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/prepare"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/commit"
)

// walk visits a flow's steps in an order in which they could run.
type walk struct {
	Setting
	preview *prepare.Preview
	// instances holds each step's items, or the step itself, by its path.
	instances map[string][]*prepare.Foreseen
	refused   map[string]bool
	plan      *Plan
	tally     *tally
	// submitted holds the EMR jobs that are known in full, and later the paths of the rest.
	submitted []*steps.Job
	later     []string
}

// place is where in a run a list of steps is.
type place struct {
	// group is the path of the group as it is foreseen, and inRun the same with first rounds.
	group, inRun string
	// times is how often the steps are taken to run.
	times float64
	// feed is what a step with unknown input is taken to read.
	feed data
}

// data is the size of an input or output.
type data struct {
	folders, files int
	bytes          int64
	// scratch says that the last of the folders is a scratch output.
	scratch bool
}

func (d data) plus(other data) data {
	return data{d.folders + other.folders, d.files + other.files, d.bytes + other.bytes, other.scratch}
}

var lastItem = regexp.MustCompile(`\[\d+\]$`)

func newWalk(ctx context.Context, s Setting) *walk {
	w := &walk{
		Setting: s, preview: s.Preparer.Preview(ctx), tally: newTally(s.Slots, s.Workers),
		instances: map[string][]*prepare.Foreseen{}, refused: map[string]bool{},
	}
	for i, f := range w.preview.Steps {
		path := lastItem.ReplaceAllString(f.Path, "")
		w.instances[path] = append(w.instances[path], &w.preview.Steps[i])
	}
	return w
}

// refuse gives each step's first fault, and a cause that several share once.
func (w *walk) refuse(path string, err error) {
	if !w.refused[path] && !slices.ContainsFunc(w.plan.Refusals, func(r string) bool { return strings.Contains(r, err.Error()) }) {
		w.plan.Refusals = append(w.plan.Refusals, "step "+path+": "+err.Error())
	}
	w.refused[path] = true
}

// list visits the steps of a flow or group, and returns what the last is taken to give.
func (w *walk) list(ctx context.Context, siblings []flow.Step, at place) (last data) {
	edges, gave := flow.Graph(siblings), map[int]data{}
	var visit func(i int) data
	visit = func(i int) data {
		if output, visited := gave[i]; visited {
			return output
		}
		own, needs := at, []string{}
		if len(edges[i].Needs) > 0 {
			own.feed = data{}
		}
		for _, need := range edges[i].Needs {
			own.feed, needs = own.feed.plus(visit(need)), append(needs, siblings[need].Name)
		}
		var output data
		for _, f := range w.instances[history.MemberPath(at.group, siblings[i].Name)] {
			output = output.plus(w.step(ctx, f, needs, own))
		}
		gave[i] = output
		return output
	}
	for i := range siblings {
		last = visit(i)
	}
	return last
}

func (w *walk) step(ctx context.Context, f *prepare.Foreseen, needs []string, at place) data {
	step := Step{Path: f.Path, Kind: f.Step.Kind(), Needs: needs, If: f.Step.If, Loop: f.Step.Loop, Output: f.Step.Output}
	step.Existing = w.existing(ctx, f)
	if step.Existing == flow.IfExistsSkip {
		w.plan.Steps = append(w.plan.Steps, step)
		return at.feed
	} else if f.Step.If != "" {
		w.tally.assume("steps with an if run")
	}
	items := w.items(f, &step)
	at.group, at.inRun, at.times = f.Path, at.inRun+strings.TrimPrefix(f.Path, at.group), at.times*float64(items)
	published := at.times
	if f.Step.Loop != nil {
		at.inRun, at.times = history.RoundPath(at.inRun, 1), at.times*float64(w.rounds(f))
	}
	var output data
	if f.Leaf() {
		output = w.leaf(ctx, f, &step, at)
	}
	if f.UnknownOutput {
		step.Unknown = append(step.Unknown, "output")
	}
	if w.plan.Steps = append(w.plan.Steps, step); !f.Leaf() {
		output = w.list(ctx, f.Step.Steps, at)
	}
	if f.Step.Loop != nil {
		w.tally.freeRounds(at.times - published)
	}
	if (f.Step.Output != "" || f.UnknownOutput) && (f.Step.Loop != nil || !f.Leaf()) {
		w.tally.publish(published, f.Step.Output, output)
	}
	return data{output.folders * items, output.files * items, output.bytes * int64(items), output.scratch}
}

// existing says what becomes of an output that is there already, unless that refuses the run.
func (w *walk) existing(ctx context.Context, f *prepare.Foreseen) flow.IfExists {
	policy := f.Step.IfExists
	if f.Step.Output == "" || w.refused[f.Path] || policy != flow.IfExistsSkip && policy != flow.IfExistsOverwrite {
		return ""
	}
	if complete, _ := commit.Check(ctx, w.Store, commit.Target{Path: f.Step.Output, IfExists: flow.IfExistsSkip}); complete {
		return policy
	}
	return ""
}

// items returns how many items a step stands for that are not looked at one by one.
func (w *walk) items(f *prepare.Foreseen, step *Step) int {
	if f.Step.Each == nil || lastItem.MatchString(f.Path) {
		return 1
	}
	step.Unknown = append(step.Unknown, "items")
	if each, err := f.Step.Each.Resolve(&f.Scope); err == nil && each.Glob+each.Lines == "" {
		count, _ := strconv.Atoi(each.Range)
		return count + len(each.Items)
	}
	w.tally.assume(fmt.Sprintf("%s has %d items", history.Definition(f.Path), assumedItems))
	return assumedItems
}

func (w *walk) rounds(f *prepare.Foreseen) int {
	if f.Step.Loop.Until == "" {
		return f.Step.Loop.Max
	}
	rounds := min(w.Rounds, f.Step.Loop.Max)
	w.tally.assume(fmt.Sprintf("%s runs %d rounds (--rounds)", history.Definition(f.Path), rounds))
	return rounds
}

// leaf plans a step's job, and returns what it is taken to give.
func (w *walk) leaf(ctx context.Context, f *prepare.Foreseen, step *Step, at place) data {
	sketch, err := w.Preparer.Sketch(ctx, w.preview, f, at.inRun)
	job := sketch.Job
	for _, input := range f.Step.Input {
		step.Inputs = append(step.Inputs, input.Path)
	}
	reads := job.Step.MapReduce != nil || len(f.Step.Input) > 0 || job.Step.Run.Mentions("JOBFLOW_INPUT")
	if !sketch.Listed && reads && !w.refused[f.Path] {
		step.Unknown = append(step.Unknown, "input")
	}
	if f.UnknownFiles {
		step.Unknown = append(step.Unknown, "files")
	}
	known := sketch.Listed || !reads
	var outline steps.Outline
	if err == nil && (!job.OnCluster || known && sketch.Whole) {
		if !known {
			assumeInput(&sketch, at.feed)
			w.tally.assume("a step whose input is unknown reads as much as the steps before it")
		}
		var plan steps.Plan
		if plan, err = w.Kinds.For(job).Plan(ctx, job, sketch.Files, w.Slots); err == nil {
			outline = plan.Outline()
		}
	}
	switch {
	case err != nil && f.Sure && !f.Disturbed:
		w.refuse(f.Path, err)
	case job.OnCluster && outline.Stages == nil:
		w.later = append(w.later, f.Path)
	case job.OnCluster:
		w.submitted = append(w.submitted, job)
	}
	if known && outline.Stages != nil {
		step.Job, step.Files = &outline, len(sketch.Files)
	}
	restaged := f.UnknownFiles || f.Scope.LoopPrevious != ""
	return w.tally.job(at.times, costed{Sketch: sketch, outline: outline, feed: at.feed, restaged: restaged})
}

// assumeInput gives a job equal files that add up to a feed, and keeps its planning from reading them.
func assumeInput(sketch *prepare.Sketch, feed data) {
	const most = 100_000
	count := min(max(feed.files, 1), most)
	for i := range count {
		file := infra.Object{Path: fmt.Sprintf("%s/part-%05d", sketch.Job.Scratch, i), Size: max(feed.bytes/int64(count), 1)}
		sketch.Files = append(sketch.Files, task.File{Object: file})
	}
	if step := &sketch.Job.Step; step.MapReduce != nil {
		body := *step.MapReduce
		body.Split.Lines, body.Cache, step.MapReduce = 0, false, &body
	}
}
