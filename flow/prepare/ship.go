package prepare

import (
	"context"
	"fmt"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/input"
)

// Ship uploads every local file that a run is known to need, so that another machine can coordinate it.
func (p *Preparer) Ship(ctx context.Context) (*history.Shipment, error) {
	foreseen := p.Foresee(ctx, expr.MaxItems)
	for _, f := range foreseen {
		if output := f.Step.Output; output != "" && !infra.IsRemote(output) {
			return nil, &Refusal{Path: f.Path, Err: localOutput(output)}
		}
	}
	if err := p.Preflight(ctx); err != nil {
		return nil, err
	}
	shipment := &history.Shipment{Inputs: map[string][]task.File{}, Items: map[string][]string{}, Artifacts: map[string][]steps.Artifact{}}
	scope := p.scope()
	resources, _ := knownResources(p.submission.Flow.Resources, &scope)
	if err := p.shipArtifacts(ctx, shipment, &flow.Step{Resources: resources}); err != nil {
		return nil, err
	}
	for i := range foreseen {
		if err := p.ship(ctx, shipment, &foreseen[i]); err != nil {
			return nil, &Refusal{Path: foreseen[i].Path, Err: err}
		}
	}
	return shipment, nil
}

func localOutput(output string) error {
	return fmt.Errorf("output %s is local, and a detached run cannot reach this machine: write it to S3", output)
}

func (p *Preparer) ship(ctx context.Context, shipment *history.Shipment, f *Foreseen) error {
	if each := f.Listing; each != nil && shipment.Items[itemsKey(*each)] == nil && p.isLocal(entry{written: each.Glob + each.Lines}) {
		items, err := p.items(ctx, *each)
		if err != nil {
			return err
		}
		shipment.Items[itemsKey(*each)] = items
	}
	if !f.Leaf() {
		return nil
	}
	query, err := p.query(p.withProperties(f))
	if err != nil {
		return err
	}
	for i, pattern := range query.Paths {
		key := keyOf(entryOf(query, i))
		if _, shipped := shipment.Inputs[key]; shipped || infra.IsRemote(pattern) {
			continue
		}
		files, err := input.List(ctx, p.store, entryOf(query, i))
		if err != nil {
			return err
		}
		if shipment.Inputs[key], err = p.uploader.Upload(ctx, files); err != nil {
			return err
		}
	}
	return p.shipArtifacts(ctx, shipment, &f.Step)
}

func (p *Preparer) shipArtifacts(ctx context.Context, shipment *history.Shipment, step *flow.Step) (err error) {
	for _, e := range entriesOf(step) {
		if _, shipped := shipment.Artifacts[e.key]; shipped || !p.isLocal(e) {
			continue
		}
		if shipment.Artifacts[e.key], err = p.stager.Stage(ctx, p.submission.Flow.Dir, &e.step); err != nil {
			return err
		}
	}
	return nil
}
