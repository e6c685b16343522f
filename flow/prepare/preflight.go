package prepare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/commit"
	"github.com/jobflow/jobflow/steps/input"
)

const (
	// foreseenItems is how many items are checked before the run. The rest are when they start.
	foreseenItems    = 500
	concurrentChecks = 16
	// shownRefusals keeps a fault that every item shares from filling the screen.
	shownRefusals = 10
)

// Preflight refuses a run that is sure to fail for a reason that can be seen now.
// It changes nothing, and reports all that it finds.
func (p *Preparer) Preflight(ctx context.Context) error {
	refusals := p.Refusals(ctx, p.Foresee(ctx, foreseenItems))
	var errs []error
	for _, refusal := range refusals[:min(len(refusals), shownRefusals)] {
		errs = append(errs, refusal)
	}
	if more := len(refusals) - shownRefusals; more > 0 {
		errs = append(errs, fmt.Errorf("and %d more", more))
	}
	return errors.Join(append(errs, p.checkSecrets())...)
}

// Refusal is why a step cannot run.
type Refusal struct {
	Path string
	Err  error
}

func (r *Refusal) Error() string { return "step " + r.Path + ": " + r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

// Refusals checks what is known of some steps. A cause that several share is given once.
func (p *Preparer) Refusals(ctx context.Context, foreseen []Foreseen) []*Refusal {
	var outputs []string
	for _, f := range foreseen {
		if f.Step.Output != "" {
			outputs = append(outputs, f.Step.Output)
		}
	}
	errs := p.overlaps(foreseen)
	var group errgroup.Group
	group.SetLimit(concurrentChecks)
	ahead := targetsOf(outputs)
	for i := range foreseen {
		f := &foreseen[i]
		if errs[i] == nil && f.Sure {
			unwritten := append(targetsOf(f.Around), ahead...)
			group.Go(func() error {
				errs[i] = p.inspect(ctx, f, outputs, unwritten)
				return nil
			})
		}
		if f.Step.Output != "" {
			ahead = ahead[1:]
		}
	}
	_ = group.Wait() // Every error is in errs.
	var refusals []*Refusal
	seen := map[string]bool{}
	for i, err := range errs {
		if err != nil && !seen[err.Error()] {
			seen[err.Error()] = true
			refusals = append(refusals, &Refusal{Path: foreseen[i].Path, Err: err})
		}
	}
	return append(refusals, p.stranded(ctx, foreseen, outputs)...)
}

// overlaps checks each output against the root, the inputs so far and the outputs before it.
func (p *Preparer) overlaps(foreseen []Foreseen) []error {
	errs := make([]error, len(foreseen))
	var queries []input.Query
	var writers []*Foreseen
	for i := range foreseen {
		f := &foreseen[i]
		query, err := p.query(p.withProperties(f))
		if errs[i] = err; len(query.Paths) > 0 {
			queries = append(queries, query)
		}
		if errs[i] == nil && f.Step.Output != "" {
			_, errs[i] = infra.Locate("/", f.Step.Output)
		}
		if errs[i] == nil {
			errs[i] = p.checkPlaces(withOutput(f.Around, f.Step.Output), query)
		}
		if err != nil || f.Step.Output == "" {
			continue
		}
		for _, query := range queries {
			if errs[i] == nil {
				errs[i] = p.checkOverlap(f.Step.Output, query)
			}
		}
		if at := slices.IndexFunc(writers, func(w *Foreseen) bool { return nested(w.Step.Output, f.Step.Output) }); at >= 0 && f.Sure {
			errs[i] = fmt.Errorf("output %s overlaps %s, the output of %s: give each a folder of its own", f.Step.Output, writers[at].Step.Output, writers[at].Path)
		} else if f.Sure {
			writers = append(writers, f)
		}
	}
	return errs
}

// inspect looks at one step's output, inputs and files, all at once. Of the run's
// outputs, the unwritten are those that are committed after the step has read its input.
func (p *Preparer) inspect(ctx context.Context, f *Foreseen, outputs []string, unwritten []target) error {
	var skip bool
	var outputErr, inputErr, filesErr error
	var group errgroup.Group
	if output := f.Step.Output; output != "" {
		group.Go(func() error {
			if skip, outputErr = commit.Check(ctx, p.store, commit.Target{Path: output, IfExists: f.Step.IfExists}); outputErr == nil && f.First {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.checked[output] = skip
			}
			return nil
		})
	}
	if f.Leaf() && !f.Disturbed {
		group.Go(func() error {
			inputErr = p.inspectInputs(ctx, f, outputs, unwritten)
			return nil
		})
		filesErr = p.inspectFiles(ctx, f, outputs)
	}
	_ = group.Wait() // Each error has its variable.
	if skip || outputErr != nil {
		return outputErr
	}
	return errors.Join(inputErr, filesErr)
}

func (p *Preparer) inspectInputs(ctx context.Context, f *Foreseen, outputs []string, unwritten []target) error {
	if f.Listing != nil && f.First {
		if _, err := p.items(ctx, *f.Listing); err != nil {
			return fmt.Errorf("each: %w", err)
		}
	}
	query, err := p.query(p.withProperties(f))
	query.Paths = slices.DeleteFunc(query.Paths, func(pattern string) bool {
		return slices.ContainsFunc(outputs, func(output string) bool { return nested(input.Base(pattern), output) && !f.First })
	})
	if err != nil || len(query.Paths) == 0 || f.Step.Wait > 0 {
		return err
	}
	files, err := p.awaitInputs(ctx, query, 0, func(string) {})
	if err == nil {
		err = checkLinks(unwritten, files)
	}
	if err == nil && f.First {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.listed[keyOf(query)] = files
	}
	return err
}

func (p *Preparer) inspectFiles(ctx context.Context, f *Foreseen, outputs []string) error {
	madeLater := slices.ContainsFunc(entriesOf(&f.Step), func(e entry) bool {
		return slices.ContainsFunc(outputs, func(output string) bool { return nested(p.location(e), output) })
	})
	if madeLater {
		return nil
	}
	artifacts, err := p.stager.Describe(ctx, p.submission.Flow.Dir, &f.Step)
	if err != nil || f.UnknownFiles || p.submission.InPlace(&f.Step) {
		return err
	}
	return p.checkScripts(&f.Step, artifacts)
}

func (p *Preparer) withProperties(f *Foreseen) *flow.Step {
	step := f.Step
	step.Properties = p.properties(&step)
	return &step
}

// checkSecrets applies where every task runs in this process.
func (p *Preparer) checkSecrets() error {
	var errs []error
	for _, name := range p.submission.Flow.Secrets {
		if _, set := os.LookupEnv(name); !set && p.submission.Engine == history.Local {
			errs = append(errs, fmt.Errorf("the secret %s is not set: export it before the run", name))
		}
	}
	return errors.Join(errs...)
}
