package web

import (
	"iter"
	"net/http"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
)

type attemptBrief struct {
	ID      string     `json:"id"`
	Step    string     `json:"step"`
	Stage   string     `json:"stage"`
	State   flow.State `json:"state"`
	Worker  string     `json:"worker"`
	Started time.Time  `json:"started,omitzero"`
	Seconds float64    `json:"seconds"`
	Error   string     `json:"error,omitempty"`
}

func briefOfAttempt(step *history.Step, a *history.Attempt) attemptBrief {
	brief := attemptBrief{
		ID: a.ID.ID(), Step: step.Path, Stage: step.Job.Outline.Stages[a.ID.Stage].Name, State: a.State,
		Worker: a.Worker, Started: a.Started, Seconds: a.Took.Seconds(),
	}
	if a.State == flow.Running {
		brief.Seconds = seconds(a.Started, time.Time{})
	}
	if a.Failure != nil {
		brief.Error = a.Failure.Message
	}
	return brief
}

// attempts yields those of the steps inside a path, or of all steps if it is empty.
func (p *picture) attempts(path string) iter.Seq2[*history.Step, *history.Attempt] {
	return func(yield func(*history.Step, *history.Attempt) bool) {
		for step := range p.All() {
			if step.Job == nil || path != "" && !history.Inside(step.Path, path) {
				continue
			}
			for _, attempt := range step.Job.Attempts {
				if !yield(step, attempt) {
					return
				}
			}
		}
	}
}

type attemptList struct {
	paging
	Attempts []attemptBrief     `json:"attempts"`
	States   map[flow.State]int `json:"states"`
}

// attemptStates is in the order of a list: first those that people look for.
var attemptStates = flow.States{Of: "an attempt", All: []flow.State{flow.Failed, flow.Running, flow.Succeeded, flow.Cancelled}}

func listAttempts(r *http.Request, p *picture) (list attemptList, err error) {
	list = attemptList{Attempts: []attemptBrief{}, States: map[flow.State]int{}}
	if list.paging, err = pagingOf(r); err != nil {
		return list, err
	}
	wanted, err := stateOf(r, attemptStates)
	if err != nil {
		return list, err
	}
	path, err := scopeOf(r, p)
	if err != nil {
		return list, err
	}
	for _, attempt := range p.attempts(path) {
		list.States[attempt.State]++
	}
	for _, state := range attemptStates.All {
		if list.States[state] == 0 || wanted != "" && state != wanted {
			continue
		}
		for step, attempt := range p.attempts(path) {
			if attempt.State == state && list.next() {
				list.Attempts = append(list.Attempts, briefOfAttempt(step, attempt))
			}
		}
	}
	return list, nil
}
