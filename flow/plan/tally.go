package plan

import (
	"math"
	"slices"

	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/prepare"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/hadoop"
	"github.com/jobflow/jobflow/steps/split"
)

// This file is a model of the coordinator, the workers and the commit. A test holds it
// to the requests that they really make.

// The sizes at which data stops travelling in messages, and in which it is uploaded.
const (
	inlinePart    = 16 << 10
	inlineShuffle = 64 << 10
	inlineRoom    = 384 << 10
	uploadPiece   = 8 << 20
)

var (
	// perRun: the first and last of the head and journal, a census, the queues, two polls and the tidying up.
	perRun = Requests{S3Writes: 7, S3Deletes: 1, SQS: 5}
	// perTask: its claim, and a report that is sent, received and deleted. About half of all deletions share a request.
	perTask = Requests{S3Writes: 1, SQS: 2.5}
	// perDispatch: a batch of assignments that is sent, received and deleted.
	perDispatch = Requests{SQS: 2.5}
	// perRemoteCommit: the check, the claim, its journal entry, the listings and _SUCCESS.
	perRemoteCommit = Requests{S3Writes: 11, S3Deletes: 1}
	// perRestaging: an earlier output that is listed, read, staged and fetched.
	perRestaging = Requests{S3Writes: 2, S3Reads: 3}

	// coordinatorMinute: the lease, the inbox and two long polls.
	coordinatorMinute = Requests{S3Writes: 16 + 12, SQS: 6}
	// surveyMinute: the census at its first pace, and the run's notice.
	surveyMinute = Requests{S3Writes: 120 + 12}
	// workerMinute: its notice, the run's head, heartbeats and two long polls.
	workerMinute = Requests{S3Writes: 3, S3Reads: 60, SQS: 60 + 6}
)

// tally adds up a run's requests.
type tally struct {
	slots, workers int
	work           Requests
	usesFleet      bool
	// stored holds the inputs and artifacts that have been counted, since each is stored once.
	stored      map[string]bool
	assumptions []string
}

// costed is a job with what is known or assumed of it.
type costed struct {
	prepare.Sketch
	outline steps.Outline
	feed    data
	// restaged says that each run of the job stages an earlier output.
	restaged bool
}

func newTally(slots, workers int) *tally {
	return &tally{slots: slots, workers: max(workers, 1), work: perRun, stored: map[string]bool{}, assumptions: []string{"no task fails"}}
}

func (t *tally) assume(text string) {
	if !slices.Contains(t.assumptions, text) {
		t.assumptions = append(t.assumptions, text)
	}
}

func (t *tally) estimate() *Estimate {
	minute := coordinatorMinute
	if t.usesFleet {
		t.work.S3Reads += float64(t.workers)
		minute.add(1, surveyMinute)
		minute.add(float64(t.workers), workerMinute)
	}
	return &Estimate{Work: t.work.priced(), PerMinute: minute.priced(), Assumptions: t.assumptions, Prices: pricesAsOf}
}

// uploading returns the requests that store one object.
func uploading(size int64) float64 {
	if size <= uploadPiece {
		return 1
	}
	return 2 + math.Ceil(float64(size)/uploadPiece)
}

// job counts a job that runs some number of times, and returns what it is taken to give.
func (t *tally) job(times float64, c costed) data {
	if c.outline.Stages == nil {
		return data{}
	}
	size := split.Size(c.Files)
	output := data{folders: 1, files: 1, bytes: size}
	t.input(times, c)
	if c.Lane != machine.Here {
		t.usesFleet = true
		t.stage(times, c)
		t.tasks(times, c.outline)
	} else {
		t.work.S3Writes += times * 1.5
	}
	step := &c.Job.Step
	if step.MapReduce == nil {
		t.assume("commands add no steps, and their own requests are not counted")
	}
	switch {
	case step.MapReduce != nil:
		t.assume("a job's shuffle and output are as large as its input")
		t.shuffle(times, c.outline, size)
		output.files = partsOf(c)
	case step.Output == "" && !step.Run.Mentions("JOBFLOW_OUTPUT"):
		// What it prints is stored as its log.
		t.work.S3Writes += times
		return data{}
	case infra.IsRemote(c.Job.Output):
		// A command's own file names need a manifest.
		t.work.S3Writes += times
	}
	output.scratch = step.Output == ""
	t.commit(times, c.Job.Output, output.scratch, output)
	return output
}

func partsOf(c costed) int {
	if last := c.outline.Stages[len(c.outline.Stages)-1]; last.Name == "reduce" {
		return last.Tasks
	}
	settings, _ := hadoop.SettingsOf(&c.Job.Step) // The job has been planned with them.
	if settings.Reducers == 0 {
		return max(c.outline.Splits, 1)
	}
	return max(settings.Reducers, 1)
}

// input counts listing, uploading and reading a job's input.
func (t *tally) input(times float64, c costed) {
	var remote float64
	for _, file := range c.Files {
		if infra.IsRemote(file.Path) {
			remote++
		} else if c.Lane != machine.Here && !t.stored[file.Path] {
			t.stored[file.Path] = true
			t.work.add(1, Requests{S3Writes: uploading(file.Size)})
		}
	}
	reads := remote
	if c.Lane != machine.Here {
		reads = float64(max(len(c.Files), c.outline.Splits) - c.outline.Reused)
	}
	var listings float64
	if remote > 0 {
		listings = math.Floor(remote/1000) + float64(max(len(c.Job.Step.Input), 1))
	}
	if !c.Listed && c.feed.folders == 1 && c.feed.scratch {
		// It is known from its commit.
		listings = 0
	} else if !c.Listed && remote > 0 {
		listings = max(listings, float64(c.feed.folders))
	}
	t.work.add(times, Requests{S3Reads: reads, S3Writes: listings})
}

// stage counts storing a job and its files, and workers fetching them.
func (t *tally) stage(times float64, c costed) {
	readers := min(c.outline.Stages[0].Tasks, t.workers)
	t.work.add(times, Requests{S3Writes: 1, S3Reads: float64(readers)})
	if c.Job.Step.MapReduce != nil {
		// Its splits are stored beside it.
		t.work.S3Writes += times
	} else {
		t.assume("commands share no requests, though many short items do")
	}
	for _, artifact := range c.Job.Artifacts {
		if !t.stored[artifact.SHA256] {
			t.stored[artifact.SHA256] = true
			t.assume("no file has been staged before")
			t.work.add(float64(len(artifact.Copies)), Requests{S3Reads: 1, S3Writes: uploading(artifact.Size)})
			t.work.S3Reads += float64(readers)
		}
	}
	if c.restaged {
		t.work.add(max(times-1, 1), perRestaging)
	}
}

func (t *tally) tasks(times float64, outline steps.Outline) {
	var journal, total float64
	for _, stage := range outline.Stages {
		if tasks := float64(stage.Tasks); tasks > 0 {
			t.work.add(times*tasks, perTask)
			// The first wave goes in batches of ten, and each later task when a slot comes free.
			wave := min(tasks, float64(t.slots))
			t.work.add(times*(math.Ceil(wave/10)+tasks-wave), perDispatch)
			journal, total = journal+(1+tasks)/2, total+tasks
		}
	}
	if t.work.S3Writes += times * max(journal, 2); total > 1 {
		// Its scratch folder is looked into afterwards.
		t.work.S3Writes += times
	}
}

func (t *tally) shuffle(times float64, outline steps.Outline, size int64) {
	stages := outline.Stages
	if stages[0].Name == "sample" {
		stages = stages[1:]
	}
	maps := stages[0].Tasks
	if len(stages) < 2 || maps == 0 {
		return
	}
	fanIn := math.Ceil(math.Pow(float64(maps), 1/float64(len(stages)-1)))
	for i, writers := range stages[:len(stages)-1] {
		if each := size / int64(writers.Tasks); float64(each) > min(inlineShuffle, inlineRoom/fanIn) {
			tasks := float64(writers.Tasks)
			t.work.add(times, Requests{S3Writes: tasks * uploading(each), S3Reads: fanIn * float64(stages[i+1].Tasks), S3Deletes: math.Ceil(tasks / 1000)})
		}
	}
}

// commit counts writing an output's parts and committing them.
func (t *tally) commit(times float64, location string, scratch bool, output data) {
	parts := float64(output.files)
	each := output.bytes / int64(max(output.files, 1))
	switch pending := max(uploading(each), 3); {
	case !infra.IsRemote(location) && each > inlinePart:
		t.work.add(times*parts, Requests{S3Writes: uploading(each), S3Reads: 1})
	case !infra.IsRemote(location):
	case !scratch:
		t.work.add(times, perRemoteCommit)
		t.work.S3Writes += times * parts * pending
	case each > inlinePart:
		t.work.S3Writes += times * (1 + parts*pending)
	default:
		t.work.S3Writes += times * (1 + parts)
	}
}

// publish counts copying a group's or loop's last output to the place that it names.
func (t *tally) publish(times float64, location string, output data) {
	if t.work.S3Writes += times * 3; infra.IsRemote(location) {
		t.commit(times, location, false, output)
	} else {
		t.work.S3Reads += times * float64(output.files)
	}
}

// freeRounds counts removing the outputs of a loop's earlier rounds.
func (t *tally) freeRounds(rounds float64) { t.work.add(rounds, Requests{S3Writes: 1, S3Deletes: 1}) }
