package simulation

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/crate"
	"github.com/jobflow/jobflow/flow/gc"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/commit"
)

// changed is told of every write to the store, at its instant.
func (w *world) changed(location string) {
	cut := strings.LastIndex(location, "/")
	folder, name := location[:cut], location[cut+1:]
	switch {
	case infra.Within(folder, outputs) && name != commit.ClaimName:
		if pieces, marked := w.inspect(folder); marked {
			if _, _, err := assemble(pieces); err != nil {
				w.violate("%s has %s, but %v", folder, commit.SuccessName, err)
			}
		}
	case name == crate.FileName:
		w.count("crate")
	case strings.HasPrefix(name, "part-"):
		if p, err := readPiece(arrived, w.store, location); err == nil {
			w.locked(func() {
				if w.scratch[folder] == nil {
					w.scratch[folder] = map[string]piece{}
				}
				w.scratch[folder][name] = p
			})
		}
	}
}

// inspect returns the parts of an output, and whether it is marked as complete.
func (w *world) inspect(folder string) (pieces []piece, marked bool) {
	if !infra.Within(folder, outputs) {
		return slices.Collect(maps.Values(w.scratch[folder])), true
	}
	for _, object := range w.objects(folder, infra.Listing{}) {
		if name := strings.TrimPrefix(object.Path, folder+"/"); name == commit.SuccessName {
			marked = true
		} else if name != commit.ClaimName {
			p, _ := readPiece(arrived, w.store, object.Path)
			pieces = append(pieces, p)
		}
	}
	return pieces, marked
}

// judge checks what the runs have left, once nothing moves any more.
func (w *world) judge() {
	var rivals []*history.Run
	for _, r := range slices.Concat(slices.Collect(maps.Values(w.runs)), slices.Collect(maps.Values(w.ticks))) {
		p := r.play
		run, records := history.New(p.id), []history.Record(nil)
		err := journal.Open(w.store, root, p.id).CatchUp(arrived, run, func(record history.Record) { records = append(records, record) })
		if isMissing(err) && r.refused {
			continue
		} else if err != nil {
			w.violate("the journal cannot be read: %v", err)
			continue
		}
		w.count("run " + string(run.State))
		if head, err := journal.ReadHead(arrived, w.store, root, p.id); err != nil || head.State != run.State {
			w.violate("the journal of %s says %s, and its head %s (%v)", p.id, run.State, head.State, err)
		}
		switch want := evaluate(p.steps); {
		case p.rival:
			rivals = append(rivals, run)
		case !run.State.Ended():
			w.violate("the run %s has not ended", p.id)
		case run.Submission.Tick != nil:
			// Nobody resumes a tick's run that a setback has failed.
			if w.setbacks == 0 || run.State == flow.Succeeded {
				w.judgeSteps(run, want)
			}
		default:
			w.judgeSteps(run, want)
			w.judgeOutputs(r, run, want)
		}
		w.judgeRepeats(r, records)
		w.judgeLitter(run)
	}
	if len(w.plays) > 1 {
		w.judgeRace(rivals)
	}
	w.judgeCollection()
}

// judgeSteps holds a run's steps to the reference.
func (w *world) judgeSteps(run *history.Run, want *reference) {
	if state := []flow.State{flow.Succeeded, flow.Failed}[min(len(want.fails), 1)]; run.State != state {
		w.violate("the run is %s (%v), and should be %s", run.State, run.Error, state)
	}
	for step := range run.All() {
		switch {
		case step.State == flow.Running:
			w.violate("%s is running in a run that has ended", step.Path)
		case step.State == flow.Failed && step.Error.Step == step.Path && !want.fails[step.Path]:
			w.violate("%s failed for no reason in its flow: %s", step.Path, step.Error.Message)
		case step.State == flow.Succeeded && step.Job != nil:
			w.judgeResult(step, want)
		}
	}
	stateOf := func(path string) flow.State {
		if step := run.Step(path); step != nil {
			return step.State
		}
		return "never reached"
	}
	for path := range want.results {
		if state := stateOf(path); state != flow.Succeeded && (!want.halts || path == want.handler) {
			w.violate("%s is %s, and should have succeeded", path, state)
		}
	}
	for path := range want.fails {
		if state := stateOf(path); state != flow.Failed && !want.halts {
			w.violate("%s is %s, and should have failed", path, state)
		}
	}
}

// judgeResult checks that exactly one execution of each task counts, the same for bytes and for counters.
func (w *world) judgeResult(step *history.Step, want *reference) {
	pieces, marked := w.inspect(step.Output.String())
	content, nonces, err := assemble(pieces)
	result, runs := want.results[step.Path]
	switch counters := step.Counters["sim"]; {
	case !runs:
		w.violate("%s succeeded, and should not have", step.Path)
	case err != nil || !marked:
		w.violate("%s succeeded, but its output is not whole: %v", step.Path, err)
	case content != result || step.Values["digest"].String() != result.text():
		w.violate("%s made %d and reports %s, where %d is right", step.Path, content, step.Values["digest"], result)
	case counters["tasks"] != int64(want.tasks[step.Path]) || counters["nonces"] != nonces:
		w.violate("%s counts %v, and its output is of %d tasks whose nonces come to %d", step.Path, counters, want.tasks[step.Path], nonces)
	}
}

// judgeOutputs checks that each named output is as it was, or else whole and right.
func (w *world) judgeOutputs(r *runner, run *history.Run, want *reference) {
	folders := map[string]bool{}
	for _, object := range w.objects(outputs, infra.Listing{Shallow: true}) {
		folders[object.Path] = false
	}
	for folder := range want.published {
		folders[folder] = false
	}
	for _, s := range w.specs {
		if s.hasOldOutput() {
			folders[s.output] = true
		}
	}
	delete(folders, outputs+"/contested")
	for folder, hadOld := range folders {
		pieces, marked := w.inspect(folder)
		content, _, _ := assemble(pieces)
		right, wanted := want.published[folder]
		_, wrote := run.Wrote[folder]
		switch untouched := hadOld && marked && content == oldDigest || !hadOld && !marked && len(pieces) == 0; {
		case marked && wanted && content == right:
		case untouched && !wrote && (!wanted || want.halts):
		case !marked && want.halts && len(r.redone) > 0:
			// A commit whose parts were destroyed under it cannot roll forward once the run has failed.
		default:
			w.violate("%s holds %+v (marked: %t), where %d is right (wanted: %t)", folder, pieces, marked, right, wanted)
		}
	}
}

// judgeRace checks that a contested output is wholly that of a run that says so.
func (w *world) judgeRace(rivals []*history.Run) {
	overwrites := w.plays[1].steps[0].ifExists == flow.IfExistsOverwrite
	pieces, marked := w.inspect(outputs + "/contested")
	content, nonces, _ := assemble(pieces)
	winners, owned := 0, false
	for _, run := range rivals {
		if step := run.Steps[0]; run.State == flow.Succeeded {
			winners++
			owned = owned || content == digestOf(step.Path, inputDigest, "") && nonces == step.Counters["sim"]["nonces"]
		}
	}
	if !marked || !owned || overwrites != (winners == 2) {
		w.violate("%d rivals succeeded (overwrite: %t), and the output holds %+v (marked: %t)", winners, overwrites, pieces, marked)
	}
}

// judgeRepeats checks that no attempt ran twice, and no coordinator reran a task that it knew to be finished.
func (w *world) judgeRepeats(r *runner, records []history.Record) {
	type place struct {
		path string
		task.Ref
	}
	epoch, finishedIn, handlers := 0, map[place]int{}, map[string]bool{}
	for _, record := range records {
		switch result := record.Result; {
		case record.Began != nil:
			epoch = record.Began.Epoch
		case record.Started != nil:
			handlers[record.Path] = record.Started.Handler
		case result != nil && result.Output != nil && finishedIn[place{record.Path, result.Attempt.Ref}] == 0:
			finishedIn[place{record.Path, result.Attempt.Ref}] = epoch
		}
	}
	ran := map[task.Attempt]bool{}
	for _, e := range w.executions {
		if e.run != r.id {
			continue
		}
		// Attempts are numbered in thousands by coordinator, as Hadoop's are by application master.
		finished, sentIn := finishedIn[place{e.path, e.attempt.Ref}], e.attempt.Number/1000+1
		if ran[e.attempt] {
			w.violate("%s of %s ran twice", e.attempt.ID(), e.path)
		} else if finished > 0 && finished < sentIn && !r.redone[e.path] && !handlers[e.path] {
			w.violate("%s of %s repeats a task that was finished under coordinator %d", e.attempt.ID(), e.path, finished)
		}
		ran[e.attempt] = true
	}
}

// untidyFaults are those after which something may be left for gc: a process that is
// gone, or whose request fails or lands after the run's end, cannot clean up.
// Nor can a loser that ends before the head tells it so.
var untidyFaults = []string{"kill coordinator", "kill worker", "stop coordinator", "stop worker", "outage", "takeover", "orphaned upload", "slow head"}

// judgeLitter checks that a run that succeeded left no scratch data, queue or pending upload.
func (w *world) judgeLitter(run *history.Run) {
	if run.State != flow.Succeeded || slices.ContainsFunc(untidyFaults, func(fault string) bool { return w.seen[fault] > 0 }) {
		return
	}
	w.count("tidy run")
	for _, object := range w.objects(root.Scratch(run.ID), infra.Listing{}) {
		w.violate("%s is left behind", object.Path)
	}
	for _, folder := range append(slices.Collect(maps.Keys(run.Wrote)), root.Scratch(run.ID)) {
		for _, upload := range w.uploads(folder) {
			if folder != outputs+"/contested" {
				w.violate("an upload to %s is left pending", upload.Path)
			}
		}
	}
	if names, _ := w.queues.List(arrived, root.ResultQueuePrefix()+run.ID); len(names) > 0 {
		w.violate("the queues %v are left behind", names)
	}
}

// judgeCollection checks that, once no run can be resumed, gc leaves nothing of any run's but changes no output.
func (w *world) judgeCollection() {
	published := func() []infra.Object {
		objects := w.objects(outputs, infra.Listing{})
		return slices.DeleteFunc(objects, func(o infra.Object) bool { return strings.HasSuffix(o.Path, commit.ClaimName) })
	}
	before := published()
	time.Sleep(gc.DefaultResumable + time.Hour)
	if _, err := gc.Collect(arrived, w.store, w.queues, root, gc.Options{}); err != nil {
		w.violate("gc failed: %v", err)
	}
	if !slices.Equal(before, published()) {
		w.violate("gc changed an output")
	}
	for _, object := range w.objects(root.Join("scratch"), infra.Listing{}) {
		w.violate("gc left %s", object.Path)
	}
	for _, upload := range w.uploads("s3://sim") {
		if infra.Within(upload.Path, outputs) {
			// No journal tells of an upload that a replaced coordinator or its task began.
			w.count("upload left to the bucket's lifecycle rule")
		} else {
			w.violate("gc left an upload to %s", upload.Path)
		}
	}
	if names, _ := w.queues.List(arrived, root.ResultQueuePrefix()); len(names) > 0 {
		w.violate("gc left the queues %v", names)
	}
}
