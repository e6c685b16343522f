package crate

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// maxBytes bounds a crate, since a worker reads all of it for any one job.
const maxBytes = 64 << 10

// Packer stores the commands' jobs of one run. Those that come while it is writing
// share the next crate. It is safe for concurrent use.
type Packer struct {
	Store infra.Writer

	mu sync.Mutex
	// open still takes jobs, and writing is the last load to have left.
	open, writing *load
}

// load is a crate in the making. name and err are set before stored is closed.
type load struct {
	jobs         []json.RawMessage
	bytes        int
	full, stored chan struct{}
	name         string
	err          error
}

// Save stores a job that has no plan to store. It returns the name of its crate, or ""
// if it went by itself. One call's ctx can fail others, so give all the same.
func (p *Packer) Save(ctx context.Context, job *steps.Job) (name string, err error) {
	body, err := json.Marshal(job)
	if err != nil {
		return "", err
	}
	l, first := p.add(body)
	if first {
		p.awaitTurn(l)
		folder := layout.Root(job.Root).Staging(job.User, job.ID)
		if len(l.jobs) == 1 {
			_, l.err = task.Write(ctx, p.Store, infra.Join(folder, steps.JobName), l.jobs[0], infra.Write{Volatile: true})
		} else {
			l.name = job.ID
			_, l.err = task.Write(ctx, p.Store, infra.Join(folder, FileName), l.jobs, infra.Write{Volatile: true})
		}
		close(l.stored)
	}
	<-l.stored
	return l.name, l.err
}

func (p *Packer) add(job json.RawMessage) (l *load, first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open != nil && p.open.bytes+len(job) > maxBytes {
		close(p.open.full)
		p.open = nil
	}
	if first = p.open == nil; first {
		p.open = &load{full: make(chan struct{}), stored: make(chan struct{})}
	}
	p.open.jobs, p.open.bytes = append(p.open.jobs, job), p.open.bytes+len(job)
	return p.open, first
}

// awaitTurn closes a load to more jobs, once it is full or the write before it has ended.
func (p *Packer) awaitTurn(l *load) {
	p.mu.Lock()
	before := p.writing
	p.mu.Unlock()
	if before != nil {
		select {
		case <-before.stored:
		case <-l.full:
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writing = l; p.open == l {
		p.open = nil
	}
}
