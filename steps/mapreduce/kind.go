// Package mapreduce plans and runs streaming map-reduce jobs.
package mapreduce

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/fold"
	"github.com/jobflow/jobflow/steps/hadoop"
	"github.com/jobflow/jobflow/steps/keyorder"
	"github.com/jobflow/jobflow/steps/record"
	"github.com/jobflow/jobflow/steps/shuffle"
)

const defaultMemory = 256 << 20

type kind struct {
	store  infra.Store
	memory shuffle.Pool
	// batches holds *[]byte.
	batches sync.Pool
}

// New returns the kind of step that has a map-reduce body.
func New(store infra.Store) steps.Kind {
	return &kind{store: store, batches: sync.Pool{New: func() any { return new([]byte) }}}
}

// execution is one attempt at a task of any stage.
type execution struct {
	*steps.Attempt
	store    infra.Store
	settings hadoop.Settings
	env      *hadoop.Env
	order    keyorder.Order
	// reducer and combiner are zero where the step has none.
	reducer, combiner reduction
	// memory is for the large buffers; a map-only or sample task has none.
	memory []byte
	// batch gathers a command's input. Commands run one after another.
	batch []byte
	// held is the buffer for a passage.
	held []byte
	// found holds the paths of programs.
	found  map[string]string
	output task.Output
	// lastWrite, if set, finishes storing the output. It uses neither memory nor batch.
	lastWrite func() error
}

// reduction is a reducer or a combiner: a command, a fold, or else the identity.
type reduction struct {
	command flow.Command
	fold    fold.Fold
}

func reductionOf(command flow.Command) reduction {
	name := strings.TrimSpace(command.Shell)
	if f := fold.Named(name); f != fold.None || name == "identity" {
		return reduction{fold: f}
	}
	return reduction{command: command}
}

func (r reduction) isIdentity() bool { return r.fold == fold.None && r.command.IsZero() }

func keyFormat(f hadoop.Fields) record.KeyFormat {
	return record.KeyFormat{Separator: f.Separator, Fields: f.KeyFields}
}

// Run implements steps.Kind.
func (k *kind) Run(ctx context.Context, attempt *steps.Attempt) (task.Output, error) {
	e, err := newExecution(k.store, attempt)
	if err != nil {
		return task.Output{}, task.FailureOf(err, task.Fatal)
	}
	if err = k.compute(ctx, e); err == nil {
		err = e.settle()
	}
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return task.Output{}, err
	}
	if attempt.Job.Step.MapReduce.Cache {
		e.output.Stamp = rand.Uint64()
	}
	return e.output, e.checkCounters()
}

// compute does the work that needs a slot and its memory.
func (k *kind) compute(ctx context.Context, e *execution) error {
	if work := &e.Work; work.Reducers > 0 && len(work.Windows) == 0 {
		buffer, err := k.memory.Get(bufferSize(e.Memory))
		if err != nil {
			return err
		}
		defer k.memory.Put(buffer)
		e.memory = buffer
	}
	batch := k.batches.Get().(*[]byte)
	e.batch = *batch
	defer func() {
		// One that grew for a very long line is not worth keeping.
		if *batch = e.batch; cap(e.batch) <= 16*batchSize {
			k.batches.Put(batch)
		}
	}()
	return e.run(ctx)
}

// settle waits for the task's output to be stored, while the next task has its slot.
func (e *execution) settle() error {
	if e.lastWrite == nil {
		return nil
	}
	if e.Settling != nil {
		e.Settling()
	}
	return e.lastWrite()
}

// bufferSize leaves a part of the budget for pipes, blocks and the store's own buffers.
func bufferSize(budget int64) int {
	if budget <= 0 {
		budget = defaultMemory
	}
	return int(budget - budget/8)
}

func newExecution(store infra.Store, attempt *steps.Attempt) (*execution, error) {
	settings, err := hadoop.SettingsOf(&attempt.Job.Step)
	if err != nil {
		return nil, err
	}
	body := attempt.Job.Step.MapReduce
	e := &execution{
		Attempt: attempt, store: store, settings: settings, found: map[string]string{},
		env:     hadoop.TaskEnv(attempt.Job, attempt.Env, attempt.Work.Mappers, attempt.Work.Reducers),
		order:   keyorder.Order{Spec: settings.SortBy, Separator: settings.KeyFieldSeparator},
		reducer: reductionOf(body.Reducer), combiner: reductionOf(body.Combiner),
	}
	// A built-in reducer combines by itself.
	if e.combiner.fold != fold.None && e.combiner.fold == e.reducer.fold {
		e.combiner = reduction{}
	}
	return e, nil
}

func (e *execution) run(ctx context.Context) error {
	switch work := &e.Work; {
	case len(work.Windows) > 0:
		return e.runSample(ctx)
	case work.Copy:
		return e.runCopy(ctx)
	case work.Reducers == 0:
		return e.runMapOnly(ctx)
	case len(work.Splits) > 0 && e.caching():
		return e.runMapCached(ctx)
	case len(work.Splits) > 0:
		return e.runMap(ctx)
	case work.Layout.Readers > 0:
		return e.runMerge(ctx)
	}
	return e.runReduce(ctx)
}

// as returns this attempt's id with another index, for one of the task's processes.
func (e *execution) as(index int) task.Attempt {
	id := e.ID
	id.Index = index
	return id
}

func (e *execution) progress(done, total int64) {
	if e.Progress != nil && total > 0 {
		e.Progress(float64(done) / float64(total))
	}
}

// withInput names what was being read in a failure that does not yet.
func withInput(err error, input fmt.Stringer) error {
	failure := task.FailureOf(err, task.Transient)
	if failure.Input == "" {
		failure.Input = input.String()
	}
	return failure
}
