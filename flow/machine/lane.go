package machine

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/scheduler"
	"github.com/jobflow/jobflow/flow/task"
)

// A lane is where attempts run: one of these two, or a fleet by its name.
const (
	// Here is the coordinator's own machine.
	Here = "(here)"
	// Cluster is the run's EMR cluster.
	Cluster = "(cluster)"
)

// clusterSteps is the most steps that EMR keeps pending or running.
const clusterSteps = 256

// lane counts what a run has on one set of slots.
type lane struct {
	name string
	// flying counts the attempts under way, and used the slots that they hold.
	flying, used int
	offer        scheduler.Offer
	declined     map[string]bool
	// wanted says that some job's tasks belong here.
	wanted bool
	// busy is the last time at which the run's slots were not idle behind an unanswered message.
	busy     time.Time
	reissues int
	// answered is the order of the latest attempt that has come back.
	answered int
	// roundTrip and took estimate what a convoy costs beside its work, and the work.
	roundTrip, took time.Duration
	// away estimates the time from sending a convoy to its result, over the wins so far.
	away time.Duration
	wins int
}

func (m *Machine) lane(name string) *lane {
	if m.lanes[name] == nil {
		m.lanes[name] = &lane{name: name, declined: map[string]bool{}, busy: m.now}
	}
	return m.lanes[name]
}

// sortedLanes puts this machine first: it is the quickest to reach.
func (m *Machine) sortedLanes() []*lane {
	return slices.SortedFunc(maps.Values(m.lanes), func(a, b *lane) int { return cmp.Compare(a.name, b.name) })
}

// LaneOf says where a step's tasks run: Here, on the Cluster, or on the fleet of that name.
func LaneOf(submission *history.Submission, step *flow.Step) string {
	switch {
	case submission.Engine == history.Local:
		return Here
	case submission.Engine == history.EMR && step.Run.IsZero():
		return Cluster
	case step.Fleet != "":
		return step.Fleet
	case step.MapReduce != nil:
		return submission.Fleet
	}
	return Here
}

func (l *lane) fleet() bool { return l.name != Here && l.name != Cluster }

func (l *lane) lease() time.Duration { return cmp.Or(l.offer.Lease, defaultLease) }

// assists reports whether this machine takes a fleet's tasks too.
func (m *Machine) assists(l *lane) bool {
	return m.settings.Assist && l.name == m.run.Submission.Fleet && len(m.lane(Here).declined) == 0
}

// limit is how many convoys a lane may hold.
func (m *Machine) limit(l *lane) int {
	switch {
	case l.name == Here:
		return m.settings.Slots
	case l.name == Cluster:
		return clusterSteps
	case len(l.offer.Workers) == 0 && m.assists(l):
		return 0
	}
	return max(1, l.offer.Window) + l.prefetch()
}

// prefetch is how many convoys must be on their way for no slot to wait on the queues.
func (l *lane) prefetch() int {
	if l.took == 0 {
		return 0
	}
	share, window := l.offer.Share, float64(max(1, l.offer.Window))
	travelling := min(share*float64(l.roundTrip)/float64(l.took), 2*share+32)
	if !l.offer.Contended {
		return int(math.Ceil(2 * travelling))
	}
	// Behind other runs' tasks, a task runs for only part of the time that it is away, so
	// more must be away. Asking for a little under the share keeps the queue short.
	wanted := min(0.97*share*float64(l.away)/float64(l.took), 4*(window+travelling))
	// Multiples of the golden ratio round a fraction up as often as it calls for.
	_, phase := math.Modf(float64(l.wins) * math.Phi)
	return int(max(wanted-window, 0) + phase)
}

func (l *lane) observe(f *flight, result task.Result, now time.Time) {
	l.reissues, l.answered = 0, max(l.answered, f.order)
	if result.Output == nil {
		return
	}
	delete(l.declined, result.Worker)
	c := f.convoy
	if c.took += result.Took; c.flying > 0 {
		return
	}
	took, roundTrip := max(c.took, time.Microsecond), max(now.Sub(f.sent)-c.took, 0)
	if l.took == 0 {
		l.took, l.roundTrip, l.away = took, roundTrip, took+roundTrip
	}
	l.took += (took - l.took) / 8
	l.away += (took + roundTrip - l.away) / 8
	// Time in the queue is no round trip: an estimate that rose with it would lengthen the queue without end.
	l.roundTrip, l.wins = min(l.roundTrip, roundTrip), l.wins+1
}

func (ev Surveyed) apply(m *Machine) {
	for name, offer := range ev {
		m.lane(name).offer = offer
	}
}

// lookahead is how many of a batch's jobs may be prepared ahead of the slots.
func (m *Machine) lookahead() int {
	ahead := 48 + 4*m.settings.Slots
	for _, l := range m.lanes {
		if l.fleet() {
			ahead += 64 + 2*m.limit(l)
		}
	}
	return ahead
}

// Demand returns how many tasks are running or ready on each fleet that the run has used.
func (m *Machine) Demand() map[string]int {
	demand := map[string]int{}
	for name, l := range m.lanes {
		if l.fleet() {
			demand[name] = 0
		}
	}
	type place struct {
		*lane
		*pool
	}
	counted := map[place]int{}
	for _, j := range m.jobs {
		if j.home.fleet() {
			wanted := j.running + j.readyCount + len(j.delayed)
			if at := (place{j.home, j.pool}); j.pool.Max > 0 {
				wanted = min(wanted, j.pool.Max-counted[at])
				counted[at] += wanted
			}
			demand[j.home.name] += wanted
		}
	}
	return demand
}
