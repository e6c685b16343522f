package machine

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

// attemptsPerEpoch keeps the attempt numbers of successive coordinators apart.
const attemptsPerEpoch = 1000

// job tracks which of a job's tasks are ready. Its winners are kept in the history.
type job struct {
	*history.Job
	leaf *leaf
	home *lane
	pool *pool
	turn *turn
	// stage is the one whose tasks may run.
	stage int
	// cursor is the first task of the stage that has not been sent.
	cursor int
	// again holds the tasks before the cursor that are ready, and delayed those in back-off.
	again   []int
	delayed []delayed
	// readyCount counts the unfinished tasks in again and from the cursor on.
	readyCount int
	tasks      map[task.Ref]*tries
	// running counts the attempts that hold a slot, and nearby those that this process runs.
	running, nearby int
	// took sums the time of the wins tasks that this coordinator saw finish in the stage.
	took    time.Duration
	wins    int
	remakes int
}

type delayed struct {
	index int
	due   time.Time
}

// tries is what has happened to one task.
type tries struct {
	attempts, failures, losses, setbacks int
	flying                               int
	// oldest is the lowest attempt number whose output is still welcome.
	oldest int
	// won is when, in the machine's order, the task's winner came in.
	won int
}

func (m *Machine) newJob(l *leaf, recorded *history.Job) *job {
	j := &job{Job: recorded, leaf: l, home: m.lane(l.lane), pool: m.pool(recorded.Pool), turn: &turn{age: l.node.age}, tasks: map[task.Ref]*tries{}}
	if batch := l.node.batch; batch != nil {
		j.turn = &batch.turn
	}
	j.rewind()
	m.enlist(j)
	return j
}

// turn is what the scheduler treats as one job. The items of a step share one, or
// many would crowd out the rest.
type turn struct {
	age, running int
	// served is when, in the machine's order, it last got a slot.
	served int
}

// before reports whether a fair scheduler serves t first. Taking turns keeps the
// youngest from starving where there are more jobs than slots.
func (t *turn) before(other *turn) bool {
	return cmp.Or(cmp.Compare(t.running, other.running), cmp.Compare(t.served, other.served)) < 0
}

func (m *Machine) enlist(j *job) {
	at, _ := slices.BinarySearchFunc(m.jobs, j, func(a, b *job) int {
		return cmp.Or(cmp.Compare(a.turn.age, b.turn.age), cmp.Compare(a.leaf.node.age, b.leaf.node.age))
	})
	m.jobs = slices.Insert(m.jobs, at, j)
}

// retire takes a job off the scheduler and stops its attempts.
func (m *Machine) retire(j *job) {
	m.jobs = slices.DeleteFunc(m.jobs, func(other *job) bool { return other == j })
	m.stopFlights(func(f *flight) bool { return f.job == j })
}

func (j *job) finished() bool { return j.stage == len(j.Outline.Stages) }

func (j *job) triesOf(ref task.Ref) *tries {
	if j.tasks[ref] == nil {
		j.tasks[ref] = &tries{}
	}
	return j.tasks[ref]
}

// rewind makes every unfinished task of the first unfinished stage ready.
func (j *job) rewind() {
	j.stage, j.cursor, j.again, j.delayed, j.readyCount, j.took, j.wins = j.Stage(), 0, nil, nil, 0, 0, 0
	if !j.finished() {
		j.readyCount = j.Outline.Stages[j.stage].Tasks - j.Done[j.stage]
	}
}

// take returns the next ready task. Retries go first, so that a bad task fails the job early.
func (j *job) take() task.Ref {
	j.readyCount--
	if len(j.again) > 0 {
		index := j.again[0]
		j.again = j.again[1:]
		return task.Ref{Stage: j.stage, Index: index}
	}
	for j.Outputs[j.stage][j.cursor] != nil {
		j.cursor++
	}
	j.cursor++
	return task.Ref{Stage: j.stage, Index: j.cursor - 1}
}

func (j *job) requeue(index int) {
	j.again = append(j.again, index)
	j.readyCount++
}

// withdraw forgets that a task was waiting, because an attempt given up for lost has finished it.
func (j *job) withdraw(index int) {
	if at := slices.Index(j.again, index); at >= 0 {
		j.again = slices.Delete(j.again, at, at+1)
		j.readyCount--
	} else if index >= j.cursor {
		j.readyCount--
	}
	j.delayed = slices.DeleteFunc(j.delayed, func(d delayed) bool { return d.index == index })
}

func (j *job) endBackOff(now time.Time) {
	j.delayed = slices.DeleteFunc(j.delayed, func(d delayed) bool {
		if now.Before(d.due) {
			return false
		}
		j.requeue(d.index)
		return true
	})
}

// winners yields the finished tasks in order.
func (j *job) winners() iter.Seq2[task.Ref, *task.Output] {
	return func(yield func(task.Ref, *task.Output) bool) {
		for stage, outputs := range j.Outputs {
			for index, output := range outputs {
				if output != nil && !yield(task.Ref{Stage: stage, Index: index}, output) {
					return
				}
			}
		}
	}
}

// writersOf returns the finished tasks that wrote any of the named parts.
func (j *job) writersOf(names []string) (refs []task.Ref) {
	names = slices.Sorted(slices.Values(names))
	named := func(part task.Part) bool {
		_, found := slices.BinarySearch(names, part.Name)
		return found
	}
	for ref, output := range j.winners() {
		if slices.ContainsFunc(output.Parts, named) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// drop has tasks run again, and with them every later stage: a program need not
// print the same twice, and one output must not mix two attempts of a task.
func (m *Machine) drop(j *job, refs []task.Ref) {
	first := slices.MinFunc(refs, func(a, b task.Ref) int { return cmp.Compare(a.Stage, b.Stage) }).Stage
	var dropped []task.Ref
	for ref := range j.winners() {
		if ref.Stage > first || slices.Contains(refs, ref) {
			dropped = append(dropped, ref)
			j.triesOf(ref)
		}
	}
	m.record(history.Record{Path: j.leaf.node.path, Dropped: dropped})
	for ref, t := range j.tasks {
		if j.Outputs[ref.Stage][ref.Index] == nil {
			t.oldest = m.attemptNumber(t)
		}
	}
	m.stopFlights(func(f *flight) bool { return f.job == j })
	j.rewind()
}

// attemptNumber returns the number of a task's next attempt.
func (m *Machine) attemptNumber(t *tries) int { return (m.run.Epoch-1)*attemptsPerEpoch + t.attempts }
