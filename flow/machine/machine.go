// Package machine decides what a run does next. It does no I/O and reads no clock:
// events and the time go in, and records and effects come out.
//
// A run is taken up again by walking its flow from the top. A step whose outcome
// the history has settled ends at once with that outcome, and a job keeps the tasks
// that had finished.
package machine

import (
	"maps"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

// Settings says how much of a run may run on the coordinator's own machine.
type Settings struct {
	Slots int
	// Assist lets those slots take tasks of the run's fleet too.
	Assist bool
}

// Machine is the state of one run under one coordinator. It is not safe for concurrent use.
type Machine struct {
	run      *history.Run
	settings Settings
	now      time.Time
	effects  Effects

	top *list
	// open holds the steps that have started and not ended, by path.
	open  map[string]*node
	timed []*node
	woken []*node
	// serial orders starts, launches and wins.
	serial   int
	analyses map[*flow.Step]*analysis
	// writers holds the path of the step that writes each named output.
	writers map[string]string
	// strandedSince is when the run began to wait for nothing but an empty fleet, if it does.
	strandedSince time.Time
	// These attempts have yielded their slots: to wait for steps that they added, and for the store.
	waiting, settling []*flight

	// jobs holds the jobs that have tasks left, oldest first.
	jobs      []*job
	flights   []*flight
	byAttempt map[task.Attempt]*flight
	lanes     map[string]*lane
	pools     map[string]*pool
}

// New starts, or takes up again, a run whose last record is a Began. The machine
// applies its own records to run from then on.
func New(run *history.Run, settings Settings, now time.Time) *Machine {
	m := &Machine{
		run: run, settings: settings, now: now,
		open: map[string]*node{}, analyses: map[*flow.Step]*analysis{}, writers: maps.Clone(run.Wrote),
		byAttempt: map[task.Attempt]*flight{}, lanes: map[string]*lane{}, pools: map[string]*pool{},
	}
	maps.DeleteFunc(m.writers, func(_, path string) bool { return run.Step(path) == nil })

	submission := run.Submission
	root := &node{step: &flow.Step{}}
	root.scope = expr.Scope{Params: submission.Params, RunID: run.ID, RunTime: submission.Time}
	m.top = m.newList(root, analyse(run.Definitions()))
	root.body = m.top
	var err error
	if root.resources, err = submission.Flow.Resolve(&root.scope); err != nil {
		m.stop(root, failed(err))
	}
	m.wake(root)
	return m
}

// Handle applies one event.
func (m *Machine) Handle(now time.Time, event Event) {
	if m.run.State.Ended() {
		return
	}
	m.pass(now)
	event.apply(m)
	m.settle()
}

// Effects gives out the free slots, and returns what has come due since the last call.
func (m *Machine) Effects() Effects {
	m.settle()
	m.dispatch()
	m.settle()
	if root := m.top.node; root.ended() && !m.run.State.Ended() && m.lane(Here).flying == 0 && m.lane(Cluster).flying == 0 {
		m.record(history.Record{Ended: &history.Ending{State: root.outcome.State, Error: root.outcome.Error}})
	}
	effects := m.effects
	m.effects = Effects{}
	return effects
}

// pass moves the clock on.
func (m *Machine) pass(now time.Time) {
	elapsed := now.Sub(m.now)
	if elapsed <= 0 {
		return
	}
	m.now = now
	m.accrue(elapsed)
	if elapsed > maxTickGap {
		m.excuseSilence(elapsed)
	}
}

func (m *Machine) record(record history.Record) {
	record.At = m.now
	m.run.Apply(record)
	m.effects.Records = append(m.effects.Records, record)
}

func (m *Machine) next() int {
	m.serial++
	return m.serial
}

// wake has a node look at its children again. Going through a queue keeps the
// stack shallow, however many steps end in a row.
func (m *Machine) wake(n *node) {
	if !n.woken {
		n.woken = true
		m.woken = append(m.woken, n)
	}
}

func (m *Machine) settle() {
	for len(m.woken) > 0 {
		n := m.woken[0]
		m.woken, n.woken = m.woken[1:], false
		if !n.ended() && n.body != nil {
			n.body.advance()
		}
	}
	m.endWaits()
}
