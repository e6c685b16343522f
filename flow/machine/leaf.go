package machine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

// leaf takes a step that has a job through preparing, running and committing.
type leaf struct {
	m    *Machine
	node *node
	// step is resolved, with all that it inherits.
	step       flow.Step
	lane       string
	job        *job
	committing bool
}

func (m *Machine) startLeaf(n *node) error {
	step, err := m.inherit(n)
	if err != nil {
		return err
	}
	step.Input, step.Exclude, step.RequireSuccess, step.Wait = nil, nil, false, 0
	if f := n.feed; step.MapReduce != nil || f.named || step.Run.Mentions("JOBFLOW_INPUT") {
		if f.withheld.name != "" {
			m.end(n, starved("output", f.withheld))
			return nil
		}
		if len(f.inputs) == 0 && !f.named && !f.listed {
			return errors.New("it has no input, and no step before it gave an output")
		} else if f.leftOut != "" {
			return fmt.Errorf("it would read only some of its input, as %s is left out and names no output: run that too, or give this step an input", f.leftOut)
		}
		step.Input = append([]flow.Input{}, f.inputs...)
		step.Exclude, step.RequireSuccess, step.Wait = f.exclude, f.requireSuccess, f.wait
	}
	if step.Output, step.IfExists, err = m.claimOutput(n); err != nil {
		return err
	}
	own := step.Resources
	step.Resources = n.resources
	step.Env = Environment(&n.scope, n.path, n.resources.Env)
	step.Pool, step.Fleet, step.Attempts = cmp.Or(n.pool, flow.DefaultPool), n.fleet, n.attempts

	l := &leaf{m: m, node: n, step: step, lane: LaneOf(&m.run.Submission, &step)}
	n.body = l
	m.markUnstarted(n)
	preparation := Preparation{Path: n.path, Step: step, Around: outputsAround(n), Lane: l.lane}
	if _, item := n.parent.body.(*each); item && n.parent.step.Concurrency != 1 {
		preparation.Among = n.parent.path
	}
	if preparation.InPlace = m.run.Submission.InPlace(&step); preparation.InPlace {
		// The flow's files are at hand there, and the command may be what makes them.
		preparation.Step.Files, preparation.Step.Archives, preparation.Step.Libjars = own.Files, own.Archives, own.Libjars
	}
	if past := m.run.Step(n.path); past.Job != nil {
		preparation.Job, preparation.Crate, preparation.Committing = past.Job.ID, past.Job.Crate, past.Committing != nil
		// A job that has run tasks is finished, not cancelled, after another's failure.
		if len(past.Job.Attempts) > 0 {
			m.markStarted(n)
		}
	}
	m.effects.Prepare = append(m.effects.Prepare, preparation)
	return nil
}

// Environment returns the variables that jobflow gives the step at a path, and the flow's own over them.
func Environment(scope *expr.Scope, path string, own map[string]string) map[string]string {
	env := map[string]string{
		"JOBFLOW_RUN_ID":   scope.RunID,
		"JOBFLOW_RUN_TIME": scope.RunTime.UTC().Format(time.RFC3339),
		"JOBFLOW_STEP":     path,
	}
	for name, value := range scope.Params {
		env[flow.ParamVariable(name)] = value
	}
	if scope.EachIndex > 0 {
		env["JOBFLOW_ITEM"], env["JOBFLOW_EACH_INDEX"] = scope.Item.String(), strconv.Itoa(scope.EachIndex)
	}
	if scope.LoopIndex > 0 {
		env["JOBFLOW_LOOP_INDEX"] = strconv.Itoa(scope.LoopIndex)
	}
	maps.Copy(env, own)
	return env
}

func (ev Prepared) apply(m *Machine) {
	n := m.open[ev.Path]
	if n == nil {
		return
	}
	l := n.body.(*leaf)
	switch past := m.run.Step(n.path); {
	case ev.Failure != nil:
		m.end(n, failed(ev.Failure))
	case ev.Skip:
		m.end(n, alreadyThere(l.step.Output))
	default:
		if past.Job == nil || past.Job.ID != ev.Job.ID {
			m.record(history.Record{Path: n.path, Planned: &ev.Job})
		}
		l.job = m.newJob(l, past.Job)
		m.wake(n)
	}
}

func (l *leaf) collect(*node) {}

func (l *leaf) advance() {
	m, n := l.m, l.node
	switch {
	case l.committing:
	case l.job == nil && (n.verdict == nil || m.run.Step(n.path).Committing != nil):
		// It is being prepared. A commit that an earlier coordinator began must be finished.
	case l.job == nil:
		m.end(n, *n.verdict)
	case l.job.finished() && (n.verdict == nil || m.run.Step(n.path).Committing != nil):
		l.commit()
	case n.verdict != nil:
		// Handlers, and the user, may count on this machine's processes being gone.
		if m.retire(l.job); l.job.nearby == 0 {
			m.end(n, *n.verdict)
		}
	}
}

func (l *leaf) commit() {
	l.m.retire(l.job)
	l.m.markStarted(l.node)
	var parts []task.Part
	for _, output := range l.job.winners() {
		parts = append(parts, output.Parts...)
	}
	if len(parts) == 0 && l.step.Output == "" && l.step.MapReduce == nil && !l.step.Run.Mentions("JOBFLOW_OUTPUT") {
		l.succeed(flow.Value{})
		return
	}
	l.committing = true
	l.m.commit(Commit{
		Path: l.node.path, Output: l.job.Output, IfExists: l.step.IfExists, Scratch: l.step.Output == "",
		Job: l.job.ID, Parts: parts,
	})
}

func (l *leaf) committed(ev Committed) {
	l.committing = false
	refs := l.job.writersOf(ev.Missing)
	switch {
	case len(refs) > 0 && l.job.remakes < maxLosses:
		l.job.remakes++
		l.m.enlist(l.job)
		l.m.drop(l.job, refs)
		l.m.wake(l.node)
	case ev.Failure != nil:
		l.m.end(l.node, failed(ev.Failure))
	default:
		if l.step.Output == "" {
			l.node.scratch = append(l.node.scratch, l.job.Output)
		}
		l.succeed(expr.Text(l.job.Output))
	}
}

func (l *leaf) succeed(output flow.Value) {
	outcome := history.Outcome{State: flow.Succeeded, Output: output}
	outcome.Counters.Merge(l.job.Outline.Counters)
	for _, winner := range l.job.winners() {
		outcome.Counters.Merge(winner.Counters)
		for key, value := range winner.Values {
			if outcome.Values == nil {
				outcome.Values = map[string]flow.Value{}
			}
			outcome.Values[key] = expr.Text(value)
		}
	}
	l.m.end(l.node, outcome)
}
