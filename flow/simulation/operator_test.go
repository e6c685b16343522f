package simulation

import (
	"context"
	"fmt"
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

func (w *world) newRunner(p play) *runner {
	submission := history.Submission{Flow: p.flow(), Time: w.began, User: "sim", Engine: history.Fleet, Fleet: fleetName, Detached: p.detached}
	return &runner{play: p, submission: submission, redone: map[string]bool{}}
}

// play runs the scenario until nothing moves any more.
func (w *world) play() {
	w.furnish()
	for _, p := range w.plays {
		w.runs[p.id] = w.newRunner(p)
		if err := w.runs[p.id].submission.Flow.Validate(); err != nil {
			w.violate("the generator made a bad flow: %v", err)
			return
		}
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
			i.strike(w, &d)
		})
	}
	for _, p := range w.plays {
		operators.Go(func() { w.operate(w.runs[p.id]) })
	}
	if w.scheduled != nil {
		operators.Go(w.keepSchedule)
	}
	operators.Wait()

	var executing int
	if w.locked(func() { executing = w.executing }); executing > 0 {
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
	for resumed, settled := 0, false; time.Since(w.began) < patience; {
		time.Sleep(400 * time.Millisecond)
		head, err := journal.ReadHead(arrived, store{user}, root, r.id)
		w.mu.Lock()
		gone, handedOver, refused, setbacks := latest.exited, r.handedOver, r.refused, w.setbacks
		w.mu.Unlock()
		switch free := gone || time.Since(launched) > 3*time.Second; {
		case isMissing(err) && refused:
			time.Sleep(2 * longestPause)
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
		case !head.State.Ended() || w.stormy() || !gone:
			settled = false
		case (head.State == flow.Succeeded || resumed == setbacks) && settled:
			return
		case head.State == flow.Succeeded || resumed == setbacks:
			// A late write may yet make the head say something else.
			settled = true
			time.Sleep(2 * longestPause)
		default:
			w.count("resume")
			w.locked(func() { resumed, r.handedOver = setbacks, false })
			launch(func(ctx context.Context, p *process) error { return p.takeOver(ctx, r, head, true) })
		}
	}
	w.violate("the run %s has not ended after %s", r.id, patience)
}
