package prepare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/commit"
	"github.com/jobflow/jobflow/steps/input"
)

// stranded refuses the steps that need only steps which the run leaves out, and cannot do without them.
func (p *Preparer) stranded(ctx context.Context, foreseen []Foreseen, outputs []string) (refusals []*Refusal) {
	s := &p.submission
	if len(s.Only) == 0 {
		return nil
	}
	steps := s.Flow.Steps
	// An output that is named after another step's results is not known yet.
	unsettled := func(i int) bool {
		return s.Selects(steps[i].Name) || len((&flow.Step{Output: steps[i].Output}).Uses().Steps) > 0
	}
	for i, edges := range flow.Graph(steps) {
		name := steps[i].Name
		if !s.Selects(name) || len(edges.Needs) == 0 || slices.ContainsFunc(edges.Needs, unsettled) {
			continue
		}
		disturbed := slices.ContainsFunc(foreseen, func(f Foreseen) bool { return f.Disturbed && history.Definition(f.Path) == name })
		madeLater := func(location string) bool {
			return disturbed || slices.ContainsFunc(outputs, func(output string) bool { return nested(location, output) })
		}
		if err := p.startAlone(ctx, name, madeLater); err != nil {
			var needs []string
			for _, need := range edges.Needs {
				needs = append(needs, steps[need].Name)
			}
			refusals = append(refusals, &Refusal{Path: name, Err: fmt.Errorf("%w; %s", err, p.adviceFor(needs))})
		}
	}
	return refusals
}

func (p *Preparer) adviceFor(needs []string) string {
	fix := "add --step " + strings.Join(needs, " --step ")
	if p.submission.Tick != nil {
		fix = "schedule them together"
	}
	return fmt.Sprintf("it needs %s, which this run leaves out: %s. A step that is left out supplies only the output that it names, once a run has written it",
		strings.Join(needs, " and "), fix)
}

// startAlone has the state machine start a top-level step in a run of its own, acts on
// nothing that it asks for, and returns why the step would fail at once.
func (p *Preparer) startAlone(ctx context.Context, name string, madeLater func(location string) bool) error {
	submission, run := p.submission, history.New(p.run)
	submission.Only = []string{name}
	run.Apply(history.Record{Submitted: &submission})
	run.Apply(history.Record{Began: &history.Began{Epoch: 1}})
	m := machine.New(run, machine.Settings{Slots: 1}, submission.Time)
	var supplied []string
	for {
		effects := m.Effects()
		for _, record := range effects.Records {
			switch outcome := record.Finished; {
			case outcome == nil:
			case outcome.State == flow.Failed:
				return outcome.Error
			case !history.Inside(record.Path, name) && !outcome.Output.IsZero() && !madeLater(outcome.Output.String()):
				supplied = append(supplied, outcome.Output.String())
			}
		}
		for _, preparation := range effects.Prepare {
			if err := p.checkSupplied(ctx, &preparation.Step, supplied); err != nil {
				return err
			}
		}
		if len(effects.Check) == 0 {
			return nil
		}
		for _, check := range effects.Check {
			m.Handle(submission.Time, machine.Checked{Path: check.Path, Skip: p.skips(ctx, check.Output, check.IfExists)})
		}
	}
}

// checkSupplied refuses a step that reads one of some outputs, if that is not there.
func (p *Preparer) checkSupplied(ctx context.Context, step *flow.Step, outputs []string) error {
	for _, output := range outputs {
		if step.Wait > 0 || !slices.ContainsFunc(step.Input, func(entry flow.Input) bool { return infra.Within(entry.Path, output) }) {
			continue
		}
		_, err := input.Glob(ctx, p.store, input.Escape(output))
		if _, missing := errors.AsType[*input.MissingError](err); missing && !p.skips(ctx, step.Output, step.IfExists) {
			return fmt.Errorf("input %w", err)
		}
	}
	return nil
}

// skips leaves an output's faults for inspect to report.
func (p *Preparer) skips(ctx context.Context, output string, ifExists flow.IfExists) (skip bool) {
	if ifExists == flow.IfExistsSkip {
		skip, _ = commit.Check(ctx, p.store, commit.Target{Path: output, IfExists: ifExists})
	}
	return skip
}
