package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/commit"
)

// How long after a run's end one of its tasks may still have begun an upload.
const (
	lingerAfterSuccess = time.Second
	lingerAfterFailure = 10 * time.Minute
)

// run is a run as this pass has read or left it.
type run struct{ journal.Head }

// over reports whether nothing can take the run up again.
func (r *run) over() bool { return r.State == flow.Succeeded || r.Expired }

// lastActive is when the run ended, or was last heard of.
func (r *run) lastActive() time.Time { return cmp.Or(r.Ended, r.Written) }

// story is what a run's journal says.
type story struct {
	*history.Run
	position *journal.Journal
	// outputs holds every output outside the root that the run has worked on, with the job that did.
	outputs map[string]string
}

func (p *pass) readRuns(ctx context.Context) error {
	ids, err := journal.RunIDs(ctx, p.store, p.root)
	if err != nil {
		return err
	}
	p.runs, p.now = map[string]*run{}, p.store.Now()
	return each(ids, func(id string) error {
		head, err := journal.ReadHead(ctx, p.store, p.root, id)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.runs[id] = &run{head}
		return err
	})
}

func (p *pass) runsThat(wanted func(*run) bool) []*run {
	return slices.DeleteFunc(slices.Collect(maps.Values(p.runs)), func(r *run) bool { return !wanted(r) })
}

func (p *pass) read(ctx context.Context, id string) (*story, error) {
	s := &story{Run: history.New(id), position: journal.Open(p.store, p.root, id), outputs: map[string]string{}}
	return s, s.position.CatchUp(ctx, s.Run, func(record history.Record) {
		if job := record.Planned; job != nil && job.Output != "" && !infra.Within(job.Output, string(p.root)) {
			s.outputs[job.Output] = job.ID
		} else if begun := record.Committing; begun != nil && s.outputs[begun.Output] == "" {
			s.outputs[begun.Output] = id
		}
	})
}

func (p *pass) readResumable(ctx context.Context) (stories []*story, err error) {
	err = each(p.runsThat(func(r *run) bool { return !r.over() }), func(r *run) error {
		s, err := p.read(ctx, r.ID)
		p.mu.Lock()
		defer p.mu.Unlock()
		stories = append(stories, s)
		return err
	})
	return stories, err
}

func (p *pass) expireRuns(ctx context.Context) error {
	due := p.runsThat(func(r *run) bool {
		return !r.over() && (r.State.Ended() || r.Abandoned) && p.now.Sub(r.lastActive()) > p.Resumable
	})
	return each(due, func(r *run) error { return unlessFenced(p.expire(ctx, r)) })
}

// expire settles the race with a resume: of the two, only one can write the head.
func (p *pass) expire(ctx context.Context, r *run) error {
	head := r.Head
	if head.Abandoned {
		s, err := p.read(ctx, r.ID)
		if err != nil {
			return err
		}
		// The journal may have an end that the head never got.
		if head.Head = s.Head(); !s.State.Ended() {
			head.State, head.Ended, head.Error = flow.Failed, r.lastActive(), abandonment().Message
		}
		head.Epoch, head.Abandoned = r.Epoch, false
	}
	head.Expired = true
	err := p.remove(func() error { return head.Write(ctx, p.store, p.root) }, Item{Kind: Expiry, Name: r.ID})
	if err == nil {
		r.Head = head
	}
	return err
}

func abandonment() *task.Failure {
	return &task.Failure{Class: task.Fatal, Message: "it lost its coordinator, and was not resumed before gc removed its scratch data"}
}

func (p *pass) tidyRuns(ctx context.Context) error {
	return each(p.runsThat(func(r *run) bool { return r.over() && !r.Swept }), func(r *run) error {
		if err := unlessFenced(p.tidy(ctx, r)); err != nil {
			return fmt.Errorf("run %s: %w", r.ID, err)
		}
		return nil
	})
}

// tidy removes what only a run's journal tells of, and notes in the head that this need not be done again.
func (p *pass) tidy(ctx context.Context, r *run) error {
	s, err := p.read(ctx, r.ID)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || p.DryRun {
		return err
	} else if err := s.conclude(ctx, r.Ended); err != nil {
		return err
	} else if err := p.store.DeleteFolder(ctx, p.root.Claim(r.ID, "")); err != nil {
		return err
	}
	if r.Swept, err = p.abandonOutputs(ctx, r, s); !r.Swept {
		return err
	}
	return r.Write(ctx, p.store, p.root)
}

// conclude ends the journal of an abandoned run, which also fences a frozen coordinator off.
func (s *story) conclude(ctx context.Context, at time.Time) error {
	if s.State.Ended() {
		return nil
	}
	var records []history.Record
	for step := range s.All() {
		if step.State == flow.Running {
			records = append(records, history.Record{At: at, Path: step.Path, Finished: &history.Outcome{State: flow.Cancelled, Reason: "the run was abandoned"}})
		}
	}
	return s.position.Append(ctx, append(records, history.Record{At: at, Ended: &history.Ending{State: flow.Failed, Error: abandonment()}})...)
}

// abandonOutputs drops a run's pending uploads and claims. It leaves for a later pass any
// output that another run is at, since their uploads cannot be told apart.
func (p *pass) abandonOutputs(ctx context.Context, r *run, s *story) (all bool, err error) {
	before := r.Ended.Add(lingerAfterFailure)
	if r.State == flow.Succeeded {
		before = r.Ended.Add(lingerAfterSuccess)
	}
	if before.After(p.now) {
		before = p.now
	}
	all = true
	for output, job := range s.untidyOutputs() {
		others, err := p.resumable()
		if err != nil {
			return false, err
		} else if slices.ContainsFunc(others, func(other *story) bool { return other.worksAt(output) }) {
			all = false
		} else if err := commit.Abandon(ctx, p.store, commit.Target{Path: output, Owner: job}, before); err != nil {
			return false, err
		}
	}
	return all, nil
}

// untidyOutputs leaves out those that were committed with no attempt to spare.
func (s *story) untidyOutputs() map[string]string {
	outputs := maps.Clone(s.outputs)
	for step := range s.All() {
		if step.State == flow.Succeeded && step.Job != nil && s.Epoch == 1 {
			if _, tasks := step.Job.Progress(); len(step.Job.Attempts) == tasks {
				delete(outputs, step.Job.Output)
			}
		}
	}
	return outputs
}

func (s *story) worksAt(output string) bool {
	for own := range s.outputs {
		if infra.Within(own, output) || infra.Within(output, own) {
			return true
		}
	}
	return false
}
