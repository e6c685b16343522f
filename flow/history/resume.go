package history

import (
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

// stands reports whether the step's outcome holds when its run is taken up again.
// Cancellations are decided afresh, and a retry keeps only what was done in full.
func (s *Step) stands(retry bool) bool {
	if !retry {
		return s.State.Ended() && s.State != flow.Cancelled
	}
	outputWasThere := s.State == flow.Skipped && s.Iterations > 0 && !s.Withheld
	return s.State == flow.Succeeded && !s.Starved || outputWasThere
}

// begin leaves in the picture only what a new coordinator may rely on.
func (r *Run) begin(began *Began) {
	r.Epoch, r.State, r.Error, r.Ended = began.Epoch, flow.Running, nil, time.Time{}
	if began.Flow != nil {
		r.Submission.Flow, r.Submission.Params = began.Flow, began.Params
	}
	forgotten := func(path string) bool {
		return slices.ContainsFunc(began.Forget, func(outer string) bool { return Inside(Definition(path), outer) })
	}
	// A changed driver decides again what to add.
	r.Additions = slices.DeleteFunc(r.Additions, func(a *Addition) bool { return a.Driver != "" && forgotten(a.Driver) })
	r.arrange()
	r.Steps, _ = reopen(r.Steps, began.Retry, forgotten)
	r.byPath = map[string]*Step{}
	for step := range r.All() {
		r.byPath[step.Path] = step
	}
	r.arrange()
}

// reopen drops forgotten steps and makes unsettled ones pending. It reports
// whether any was forgotten, which unsettles their parent too.
func reopen(steps []*Step, retry bool, forgotten func(string) bool) (kept []*Step, forgot bool) {
	undone := retry && slices.ContainsFunc(steps, unsuccessful)
	for _, step := range steps {
		if forgotten(step.Path) {
			forgot = true
			continue
		}
		// A handler has answered a failure that is about to be undone.
		if undone && step.Handler && step.State.Ended() {
			continue
		}
		kept = append(kept, step)
	}
	for _, step := range kept {
		var forgotInside bool
		step.Steps, forgotInside = reopen(step.Steps, retry, forgotten)
		forgot = forgot || forgotInside
		if forgotInside || !step.stands(retry) {
			step.reset(retry)
		}
	}
	return kept, forgot
}

func unsuccessful(step *Step) bool { return step.State == flow.Failed || step.State == flow.Cancelled }

func (s *Step) reset(retry bool) {
	working := (s.State == flow.Running || s.Underway) && (len(s.Steps) > 0 || s.Job != nil && len(s.Job.Attempts) > 0)
	s.Underway = working && !retry || s.Committing != nil || slices.ContainsFunc(s.Steps, func(inner *Step) bool { return inner.Underway })
	if s.Job != nil {
		s.Job.endAttempts(s.Started)
		done, _ := s.Job.Progress()
		// A job with nothing to keep is planned again, from today's files.
		if retry && s.State.Ended() && (done == 0 || s.Error != nil && s.Error.Class == task.Fatal) {
			s.Job, s.JobID = nil, ""
		}
	}
	// A takeover goes on with a step, so its timeout still counts from its start.
	if retry || s.State.Ended() {
		s.Started = time.Time{}
	}
	s.Outcome, s.Ended = Outcome{State: flow.Pending, Counters: flow.Counters{}}, time.Time{}
	s.Iterations = min(s.Iterations, len(s.Steps))
}
