package worker

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/bootstrap/executor"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/commit"
)

// declinePause leaves a declined task's next message to other workers.
const declinePause = 250 * time.Millisecond

// attempt is one delivery of an assignment. Its session's lock guards the fields that change.
type attempt struct {
	task.Assignment
	live *executor.Live
	stop context.CancelFunc
	seat *seat
	// receipt is empty once the message is due for deletion.
	receipt string
	// started says that this delivery is the one that runs, and has its slot.
	started bool
}

type claim struct {
	Worker string `json:"worker"`
	Token  string `json:"token"`
}

func (w *worker) start(working context.Context, assignment task.Assignment, receipt string) {
	ctx, stop := context.WithCancel(working)
	a := &attempt{Assignment: assignment, live: executor.NewLive(assignment.Attempt), stop: stop, seat: w.slots.reserve(), receipt: receipt}
	a.live.Settling = func() { w.slots.settle(a.seat) }
	done := w.beBusy()
	s := w.enter(working, a)
	w.work.Go(func() {
		defer done()
		defer stop()
		defer w.slots.release(a.seat, 0)
		result := s.execute(ctx, a)
		s.leave(a, result)
		if result == nil {
			return
		}
		level, outcome := logOutcome(result)
		w.Log.Log(working, level, outcome, "run", a.Run, "attempt", a.Attempt.ID(), "took", result.Took.Round(time.Millisecond))
		if result.Failure != nil && result.Failure.Class == task.Declined {
			_ = infra.Sleep(working, declinePause)
		}
	})
}

// execute returns nil if another delivery has the attempt, or it cannot be told whether one has.
func (s *session) execute(ctx context.Context, a *attempt) *task.Result {
	var job *steps.Job
	var group errgroup.Group
	// These finish even if the attempt is stopped: only a claim that is known can be handed back.
	setup := s.w.leaving
	group.Go(func() error { return s.refresh(setup, headLife) })
	group.Go(func() (err error) {
		job, err = s.jobs.get(setup, a.User, a.Errand)
		return err
	})
	began := time.Now()
	_, claimErr := task.Write(setup, s.w.Store, s.w.Root.Claim(a.Run, a.Attempt.ID()),
		claim{Worker: s.w.Executor.Name, Token: layout.Token()}, infra.Write{IfAbsent: true})
	err := group.Wait()
	switch {
	case errors.Is(claimErr, fs.ErrExist):
		s.noteClaimed(a)
		return nil
	case errors.Is(claimErr, fs.ErrPermission):
		return s.unrun(a, task.FailureOf(claimErr, task.Declined))
	case claimErr != nil:
		s.w.Log.Warn("cannot claim a task; its message will come back", "attempt", a.Attempt.ID(), "error", claimErr)
		return nil
	case err != nil:
		return s.unrun(a, task.FailureOf(err, task.Transient))
	case !s.w.slots.occupy(ctx, a.seat, time.Since(began), a.Backlog) || !s.admit(a) || ctx.Err() != nil:
		return s.unrun(a, &task.Failure{Class: task.HandedBack, Message: "handed back before it had started"})
	}
	return s.perform(ctx, a, job)
}

func (s *session) perform(ctx context.Context, a *attempt, job *steps.Job) *task.Result {
	result := s.w.Executor.Run(ctx, job, a.Work, a.live)
	if result.Output != nil {
		s.w.slots.release(a.seat, result.Took)
	}
	// A loser's upload may have begun after the commit swept the output.
	if holdsUploads(result) && s.refresh(s.w.leaving, 0) == nil && !s.admit(a) {
		s.dropUploads(ctx, result)
		return s.unrun(a, &task.Failure{Class: task.HandedBack, Message: "no longer needed"})
	}
	return &result
}

func (s *session) unrun(a *attempt, failure *task.Failure) *task.Result {
	return &task.Result{Attempt: a.Attempt, Worker: s.w.Executor.Name, Started: time.Now(), Failure: failure}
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

func logOutcome(result *task.Result) (slog.Level, string) {
	switch {
	case result.Failure == nil:
		return slog.LevelDebug, "task done"
	case result.Failure.Class == task.HandedBack:
		return slog.LevelInfo, "task handed back"
	}
	return slog.LevelWarn, "task failed: " + result.Failure.Message
}
