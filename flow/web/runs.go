package web

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/report"
	"github.com/jobflow/jobflow/flow/task"
)

const (
	shownFailures = 5
	// mostFlows bounds the names that are offered as filters.
	mostFlows = 200
)

// runBrief is a run's head without its lease.
type runBrief struct {
	ID        string         `json:"id"`
	Name      string         `json:"name"`
	User      string         `json:"user"`
	Engine    history.Engine `json:"engine"`
	State     flow.State     `json:"state"`
	Time      time.Time      `json:"time,omitzero"`
	Started   time.Time      `json:"started,omitzero"`
	Ended     time.Time      `json:"ended,omitzero"`
	Error     string         `json:"error,omitempty"`
	Abandoned bool           `json:"abandoned,omitempty"`
	Expired   bool           `json:"expired,omitempty"`
}

func briefOf(h *journal.Head) runBrief {
	return runBrief{
		ID: h.ID, Name: h.Name, User: h.User, Engine: h.Engine, State: h.State, Time: h.Time, Started: h.Started, Ended: h.Ended,
		Error: h.Error, Abandoned: h.Abandoned, Expired: h.Expired,
	}
}

type runList struct {
	Root string `json:"root"`
	paging
	Runs []runBrief `json:"runs"`
	// States counts the runs that every filter but the state admits.
	States map[flow.State]int `json:"states"`
	Flows  []string           `json:"flows"`
}

func (s *site) listRuns(r *http.Request) (list runList, err error) {
	list = runList{Root: string(s.Root), Runs: []runBrief{}, States: map[flow.State]int{}}
	if list.paging, err = pagingOf(r); err != nil {
		return list, err
	}
	state, err := stateOf(r, flow.RunStates)
	if err != nil {
		return list, err
	}
	heads, err := s.Catalog.Heads(r.Context())
	query, flows := r.URL.Query(), map[string]bool{}
	name, user, text := query.Get("flow"), query.Get("user"), strings.ToLower(strings.TrimSpace(query.Get("q")))
	for _, head := range heads {
		if len(flows) < mostFlows && head.Name != "" {
			flows[head.Name] = true
		}
		if name != "" && head.Name != name || user != "" && head.User != user || text != "" && !mentions(head, text) {
			continue
		}
		if list.States[head.State]++; (state == "" || head.State == state) && list.next() {
			list.Runs = append(list.Runs, briefOf(head))
		}
	}
	list.Flows = append([]string{}, slices.Sorted(maps.Keys(flows))...)
	return list, err
}

func mentions(head *journal.Head, text string) bool {
	return slices.ContainsFunc([]string{head.ID, head.Name, head.User, head.Error}, func(field string) bool {
		return strings.Contains(strings.ToLower(field), text)
	})
}

type runDetail struct {
	runBrief
	File   string            `json:"file,omitempty"`
	Params map[string]string `json:"params,omitempty"`
	Tick   *history.Tick     `json:"tick,omitempty"`
	// Failures holds the first few of FailureCount.
	Failures     []failureReport   `json:"failures"`
	FailureCount int               `json:"failure_count"`
	Notes        []string          `json:"notes,omitempty"`
	Pools        []history.PoolUse `json:"pools,omitempty"`
	Steps        []stepBrief       `json:"steps"`
}

type failureReport struct {
	*task.Failure
	Replay string `json:"replay,omitempty"`
}

func (s *site) describeRun(r *http.Request, p *picture) (runDetail, error) {
	head, err := journal.ReadHead(r.Context(), s.Store, s.Root, p.ID)
	if err != nil {
		return runDetail{}, err
	}
	if !head.Expired {
		// The journal is written first, and the steps come from it.
		now := p.Head()
		head.State, head.Ended, head.Error = now.State, now.Ended, now.Error
	}
	detail := runDetail{
		runBrief: briefOf(&head), File: p.Submission.File, Params: p.Submission.Params, Tick: p.Submission.Tick,
		Failures: []failureReport{}, Notes: report.Notes(p.Run), Steps: graphOf(p.Definitions(), "", p),
	}
	if detail.Abandoned = head.Abandoned && !head.State.Ended(); !head.State.Ended() {
		detail.Pools = head.Pools
	}
	failures := report.Causes(p.Run)
	detail.FailureCount = len(failures)
	for _, failure := range failures[:min(len(failures), shownFailures)] {
		detail.Failures = append(detail.Failures, failureReport{failure, report.ReplayCommand(p.Run, failure, " --root "+flow.ShellWord(string(s.Root)))})
	}
	return detail, nil
}

type logText struct {
	Text string `json:"text"`
	// End is the offset from which to ask for more.
	End int64 `json:"end"`
}

func (s *site) readLog(r *http.Request) (logText, error) {
	from, err := number(r, "from", 0)
	if err != nil {
		return logText{}, err
	}
	text, end, err := s.Runs.ReadLog(r.Context(), r.PathValue("run"), r.PathValue("attempt"), int64(from))
	return logText{Text: report.Text(string(text)), End: end}, err
}

// seconds returns the time from start to end, or until now if there is no end.
func seconds(start, end time.Time) float64 {
	return max(cmp.Or(end, time.Now()).Sub(start).Seconds(), 0)
}
