package machine

import (
	"time"

	"github.com/jobflow/jobflow/flow/task"
)

const (
	// convoyTime is how long a convoy should hold its slot: long enough to outweigh
	// its messages and claim, and too short for anything to wait noticeably behind it.
	convoyTime = 50 * time.Millisecond
	maxConvoy  = 64
)

// convoy is the flights that share a message and a claim, and take turns on one slot.
// Only short commands travel together. Any other flight is a convoy of its own.
type convoy struct {
	// lead is the attempt whose name the claim has.
	lead task.Attempt
	// flying counts the flights that have not landed, and holding those that have not yielded.
	flying, holding int
	// took sums the time of the flights that have succeeded.
	took time.Duration
}

// hold counts flights that need the convoy's slot, and returns by how much that changes the slots in use.
func (c *convoy) hold(change int) int {
	before := min(c.holding, 1)
	c.holding += change
	return min(c.holding, 1) - before
}

// notePace learns how long a command takes, from one of its items.
func (j *job) notePace(took time.Duration) {
	n := j.leaf.node
	if n.batch == nil || j.leaf.step.MapReduce != nil {
		return
	}
	pace, known := n.batch.paces[n.step]
	if !known {
		pace = took
	}
	n.batch.paces[n.step] = pace + (took-pace)/8
}

// followers returns the jobs that should travel with one that is about to be launched.
// A second attempt goes alone, so that a command that takes its worker down sets others back only once.
func (m *Machine) followers(lead *job, l *lane) []*job {
	n := lead.leaf.node
	// Runs that share a fleet keep to their shares by the number of their messages.
	if !l.fleet() || l.offer.Contended || n.batch == nil || len(lead.tasks) > 0 {
		return nil
	}
	pace := n.batch.paces[n.step]
	if pace <= 0 || 2*pace > convoyTime {
		return nil
	}
	var alike []*job
	for _, j := range m.jobs {
		if j != lead && j.leaf.node.step == n.step && j.home == l && j.pool == lead.pool && j.readyCount > 0 && len(j.tasks) == 0 {
			alike = append(alike, j)
		}
	}
	// There must be enough left for every other slot.
	return alike[:min(int(convoyTime/pace)-1, maxConvoy-1, len(alike)/max(l.offer.Window, 1))]
}
