package executor

import (
	"sync"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/flow/tasklog"
)

// Live is what is known of an attempt while it runs. It is safe for concurrent use.
type Live struct {
	// Settling, if set before the attempt runs, is told when its slot can go to another.
	Settling func()

	mu       sync.Mutex
	progress task.Progress
	// logged is nil unless Run left the log on its way. It is closed once that has arrived.
	logged chan struct{}
}

// NewLive returns the state of an attempt that has not started.
func NewLive(id task.Attempt) *Live { return &Live{progress: task.Progress{Attempt: id}} }

// Progress returns the attempt's progress so far.
func (l *Live) Progress() task.Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress
}

func (l *Live) update(change func(*task.Progress)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.progress)
}

// closeLog stores a log, in the background if behind is set. Losing it is no reason to lose finished work.
func (l *Live) closeLog(log *tasklog.Log, behind bool) {
	if !behind || !log.End() {
		_ = log.Close()
		return
	}
	l.logged = make(chan struct{})
	go func() {
		defer close(l.logged)
		_ = log.Close()
	}()
}

// Logging reports whether the log is still on its way. Call it only after Run.
func (l *Live) Logging() bool {
	select {
	case <-l.logged:
		return false
	default:
		return l.logged != nil
	}
}

// AwaitLog waits until the log is no longer on its way. Call it only after Run.
func (l *Live) AwaitLog() {
	if l.logged != nil {
		<-l.logged
	}
}
