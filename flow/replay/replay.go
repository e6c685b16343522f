// Package replay runs one task of a run again, on this machine. All that jobflow
// writes for it goes to a temporary folder.
package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/jobflow/jobflow/bootstrap"
	"github.com/jobflow/jobflow/bootstrap/executor"
	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/command"
	"github.com/jobflow/jobflow/steps/commit"
	"github.com/jobflow/jobflow/steps/fold"
	"github.com/jobflow/jobflow/steps/input"
	"github.com/jobflow/jobflow/steps/mapreduce"
)

// Options says how to replay a task. The zero value runs it as it was, in silence.
type Options struct {
	// CurrentFiles takes the task's files as they are now, in place of the staged copies.
	CurrentFiles bool
	// Bootstrap runs the flow's bootstrap actions on this machine first.
	Bootstrap bool
	// Keep leaves the task's folder and output.
	Keep bool
	// Bisect looks for the input line on which a mapper fails.
	Bisect bool
	// Stdout and Stderr are given what the task prints, with secrets masked.
	Stdout, Stderr io.Writer
	// Say, if set, is told what is going on.
	Say func(string)
}

// Result is how a replay went.
type Result struct {
	Step  string     `json:"step"`
	Task  string     `json:"task"`
	State flow.State `json:"state"`
	// Failure is nil if the task succeeded.
	Failure  *task.Failure     `json:"error,omitempty"`
	Counters flow.Counters     `json:"counters,omitempty"`
	Values   map[string]string `json:"values,omitempty"`
	// Folder, the task's working folder, and Output are set if they were kept.
	Folder string `json:"folder,omitempty"`
	Output string `json:"output,omitempty"`
	// Finding is set if a failure was bisected.
	Finding *Finding `json:"bisect,omitempty"`
}

// stage is the temporary folder in which a task is replayed, and all that works in it.
type stage struct {
	subject
	Options
	folder   string
	store    *borrower
	executor executor.Executor
}

// Task replays the task or attempt with an id. A task that fails is no error.
func Task(ctx context.Context, store infra.Store, root layout.Root, run, id string, options Options) (result Result, err error) {
	s := &stage{Options: options, store: &borrower{Store: store, from: map[string]string{}}}
	if s.Say == nil {
		s.Say = func(string) {}
	}
	s.executor = executor.Executor{Name: "this machine", Store: s.store, Slots: 1, Kinds: steps.Kinds{MapReduce: mapreduce.New(s.store), Command: command.New(s.store)}}
	if s.subject, err = find(ctx, store, s.executor.Kinds, root, run, id); err != nil {
		return result, err
	} else if s.work.Copy {
		return result, fmt.Errorf("%s only copied its part from the cache, so it has no program to run", s.id.TaskID())
	} else if s.Bisect && len(s.work.Splits) == 0 {
		return result, fmt.Errorf("%s is no map task, and only a mapper's input can be bisected", s.id.TaskID())
	}
	if s.folder, err = os.MkdirTemp("", "jobflow-replay-"); err != nil {
		return result, err
	}
	defer func() {
		if !s.Keep || err != nil {
			executor.RemoveFolder(s.folder)
		}
	}()
	if err := s.setUp(ctx); err != nil {
		return result, err
	}
	return s.perform(ctx)
}

// setUp points everything that the job writes to at the temporary folder.
func (s *stage) setUp(ctx context.Context) (err error) {
	job, root := s.job, s.job.Root
	for _, segment := range s.work.Segments {
		s.store.from[infra.Join(s.folder, "scratch", segment.Object)] = infra.Join(job.Scratch, segment.Object)
	}
	// With a root of its own, a driver cannot add steps to the real run.
	job.Root, job.Scratch, job.Output = filepath.Join(s.folder, "root"), filepath.Join(s.folder, "scratch"), filepath.Join(s.folder, "output")
	if job.Step.MapReduce != nil {
		job.Step.MapReduce.Cache = false
	}
	if !s.Bootstrap && len(job.Bootstrap.Actions) > 0 {
		job.Bootstrap = steps.Bootstrap{}
		s.Say("the flow's bootstrap actions are not run on this machine; --bootstrap runs them")
	}
	if job.InPlace {
		s.Say("the command runs in " + job.Dir + ", as it did in the run, and may change files there")
	}
	if s.CurrentFiles {
		if err := s.restage(ctx, root); err != nil {
			return err
		}
	}
	e := &s.executor
	e.Cache = staging.NewCache(s.store, filepath.Join(s.folder, "artifacts"), staging.DefaultCacheLimit)
	e.Node = bootstrap.NewNode(filepath.Join(s.folder, "bootstrap"), e.Cache)
	e.Space, err = executor.OpenSpace(ctx, filepath.Join(s.folder, "tasks"))
	return err
}

// restage replaces the job's artifacts by their sources as they are now, but for those that the run made.
func (s *stage) restage(ctx context.Context, root string) error {
	stager := staging.NewStager(s.store, s.job.Root, flow.Staging{})
	var changed []string
	for i, old := range s.job.Artifacts {
		if infra.Within(old.Source, root) {
			continue
		}
		now, err := stager.Stage(ctx, "/", &flow.Step{Resources: flow.Resources{Files: []string{input.Escape(old.Source) + "#file"}}})
		if err != nil {
			return fmt.Errorf("the current %s: %w", old.Name, err)
		}
		now[0].Role, now[0].Name = old.Role, old.Name
		if s.job.Artifacts[i] = now[0]; now[0].SHA256 != old.SHA256 {
			changed = append(changed, old.Name)
		}
	}
	s.Say("changed since the run: " + cmp.Or(strings.Join(changed, ", "), "no file"))
	return nil
}

func (s *stage) perform(ctx context.Context) (result Result, err error) {
	defer s.executor.Space.Release()
	attempt := s.executor.NewAttempt(s.job, s.id, s.work)
	output, failure := s.executor.Rehearse(ctx, attempt, s.Stdout, s.Stderr)
	result = Result{Step: s.job.Path, Task: s.id.TaskID(), State: flow.Succeeded, Counters: output.Counters, Values: output.Values}
	switch {
	case ctx.Err() != nil:
		return result, ctx.Err()
	case failure == nil && s.Keep:
		result.Output, err = s.keepOutput(ctx, output)
	case failure == nil:
	case failure.Class == task.Declined && !s.Bootstrap:
		return result, failure
	case failure.Class == task.Lost:
		return result, fmt.Errorf("the input of %s is gone: a job's shuffle data is removed when it succeeds, and by gc", result.Task)
	default:
		failure.Step, failure.Task = result.Step, result.Task
		if result.State, result.Failure = flow.Failed, failure; s.Bisect {
			result.Finding, err = s.bisect(ctx, failure)
		}
	}
	if s.Keep && err == nil {
		result.Folder = attempt.Dir
	}
	return result, err
}

// keepOutput makes files of what the task made, and returns their folder, if there are any.
func (s *stage) keepOutput(ctx context.Context, output task.Output) (string, error) {
	parts := output.Parts
	for reader := range output.Shuffle.Ends {
		if segment := output.Shuffle.Segment(s.id.Ref, reader); segment.Length > 0 && s.work.Layout.Width == 1 {
			text, err := s.spellOut(ctx, segment, s.work.Layout.First+reader)
			if err != nil {
				return "", err
			}
			parts = append(parts, text...)
		}
	}
	if len(parts) == 0 {
		return "", nil
	}
	target := commit.Target{Path: s.job.Output, Scratch: true, Owner: s.job.ID}
	return target.Path, commit.Run(ctx, s.store, target, parts, nil, func(json.RawMessage) error { return nil })
}

// spellOut turns what a map task left for one reducer into lines, with no program of the user's.
func (s *stage) spellOut(ctx context.Context, segment task.Segment, partition int) ([]task.Part, error) {
	job, body := *s.job, *s.job.Step.MapReduce
	// A built-in reducer has combined the records already, in a form that only it reads.
	if job.Step.MapReduce = &body; fold.Named(strings.TrimSpace(body.Reducer.Shell)) == fold.None {
		body.Reducer = flow.Command{Shell: "identity"}
	}
	id := s.id
	id.Index = partition
	work := task.Work{Segments: []task.Segment{segment}, Mappers: s.work.Mappers, Reducers: s.work.Reducers}
	output, err := s.executor.Kinds.MapReduce.Run(ctx, s.executor.NewAttempt(&job, id, work))
	return output.Parts, err
}

// borrower is a store in which the temporary scratch folder seems to hold the run's shuffle data.
type borrower struct {
	infra.Store
	from map[string]string
}

func (b *borrower) Open(ctx context.Context, path string, r infra.Range) (io.ReadCloser, infra.Object, error) {
	return b.Store.Open(ctx, cmp.Or(b.from[path], path), r)
}
