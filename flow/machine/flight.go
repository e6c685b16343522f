package machine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

const (
	// maxTickGap is the silence after which the coordinator itself must have been paused.
	maxTickGap = 10 * TickInterval
	// defaultLease applies until a worker has said what its own is.
	defaultLease = 30 * time.Second
	// A task is a straggler past both of these, measured against its stage's mean.
	stragglerFactor = 3
	stragglerMargin = 3 * time.Second
)

// flight is an attempt that has been sent and has not come back.
type flight struct {
	id     task.Attempt
	job    *job
	lane   *lane
	convoy *convoy
	order  int
	sent   time.Time
	// heard is zero until a worker has claimed the attempt, and started until that worker has reported.
	started, heard time.Time
	worker         string
	lease          time.Duration
	// awaits holds the top-level steps that the attempt added and waits for.
	awaits []int
	// yielded says that it holds no slot, while it waits for those or for the store.
	yielded bool
	stopped bool
	// opening says that this is a command of which nothing has run before.
	opening bool
	// recalled is when a tick first saw that it must not start.
	recalled time.Time
}

func (m *Machine) launch(j *job, ref task.Ref, l *lane, c *convoy) {
	t := j.triesOf(ref)
	id := task.Attempt{Job: j.ID, Ref: ref, Kind: task.KindOf(j.Outline.Stages[ref.Stage], ref.Stage), Number: m.attemptNumber(t)}
	f := &flight{id: id, job: j, lane: l, convoy: c, order: m.next(), sent: m.now}
	f.opening = j.leaf.node.unstarted && j.leaf.step.MapReduce == nil
	c.lead = cmp.Or(c.lead, id)
	j.turn.served = f.order
	t.attempts++
	t.flying++
	m.flights, m.byAttempt[id] = append(m.flights, f), f
	f.count(1)
	f.occupy(1)
	m.markStarted(j.leaf.node)
	m.send(f)
}

func (m *Machine) send(f *flight) {
	m.effects.Send = append(m.effects.Send, Dispatch{Path: f.job.leaf.node.path, Attempt: f.id, Lane: f.lane.name, Lead: f.convoy.lead, Earlier: f.job.Outputs})
}

func (f *flight) count(change int) {
	f.convoy.flying += change
	if f.lane.flying += change; !f.lane.fleet() {
		f.job.nearby += change
	}
}

func (f *flight) occupy(change int) {
	f.job.running += change
	slots := f.convoy.hold(change)
	f.lane.used += slots
	f.job.turn.running += slots
	f.job.pool.running += slots
}

func (f *flight) yield(yielded bool) {
	if f.yielded == yielded {
		return
	}
	if f.yielded = yielded; yielded {
		f.occupy(-1)
	} else {
		f.occupy(1)
	}
}

// apply frees the attempt's slot while its job has tasks ready, for as many attempts as there are slots.
func (ev Settling) apply(m *Machine) {
	if f := m.byAttempt[ev.Attempt]; f != nil && !f.yielded && f.job.readyCount > 0 && len(m.settling) < m.settings.Slots {
		f.yield(true)
		m.settling = append(m.settling, f)
	}
}

// passSlotBack gives the slot of one of a stage's last attempts to another that is still settling.
// The stage then ends on a slot of its own, and the next one need not wait behind other jobs.
func (m *Machine) passSlotBack(landing *flight) {
	at := slices.Index(m.settling, landing)
	if at < 0 && landing.job.readyCount == 0 {
		at = slices.IndexFunc(m.settling, func(f *flight) bool { return f.job == landing.job })
	}
	if at >= 0 {
		m.settling[at].yield(false)
		m.settling = slices.Delete(m.settling, at, at+1)
	}
}

// land forgets a flight.
func (m *Machine) land(f *flight) {
	m.flights = slices.DeleteFunc(m.flights, func(other *flight) bool { return other == f })
	delete(m.byAttempt, f.id)
	m.passSlotBack(f)
	f.yield(true)
	f.count(-1)
	if !f.stopped {
		f.job.triesOf(f.id.Ref).flying--
	}
	m.wake(f.job.leaf.node)
}

// stopFlights tells workers to stop. A running attempt keeps its slot until it has.
func (m *Machine) stopFlights(match func(*flight) bool) {
	var queued []*flight
	for _, f := range m.flights {
		if f.stopped || !match(f) {
			continue
		}
		f.stopped = true
		f.job.triesOf(f.id.Ref).flying--
		m.effects.Stop = append(m.effects.Stop, f.id)
		if f.lane.fleet() && f.heard.IsZero() {
			queued = append(queued, f)
		}
	}
	for _, f := range queued {
		m.land(f)
	}
}

func (m *Machine) hear(progress task.Progress, report *task.Report) {
	f := m.byAttempt[progress.Attempt]
	if f == nil {
		return
	}
	if f.started.IsZero() && !f.stopped {
		f.started = m.now
		m.record(history.Record{Path: f.job.leaf.node.path, Running: &task.Result{Attempt: f.id, Worker: report.Worker, Started: f.start()}})
	}
	f.heard, f.worker, f.lease = m.now, report.Worker, report.Lease
}

// hearOf starts the lease of an attempt that some worker has claimed, and may have died with.
func (m *Machine) hearOf(id task.Attempt, lease time.Duration) {
	if f := m.byAttempt[id]; f != nil && f.heard.IsZero() {
		f.heard, f.lease = m.now, lease
	}
}

// start is when the attempt began to run, as near as is known before its result.
func (f *flight) start() time.Time {
	if f.lane.fleet() {
		return f.started
	}
	return f.sent
}

func (Tick) apply(m *Machine) {
	m.enforceTimeouts()
	m.endStrandedRun()
	for _, j := range m.jobs {
		j.endBackOff(m.now)
	}
	m.expireLeases()
	m.expireRecalls()
	for _, l := range m.sortedLanes() {
		if l.fleet() {
			m.reclaim(l)
			m.reissueVanished(l)
			m.speculate(l)
		}
	}
}

// excuseSilence keeps a pause of the coordinator from counting against workers.
func (m *Machine) excuseSilence(pause time.Duration) {
	for _, f := range m.flights {
		if !f.heard.IsZero() {
			f.heard = f.heard.Add(pause)
		}
		f.recalled = time.Time{}
	}
}

func (m *Machine) expireLeases() {
	for _, f := range slices.Clone(m.flights) {
		if !f.lane.fleet() || f.heard.IsZero() || m.now.Sub(f.heard) <= f.lease || m.byAttempt[f.id] == nil {
			continue
		}
		m.effects.Stop = append(m.effects.Stop, f.id)
		started := cmp.Or(f.started, f.heard)
		m.receive(task.Result{Attempt: f.id, Worker: f.worker, Started: started, Took: m.now.Sub(started), Failure: &task.Failure{
			Class:   task.Lost,
			Message: fmt.Sprintf("its worker was silent for %s", f.lease),
			Hint:    "if this task keeps taking its worker down, it may be using up the machine's memory",
		}})
	}
}

// reclaim takes back the tasks that wait on a fleet with no workers left, if this machine can run them.
func (m *Machine) reclaim(l *lane) {
	if m.limit(l) > 0 {
		return
	}
	for _, f := range slices.Clone(m.flights) {
		if f.lane == l && f.heard.IsZero() {
			m.stopFlights(func(other *flight) bool { return other == f })
			m.requeue(f.job, f.id.Ref, 0)
		}
	}
}

// reissueVanished repeats unanswered messages once slots that are this run's have
// stood idle for a while. The wait doubles while that does not help. Workers claim
// an attempt before they run it, so a message that was only slow does no harm.
func (m *Machine) reissueVanished(l *lane) {
	var unanswered []*flight
	messages := map[*convoy]bool{}
	for _, f := range m.flights {
		if f.lane == l && f.heard.IsZero() {
			unanswered, messages[f.convoy] = append(unanswered, f), true
		}
	}
	patience := l.lease() << min(l.reissues, 5)
	overtaken := func(f *flight) bool { return f.order < l.answered && m.now.Sub(f.sent) > 4*patience }
	if len(unanswered) == 0 || float64(l.used-len(messages)) >= l.offer.Share {
		l.busy = m.now
	}
	idle := m.now.Sub(l.busy) > patience
	for _, f := range unanswered {
		if idle && m.now.Sub(f.sent) > patience || overtaken(f) {
			f.sent, f.order = m.now, m.next()
			m.send(f)
		}
	}
	if idle {
		l.busy = m.now
		l.reissues++
	}
}

// speculate starts second attempts of stragglers on slots that nothing else wants.
func (m *Machine) speculate(l *lane) {
	doubled := 0
	for _, f := range m.flights {
		if f.lane == l && !f.stopped && f.job.triesOf(f.id.Ref).flying > 1 {
			doubled++
		}
	}
	room := min(max(1, l.used/10)-doubled/2, int(l.offer.Share)-l.used)
	for _, f := range slices.Clone(m.flights) {
		j := f.job
		if room <= 0 {
			return
		}
		if f.lane != l || f.stopped || f.heard.IsZero() || !j.Outline.Speculate || j.wins == 0 || j.readyCount > 0 ||
			j.triesOf(f.id.Ref).flying > 1 || j.pool.full() {
			continue
		}
		mean := j.took / time.Duration(j.wins)
		if m.now.Sub(cmp.Or(f.started, f.heard)) > max(stragglerFactor*mean, mean+stragglerMargin) {
			m.launch(j, f.id.Ref, l, &convoy{})
			room--
		}
	}
}
