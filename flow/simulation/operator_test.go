package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/commit"
)

const (
	// patience is the time by which every run must have ended.
	patience = 10 * time.Minute
	// longestPause is also the longest that a request takes.
	longestPause = 8 * time.Second
)

// runner is a play as it goes. The world's lock guards the fields that change.
type runner struct {
	play
	submission history.Submission
	// handedOver says that a message asks the workers to coordinate the run.
	handedOver bool
	// redone holds the steps that have lost finished tasks' data.
	redone map[string]bool
	// refused says that a rival's output was there before the run could start.
	refused bool
}

// play runs the scenario until nothing moves any more.
func (w *world) play() {
	w.furnish()
	for _, p := range w.plays {
		submission := history.Submission{Flow: p.flow(), Time: w.began, User: "sim", Engine: history.Fleet, Fleet: fleetName, Detached: p.detached}
		if err := submission.Flow.Validate(); err != nil {
			w.violate("the generator made a bad flow: %v", err)
			return
		}
		w.runs[p.id] = &runner{play: p, submission: submission, redone: map[string]bool{}}
	}
	for _, slots := range w.workers {
		w.startWorker(slots, false)
	}
	if w.brokenWorker {
		time.AfterFunc(w.storm, w.startWorker(1, true).stop)
	}
	var operators sync.WaitGroup
	for _, i := range w.incidents {
		operators.Go(func() {
			time.Sleep(i.at)
			d := w.roll("incident")
			incidentKinds[i.kind](w, &d)
		})
	}
	for _, p := range w.plays {
		operators.Go(func() { w.operate(w.runs[p.id]) })
	}
	operators.Wait()

	// Whoever was paused wakes now, and must do no harm.
	time.Sleep(3 * longestPause)
	if w.locked(func() { w.seen["still running"] = w.executing }); w.seen["still running"] > 0 {
		w.violate("programs are still running long after every run has ended")
	}
	for _, p := range w.living(coordinating) {
		w.violate("%s is still there long after every run has ended", p.name)
		p.kill()
	}
	for _, p := range w.living(working) {
		p.stop()
	}
	w.alive.Wait()
	time.Sleep(time.Minute)
}

// furnish writes the input, and the outputs that are there before the run.
func (w *world) furnish() {
	write := func(folder string, content digest, parts int32) {
		for i := range parts {
			_, _ = w.store.Put(arrived, fmt.Sprintf("%s/part-%05d", folder, i), piece{Digest: content, Index: i, Count: parts}.bytes(), infra.Write{})
		}
		_, _ = w.store.Put(arrived, infra.Join(folder, commit.SuccessName), nil, infra.Write{})
	}
	write(inputs, inputDigest, 1)
	for _, s := range w.specs {
		if s.hasOldOutput() {
			write(s.output, oldDigest, 2)
		}
	}
}

func (s *spec) hasOldOutput() bool {
	return s.output != "" && s.items == 0 && s.ifExists != flow.IfExistsFail
}

// operate is the user: it submits a run, takes it up whenever it is abandoned, and
// resumes it if it has failed for a reason that has passed.
func (w *world) operate(r *runner) {
	user := &process{world: w, name: "user-" + r.id, role: operating}
	time.Sleep(50*time.Millisecond + r.after)
	var latest *process
	var launched time.Time
	launch := func(main func(ctx context.Context, p *process) error) {
		launched = time.Now()
		latest = w.spawn(coordinating, func(ctx context.Context, p *process) {
			err := main(ctx, p)
			p.note(p.name, "exits", fmt.Sprint(err))
			p.locked(func() { r.refused = r.rival && err != nil && strings.Contains(err.Error(), "already exists") })
		})
	}
	launch(func(ctx context.Context, p *process) error { return p.submit(ctx, r) })
	for resumed := 0; time.Since(w.began) < patience; {
		time.Sleep(400 * time.Millisecond)
		head, err := journal.ReadHead(arrived, store{user}, root, r.id)
		w.mu.Lock()
		gone, handedOver, refused, setbacks := latest.exited, r.handedOver, r.refused, w.setbacks
		w.mu.Unlock()
		switch free := gone || time.Since(launched) > 3*time.Second; {
		case isMissing(err) && refused:
			return
		case isMissing(err) && gone:
			launch(func(ctx context.Context, p *process) error { return p.submit(ctx, r) })
		case isMissing(err):
		case err != nil:
			w.violate("the run cannot be read: %v", err)
			return
		case head.Abandoned && !handedOver && free:
			d := w.roll(user.name)
			launch(func(ctx context.Context, p *process) error { return p.takeOver(ctx, r, head, d.chance(0.3)) })
		case head.State == flow.Succeeded:
			return
		case !head.State.Ended() || w.stormy() || !gone:
		case resumed == setbacks:
			return
		default:
			w.count("resume")
			w.locked(func() { resumed, r.handedOver = setbacks, false })
			launch(func(ctx context.Context, p *process) error { return p.takeOver(ctx, r, head, true) })
		}
	}
	w.violate("the run %s has not ended after %s", r.id, patience)
}

func (w *world) living(r role) (found []*process) {
	w.locked(func() {
		found = slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.role != r || p.dead || p.exited })
	})
	return found
}

// incident is a fault at a time that the seed picks.
type incident struct {
	at   time.Duration
	kind int
}

var incidentKinds = []func(*world, *dice){
	upon(coordinating, "kill", (*process).suffer), upon(working, "kill", (*process).suffer),
	upon(coordinating, "kill", (*process).suffer), upon(working, "stop", (*process).leave),
	upon(coordinating, "stop", (*process).leave),
	upon(coordinating, "freeze", (*process).freeze), upon(working, "freeze", (*process).freeze),
	upon(coordinating, "cut off", (*process).isolate), upon(working, "cut off", (*process).isolate),
	upon(coordinating, "skew", (*process).misjudgeTime), upon(working, "skew", (*process).misjudgeTime),
	(*world).usurp, (*world).usurp, (*world).cancel, (*world).loseData, (*world).loseData,
}

// upon returns an incident that befalls one living process of a role.
func upon(r role, what string, befall func(*process, *dice)) func(*world, *dice) {
	return func(w *world, d *dice) {
		if living := w.living(r); len(living) > 0 {
			p := oneOf(d, living...)
			w.count(what + " " + string(r))
			w.note(p.name, "INCIDENT", what)
			befall(p, d)
		}
	}
}

func (p *process) suffer(d *dice) {
	p.kill()
	p.replace(d)
}

func (p *process) leave(d *dice) {
	p.stop()
	p.replace(d)
}

func (p *process) replace(d *dice) {
	if p.role == working {
		time.Sleep(d.between(0, 2*time.Second))
		p.startWorker(1+d.below(2), false)
	}
}

func (p *process) isolate(d *dice) {
	p.locked(func() { p.cutOff = time.Now().Add(d.between(0, longestPause)) })
}

func (p *process) freeze(d *dice) {
	p.isolate(d)
	p.locked(func() { p.frozen = p.cutOff })
}

func (p *process) misjudgeTime(d *dice) {
	p.locked(func() { p.skew = d.between(-time.Minute, 2*time.Minute) })
}

// usurp has a machine whose clock is far ahead take a live run for abandoned.
func (w *world) usurp(d *dice) {
	r := w.runs[oneOf(d, w.plays...).id]
	w.spawn(coordinating, func(ctx context.Context, p *process) {
		p.locked(func() { p.skew = time.Hour })
		if head, err := journal.ReadHead(ctx, store{p}, root, r.id); err == nil && head.Abandoned {
			p.count("usurper")
			p.note(p.name, "INCIDENT", "usurps "+r.id)
			p.note(p.name, "exits", fmt.Sprint(p.takeOver(ctx, r, head, false)))
		}
	})
}

func (w *world) cancel(*dice) {
	user, id := &process{world: w, name: "canceller", role: operating}, w.plays[0].id
	if head, err := journal.ReadHead(arrived, store{user}, root, id); err == nil && !head.State.Ended() {
		w.note(user.name, "INCIDENT", "cancels")
		_ = journal.Post(arrived, store{user}, root, id, journal.Request{Cancel: "sim"})
		w.setBack("cancel")
		user.hint(arrived, id)
	}
}

// loseData waits for a job's data for its next stage, or a task's pending part, and destroys one.
func (w *world) loseData(d *dice) {
	for ; w.stormy(); time.Sleep(d.between(0, 100*time.Millisecond)) {
		objects, _ := infra.Gather(w.store.List(arrived, root.Scratch(w.plays[0].id), infra.Listing{}))
		objects = slices.DeleteFunc(objects, func(o infra.Object) bool { return !strings.Contains(o.Path, "/piece-") })
		slices.SortFunc(objects, func(a, b infra.Object) int { return a.Modified.Compare(b.Modified) })
		if len(objects) > 0 {
			lost := oneOf(d, objects...)
			w.note("store", "INCIDENT loses", lost.Path)
			_ = w.store.Delete(arrived, lost)
			return
		}
		if uploads, _ := infra.Gather(w.store.Uploads(arrived, "s3://sim")); len(uploads) > 0 {
			lost := oneOf(d, uploads...)
			w.note("store", "INCIDENT loses the upload", lost.Path)
			_ = w.store.AbortUpload(arrived, lost)
			return
		}
	}
}
