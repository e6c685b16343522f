package simulation

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/commit"
)

// piece is what one execution of a task writes: a part, or data for the next stage.
type piece struct {
	Digest       digest
	Index, Count int32
	// Nonce differs between executions, and Upstream sums those of the earlier stages' that this one rests on.
	Nonce, Upstream int64
}

func (p piece) bytes() []byte {
	data, _ := binary.Append(nil, binary.BigEndian, p)
	return data
}

func readPiece(ctx context.Context, store infra.Reader, path string) (p piece, err error) {
	data, _, err := infra.ReadAll(ctx, store, path)
	if err == nil {
		_, err = binary.Decode(data, binary.BigEndian, &p)
	}
	return p, err
}

// assemble returns the digest of a stage's pieces and the sum of every nonce behind them, if they are whole and agree.
func assemble(pieces []piece) (digest, int64, error) {
	if len(pieces) == 0 {
		return 0, 0, errors.New("there are no parts")
	}
	slices.SortFunc(pieces, func(a, b piece) int { return int(a.Index - b.Index) })
	first := pieces[0]
	nonces := first.Upstream
	for i, p := range pieces {
		if int(p.Index) != i || int(p.Count) != len(pieces) || p.Digest != first.Digest || p.Upstream != first.Upstream {
			return 0, 0, fmt.Errorf("the parts are incomplete or mixed: %+v", pieces)
		}
		nonces += p.Nonce
	}
	return first.Digest, nonces, nil
}

// execution is one start of a task's program.
type execution struct {
	run, path string
	attempt   task.Attempt
}

// kind plays every step's program, on one process.
type kind struct{ *process }

type plan struct{ outline steps.Outline }

func (w *world) specOf(job *steps.Job) *spec { return w.specs[number(job, "SPEC")] }

// number returns one of a job's variables, or 0 if it is not set.
func number(job *steps.Job, name string) int {
	n, _ := strconv.Atoi(job.Step.Env[name])
	return n
}

func (k kind) Plan(_ context.Context, job *steps.Job, files []task.File, _ int) (steps.Plan, error) {
	job.Files = files
	return k.Restore(job, nil)
}

func (k kind) Restore(job *steps.Job, _ []byte) (steps.Plan, error) {
	s := k.specOf(job)
	outline := steps.Outline{Attempts: 2, Speculate: !s.command}
	for i, tasks := range s.stages {
		outline.Stages = append(outline.Stages, task.Stage{Name: []string{"map", "merge", "reduce"}[i], Tasks: tasks})
	}
	return plan{outline}, nil
}

func (p plan) Outline() steps.Outline  { return p.outline }
func (p plan) Encode() ([]byte, error) { return []byte("plan"), nil }

// Work names the pieces of the stage before, in a field that the machinery only carries.
func (p plan) Work(ref task.Ref, earlier [][]*task.Output) (work task.Work) {
	if ref.Stage > 0 {
		for _, output := range earlier[ref.Stage-1] {
			work.Segments = append(work.Segments, task.Segment{Object: output.Values["piece"]})
		}
	}
	return work
}

func (k kind) Run(ctx context.Context, a *steps.Attempt) (task.Output, error) {
	if err := k.await(&k.frozen); err != nil {
		return task.Output{}, err
	} else if k.broken {
		k.setBack("decline")
		return task.Output{}, &task.Failure{Class: task.Declined, Message: "the bootstrap failed"}
	}
	k.note(k.name, "runs", a.Job.Path+" "+a.ID.ID())
	k.locked(func() {
		k.executions, k.executing = append(k.executions, execution{a.Job.Run, a.Job.Path, a.ID}), k.executing+1
	})
	defer k.locked(func() { k.executing-- })

	s, d := k.specOf(a.Job), k.roll(k.name, a.ID.ID())
	made := piece{Index: int32(a.ID.Index), Count: int32(s.stages[a.ID.Stage]), Nonce: int64(d.below(1 << 40))}
	took := d.between(time.Millisecond, oneOf(&d, 30*time.Millisecond, 30*time.Millisecond, 400*time.Millisecond))
	if s.brief && !d.chance(0.02) {
		took = d.between(time.Millisecond, 3*time.Millisecond)
	} else if k.strikes(&d, k.stragglers, "straggler") {
		took = 5 * time.Second
	}
	if err := infra.Sleep(ctx, took); err != nil {
		return task.Output{}, err
	}
	doomed := a.ID.Stage == len(s.stages)-1 && a.ID.Index == 0 && s.failsAt(number(a.Job, "JOBFLOW_EACH_INDEX"), number(a.Job, "JOBFLOW_LOOP_INDEX"))
	if doomed || a.ID.Number == 0 && k.strikes(&d, k.flakiness, "flaky task") {
		return task.Output{}, &task.Failure{Class: task.Program, Message: "exit 1"}
	}
	if err := k.read(ctx, a, &made); err != nil {
		return task.Output{}, err
	}
	if s.adds != nil {
		if err := k.drive(ctx, a, s); err != nil {
			return task.Output{}, err
		}
	}
	return k.write(ctx, a, made, a.ID.Stage == len(s.stages)-1, d.chance(0.4))
}

// read takes in the job's input, or the stage before. What is torn spoils the digest, as it would a real result.
func (k kind) read(ctx context.Context, a *steps.Attempt, made *piece) error {
	if a.ID.Stage == 0 {
		folders := map[string][]piece{}
		for _, file := range a.Job.Files {
			p, err := readPiece(ctx, k.store, file.Path)
			if err != nil {
				return &task.Failure{Class: task.Fatal, Message: err.Error()}
			}
			folders[path.Dir(file.Path)] = append(folders[path.Dir(file.Path)], p)
		}
		var read digest
		for _, pieces := range folders {
			content, _, _ := assemble(pieces)
			read += content
		}
		made.Digest = digestOf(a.Job.Path, read, a.Job.Step.Env["ARGUMENT"])
		return nil
	}
	var pieces []piece
	for i, segment := range a.Work.Segments {
		p, err := readPiece(ctx, k.store, segment.Object)
		if isMissing(err) {
			return &task.Failure{Class: task.Lost, Message: err.Error(), Missing: []task.Ref{{Stage: a.ID.Stage - 1, Index: i}}}
		} else if err != nil {
			return err
		}
		pieces = append(pieces, p)
	}
	made.Digest, made.Upstream, _ = assemble(pieces)
	return nil
}

func (k kind) write(ctx context.Context, a *steps.Attempt, made piece, final, large bool) (task.Output, error) {
	output := task.Output{Counters: flow.Counters{"sim": {"tasks": 1, "nonces": made.Nonce}}}
	if !final {
		location := infra.Join(a.Job.Scratch, fmt.Sprintf("piece-%x", made.Nonce))
		output.Values = map[string]string{"piece": location}
		_, err := store{k.process}.Put(ctx, location, made.bytes(), infra.Write{})
		return output, err
	}
	output.Values = map[string]string{"digest": made.Digest.text(), "odd": []string{"no", "yes"}[made.Digest%2], "round": "r" + a.Job.Step.Env["JOBFLOW_LOOP_INDEX"]}
	if large {
		// With no room left in the result, the part becomes a pending upload.
		a.Inlined = 1 << 30
	}
	writer, err := commit.NewPart(ctx, store{k.process}, a, fmt.Sprintf("part-%05d", made.Index))
	if err != nil {
		return output, err
	}
	if _, err := writer.Write(made.bytes()); err != nil {
		return output, err
	}
	part, err := writer.Finish()
	output.Parts = []task.Part{part}
	return output, err
}

// drive does what jobflow add-steps does inside a step.
func (k kind) drive(ctx context.Context, a *steps.Attempt, s *spec) error {
	addition := history.Addition{ID: a.ID.ID(), Steps: define(s.adds, "-"+addedSuffix(a.Job.Path), true), Driver: a.Job.Path, Attempt: a.ID.ID(), Wait: s.waits}
	if err := journal.Post(ctx, store{k.process}, root, a.Job.Run, journal.Request{Add: &addition}); err != nil {
		return err
	}
	k.hint(ctx, a.Job.Run)
	run, j := history.New(a.Job.Run), journal.Open(k.store, root, a.Job.Run)
	unfinished := func(step flow.Step) bool { return !run.Step(step.Name).State.Ended() }
	for {
		if err := errors.Join(infra.Sleep(ctx, 150*time.Millisecond), j.CatchUp(ctx, run, nil)); err != nil {
			return err
		}
		switch answer := run.Addition(addition.ID); {
		case answer == nil:
		case answer.Refused != "":
			return &task.Failure{Class: task.Program, Message: answer.Refused}
		case !s.waits || !slices.ContainsFunc(addition.Steps, unfinished):
			return nil
		}
	}
}

// hint tells a run's coordinator to look in its inbox. Like the command, it does not mind if that fails.
func (p *process) hint(ctx context.Context, run string) {
	head, err := journal.ReadHead(ctx, store{p}, root, run)
	if hint, _ := task.Encode(task.Report{Inbox: true}); err == nil {
		_ = queues{p.queues, p}.Queue(root.ResultQueue(run, head.Epoch)).Send(ctx, hint)
	}
}
