package worker

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/commit"
)

// declinePause leaves a declined task's next message to other workers.
const declinePause = 250 * time.Millisecond

type claim struct {
	Worker string `json:"worker"`
	Token  string `json:"token"`
}

func (w *worker) start(working context.Context, assignment task.Assignment, receipt string) {
	d := &delivery{Assignment: assignment, seat: w.slots.reserve(), receipt: receipt, waiting: assignment.Then}
	d.current = w.newAttempt(working, assignment.Errand, d.seat)
	done := w.beBusy()
	s := w.enter(working, d)
	w.work.Go(func() {
		defer done()
		defer w.slots.release(d.seat, 0)
		result := s.execute(working, d)
		s.awaitLogs(d)
		s.leave(d, result)
		if result == nil {
			return
		}
		if s.log(result); result.Failure != nil && result.Failure.Class == task.Declined {
			_ = infra.Sleep(working, declinePause)
		}
	})
}

// execute returns the result of the last attempt that had its turn. That is nil if another
// delivery has the claim, or it cannot be told whether one has.
func (s *session) execute(working context.Context, d *delivery) *task.Result {
	var job *steps.Job
	var group errgroup.Group
	// These finish even if the attempt is stopped: only a claim that is known can be handed back.
	setup := s.w.leaving
	group.Go(func() error { return s.refresh(setup, headLife) })
	group.Go(func() (err error) {
		job, err = s.jobs.get(setup, d.User, d.Errand)
		return err
	})
	began := time.Now()
	_, claimErr := task.Write(setup, s.w.Store, s.w.Root.Claim(d.Run, d.ClaimName()),
		claim{Worker: s.w.Executor.Name, Token: layout.Token()}, infra.Write{IfAbsent: true})
	err := group.Wait()
	switch {
	case errors.Is(claimErr, fs.ErrExist):
		s.noteClaimed(d)
		return nil
	case errors.Is(claimErr, fs.ErrPermission):
		return s.unrun(d.Errand, task.FailureOf(claimErr, task.Declined))
	case claimErr != nil:
		s.w.Log.Warn("cannot claim a task; its message will come back", "attempt", d.Attempt.ID(), "error", claimErr)
		return nil
	case err != nil:
		return s.unrun(d.Errand, task.FailureOf(err, task.Transient))
	case !s.w.slots.occupy(d.current.ctx, d.seat, time.Since(began), d.Backlog):
		return s.unstarted(d.Errand)
	}
	result := s.perform(d, job, d.Work)
	// A failure may cancel the rest, so they go back to the coordinator.
	for result.Failure == nil && s.advance(working, d, result) {
		s.log(result)
		if job, err = s.jobs.get(setup, d.User, d.current.Errand); err != nil {
			return s.unrun(d.current.Errand, task.FailureOf(err, task.Transient))
		}
		result = s.perform(d, job, task.Work{})
	}
	return result
}

// perform runs a delivery's current attempt.
func (s *session) perform(d *delivery, job *steps.Job, work task.Work) *task.Result {
	a := d.current
	if s.recalled(d) || !s.admit(d) || a.ctx.Err() != nil {
		return s.unstarted(a.Errand)
	}
	result := s.w.Executor.Run(a.ctx, job, work, a.live)
	if result.Output != nil && s.isLast(d) {
		s.w.slots.release(d.seat, time.Since(d.started))
	}
	// A loser's upload may have begun after the commit swept the output.
	if holdsUploads(result) && s.refresh(s.w.leaving, 0) == nil && !s.admit(d) {
		s.dropUploads(a.ctx, result)
		return s.unrun(a.Errand, &task.Failure{Class: task.HandedBack, Message: "no longer needed"})
	}
	return &result
}

func (s *session) unrun(errand task.Errand, failure *task.Failure) *task.Result {
	return &task.Result{Attempt: errand.Attempt, Worker: s.w.Executor.Name, Started: time.Now(), Failure: failure}
}

func (s *session) unstarted(errand task.Errand) *task.Result {
	return s.unrun(errand, &task.Failure{Class: task.HandedBack, Message: "handed back before it had started"})
}

// holdsUploads reports whether a result may have left uploads pending.
func holdsUploads(result task.Result) bool {
	return result.Output != nil && slices.ContainsFunc(result.Output.Parts, func(p task.Part) bool { return p.Upload != nil || p.Object != nil })
}

func (s *session) dropUploads(ctx context.Context, result task.Result) {
	if !holdsUploads(result) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	if err := commit.Drop(ctx, s.w.Store, result.Output.Parts); err != nil {
		s.w.Log.Warn("cannot abort an upload; gc will", "attempt", result.Attempt.ID(), "error", err)
	}
}

func (s *session) log(result *task.Result) {
	level, outcome := logOutcome(result)
	s.w.Log.Log(s.w.leaving, level, outcome, "run", s.run, "attempt", result.Attempt.ID(), "took", result.Took.Round(time.Millisecond))
}

func logOutcome(result *task.Result) (slog.Level, string) {
	switch {
	case result.Failure == nil:
		return slog.LevelDebug, "task done"
	case result.Failure.Class == task.HandedBack:
		return slog.LevelInfo, "task handed back"
	}
	return slog.LevelWarn, "task failed: " + result.Failure.Message
}
