package machine

import (
	"fmt"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

const (
	// maxLosses caps how often one task may lose its worker or its input.
	maxLosses = 8
	// A command usually fails on something outside, which takes longer to come back
	// than it takes to learn that a mapper has a bug.
	commandBackOff = time.Second
	taskBackOff    = 50 * time.Millisecond
	maxBackOff     = time.Minute
	maxDeclineWait = 2 * time.Second
)

func (ev Reported) apply(m *Machine) {
	for _, progress := range ev.Running {
		m.hear(progress, &ev.Report)
	}
	for _, id := range ev.Claimed {
		m.hearOf(id, ev.Lease)
	}
	for _, result := range ev.Results {
		m.receive(result)
	}
}

func (m *Machine) receive(result task.Result) {
	if result.Output == nil && result.Failure == nil {
		result.Failure = &task.Failure{Class: task.Transient, Message: "its worker reported neither an output nor a failure"}
	}
	f := m.byAttempt[result.Attempt]
	if f != nil {
		m.land(f)
		f.lane.observe(f, result, m.now)
	}
	at := slices.IndexFunc(m.jobs, func(j *job) bool { return j.ID == result.Attempt.Job })
	if at < 0 {
		return
	}
	j := m.jobs[at]
	switch {
	case result.Output != nil && j.welcomes(result.Attempt):
		m.win(j, result)
	case f == nil || result.Failure == nil:
		// A repeat, or an attempt that has been given up.
	case f.stopped:
		if !f.heard.IsZero() {
			result.Failure = &task.Failure{Class: task.HandedBack, Message: "no longer needed"}
			m.record(history.Record{Path: j.leaf.node.path, Result: &result})
		}
	default:
		m.fail(f, result)
	}
}

// welcomes reports whether an attempt can still be its task's winner. One that was
// given up for lost can.
func (j *job) welcomes(id task.Attempt) bool {
	return id.Stage == j.stage && j.Has(id.Ref) &&
		j.Outputs[id.Stage][id.Index] == nil && id.Number >= j.triesOf(id.Ref).oldest
}

func (m *Machine) win(j *job, result task.Result) {
	ref := result.Attempt.Ref
	m.record(history.Record{Path: j.leaf.node.path, Result: &result})
	m.markStarted(j.leaf.node)
	t := j.triesOf(ref)
	t.won = m.next()
	j.took, j.wins = j.took+result.Took, j.wins+1
	j.notePace(result.Took)
	j.withdraw(ref.Index)
	if t.flying > 0 {
		m.stopFlights(func(f *flight) bool { return f.job == j && f.id.Ref == ref })
	}
	if j.Stage() != j.stage {
		j.rewind()
		m.wake(j.leaf.node)
	}
}

func (m *Machine) fail(f *flight, result task.Result) {
	j, ref, failure := f.job, f.id.Ref, *result.Failure
	t := j.triesOf(ref)
	failure.Step, failure.Task, failure.Worker = j.leaf.node.path, f.id.TaskID(), result.Worker
	result.Failure = &failure
	if failure.Class != task.Declined {
		m.record(history.Record{Path: j.leaf.node.path, Result: &result})
	}

	var delay time.Duration
	exhausted := false
	switch failure.Class {
	case task.HandedBack:
		if f.queued() {
			m.unstart(j.leaf.node)
		}
	case task.Declined:
		t.setbacks++
		delay = min(backOff(taskBackOff, t.setbacks), maxDeclineWait)
		exhausted = m.decline(f, result.Worker)
	case task.Stale:
		m.replan(j)
		return
	case task.Lost:
		t.losses++
		if exhausted = t.losses >= maxLosses; exhausted {
			failure.Message = fmt.Sprintf("lost %d times; the last time, %s", t.losses, failure.Message)
		} else if missing := j.stillMissing(failure.Missing, f); len(missing) > 0 {
			m.drop(j, missing)
			return
		}
	default:
		t.failures++
		exhausted = failure.Class == task.Fatal || t.failures >= j.Outline.Attempts
		if delay = backOff(commandBackOff, t.failures); j.leaf.step.MapReduce != nil && failure.Class == task.Program {
			delay = backOff(taskBackOff, t.failures)
		}
	}
	if exhausted {
		final := failure
		final.Attempts = t.failures
		m.stop(j.leaf.node, failed(&final))
		return
	}
	m.requeue(j, ref, delay)
}

func backOff(first time.Duration, failures int) time.Duration {
	return min(first<<min(failures-1, 16), maxBackOff)
}

// requeue makes a task ready again, unless another attempt of it is under way.
func (m *Machine) requeue(j *job, ref task.Ref, delay time.Duration) {
	switch {
	case j.triesOf(ref).flying > 0:
	case delay > 0:
		j.delayed = append(j.delayed, delayed{index: ref.Index, due: m.now.Add(delay)})
	default:
		j.requeue(ref.Index)
	}
}

// stillMissing keeps the tasks that have not been made again since the flight set out.
func (j *job) stillMissing(refs []task.Ref, f *flight) []task.Ref {
	return slices.DeleteFunc(slices.Clone(refs), func(ref task.Ref) bool {
		return !j.Has(ref) || ref.Stage >= j.stage ||
			j.triesOf(ref).won > f.order
	})
}

// decline notes that a worker cannot run this flow, and reports whether none is left that might.
func (m *Machine) decline(f *flight, worker string) bool {
	f.lane.declined[worker] = true
	home := f.job.home
	if !home.fleet() {
		return true
	} else if f.lane == home && !slices.Contains(home.offer.Workers, worker) {
		// A census that lacks this worker may lack others.
		return false
	}
	willing := slices.ContainsFunc(home.offer.Workers, func(w string) bool { return !home.declined[w] })
	return !willing && !m.assists(home)
}
