package web

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/serve"
)

// metric is one family in Prometheus's text format. That is written here because the
// client library's initialisation would slow the start of every command.
type metric struct {
	name, help string
	// samples is by labels, as they are written.
	samples map[string]float64
}

type exposition struct{ metrics []*metric }

// declare adds a gauge, or a counter if the name ends in _total.
func (e *exposition) declare(name, help string) *metric {
	m := &metric{name: "jobflow_" + name, help: help, samples: map[string]float64{}}
	e.metrics = append(e.metrics, m)
	return m
}

// add adds to the sample with some labels, which come as names and values in turn.
func (m *metric) add(amount float64, labels ...string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		value := strings.ReplaceAll(strings.ToValidUTF8(pair[1], "?"), `\`, `\\`)
		pairs = append(pairs, pair[0]+`="`+strings.ReplaceAll(strings.ReplaceAll(value, `"`, `\"`), "\n", `\n`)+`"`)
	}
	written := ""
	if pairs != nil {
		written = "{" + strings.Join(pairs, ",") + "}"
	}
	m.samples[written] += amount
}

func (e *exposition) write(w io.Writer) {
	for _, m := range e.metrics {
		kind := "gauge"
		if strings.HasSuffix(m.name, "_total") {
			kind = "counter"
		}
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", m.name, m.help, kind)
		for _, labels := range slices.Sorted(maps.Keys(m.samples)) {
			fmt.Fprintf(w, "%s%s %s\n", m.name, labels, strconv.FormatFloat(m.samples[labels], 'f', -1, 64))
		}
	}
}

func (s *site) metrics(w http.ResponseWriter, r *http.Request) {
	heads, err := s.Catalog.Heads(r.Context())
	var census fleet.Census
	if err == nil {
		census, err = fleet.Take(r.Context(), s.Store, s.Root)
	}
	if err != nil {
		writeError(w, err)
		return
	}
	var e exposition
	status := s.Server.Status()
	e.addRuns(heads, status.Flows)
	e.addSchedules(status)
	e.addFleets(census)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	e.write(w)
}

func unix(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// addRuns names only the served flows, so that the number of series does not grow with the root.
func (e *exposition) addRuns(heads []*journal.Head, served []serve.FlowStatus) {
	runs := e.declare("runs", "Runs under the root. Those of flows that are not served here have an empty flow label.")
	abandoned := e.declare("runs_abandoned", "Runs that have not ended and have no coordinator.")
	success := e.declare("last_success_timestamp_seconds", "When the flow's newest successful run ended.")
	duration := e.declare("last_success_duration_seconds", "How long that run took.")
	counts := map[string]map[flow.State]int{"": {}}
	for _, f := range served {
		counts[f.Name] = map[flow.State]int{}
	}
	abandoned.add(0)
	for _, head := range heads {
		name := head.Name
		if counts[name] == nil {
			name = ""
		}
		if counts[name][head.State]++; name != "" && head.State == flow.Succeeded && counts[name][head.State] == 1 {
			success.add(unix(head.Ended), "flow", name)
			duration.add(seconds(head.Started, head.Ended), "flow", name)
		}
		if head.Abandoned {
			abandoned.add(1)
		}
	}
	for name, byState := range counts {
		for _, state := range []flow.State{flow.Pending, flow.Running, flow.Succeeded, flow.Failed, flow.Cancelled} {
			runs.add(float64(byState[state]), "flow", name, "state", string(state))
		}
	}
}

func (e *exposition) addSchedules(status serve.Status) {
	e.declare("last_pass_timestamp_seconds", "When this server last looked at its schedules.").add(unix(status.Passed))
	e.declare("flow_file_problems", "Flow files whose present content is not served.").add(float64(len(status.Problems)))
	e.declare("runs_coordinated", "Runs that this server coordinates.").add(float64(status.Running))
	e.declare("runs_adopted_total", "Abandoned runs that this server has taken over.").add(float64(status.Adopted))
	started := e.declare("ticks_started_total", "Ticks that this server has started.")
	skipped := e.declare("ticks_skipped_total", "Ticks that this server has dropped because of overlap: skip.")
	owed := e.declare("ticks_owed", "Ticks that are due and have not started, up to 1000.")
	next := e.declare("next_tick_timestamp_seconds", "When the schedule next falls due.")
	for _, f := range status.Flows {
		started.add(float64(f.Started), "flow", f.Name)
		skipped.add(float64(f.Skipped), "flow", f.Name)
		for _, schedule := range f.Schedules {
			owed.add(float64(schedule.Owed), "flow", f.Name, "step", schedule.Step)
			next.add(unix(schedule.Next), "flow", f.Name, "step", schedule.Step)
		}
	}
}

func (e *exposition) addFleets(census fleet.Census) {
	workers := e.declare("fleet_workers", "Live workers.")
	slots := e.declare("fleet_slots", "Slots of the live workers.")
	running := e.declare("fleet_tasks_running", "Tasks that the workers had when last seen.")
	demand := e.declare("fleet_demand", "Tasks that runs have running or ready.")
	for _, w := range census.Workers {
		workers.add(1, "fleet", w.Fleet)
		slots.add(float64(w.Slots), "fleet", w.Fleet)
		running.add(float64(w.Running), "fleet", w.Fleet)
	}
	for _, run := range census.Runs {
		demand.add(float64(run.Demand), "fleet", run.Fleet)
	}
}
