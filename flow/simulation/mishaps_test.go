package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/infra"
)

func (w *world) living(r role) (found []*process) {
	w.locked(func() {
		found = slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.role != r || p.dead || p.exited })
	})
	return found
}

// incident is a fault at a time that the seed picks.
type incident struct {
	at     time.Duration
	strike func(*world, *dice)
}

var serverMishaps = []func(*world, *dice){
	upon(serving, "kill", (*process).suffer), upon(serving, "kill", (*process).suffer), upon(serving, "stop", (*process).leave),
	upon(serving, "freeze", (*process).freeze), upon(serving, "skew", (*process).misjudgeTime),
}

var mishaps = []func(*world, *dice){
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
	switch time.Sleep(d.between(0, 2*time.Second)); p.role {
	case working:
		p.startWorker(1+d.below(2), false)
	case serving:
		p.startServer()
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
		objects := w.objects(root.Scratch(w.plays[0].id), infra.Listing{})
		objects = slices.DeleteFunc(objects, func(o infra.Object) bool { return !strings.Contains(o.Path, "/piece-") })
		slices.SortFunc(objects, func(a, b infra.Object) int { return a.Modified.Compare(b.Modified) })
		if len(objects) > 0 {
			lost := oneOf(d, objects...)
			w.note("store", "INCIDENT loses", lost.Path)
			_ = w.store.Delete(arrived, lost)
			return
		}
		if uploads := w.uploads("s3://sim"); len(uploads) > 0 {
			lost := oneOf(d, uploads...)
			w.note("store", "INCIDENT loses the upload", lost.Path)
			_ = w.store.AbortUpload(arrived, lost)
			return
		}
	}
}
