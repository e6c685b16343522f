package prepare

import (
	"context"
	"fmt"
	"strings"

	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/process"
)

// entry is one thing that a step stages, as a step that stages nothing else.
type entry struct {
	key, written string
	step         flow.Step
}

func entriesOf(step *flow.Step) []entry {
	var entries []entry
	add := func(role steps.Role, written string, alone flow.Step) {
		entries = append(entries, entry{key: string(role) + " " + written, written: written, step: alone})
	}
	for _, file := range step.Files {
		add(steps.RoleFile, file, flow.Step{Resources: flow.Resources{Files: []string{file}}})
	}
	for _, archive := range step.Archives {
		add(steps.RoleArchive, archive, flow.Step{Resources: flow.Resources{Archives: []string{archive}}})
	}
	for _, jar := range step.Libjars {
		add(steps.RoleLibjar, jar, flow.Step{Resources: flow.Resources{Libjars: []string{jar}}})
	}
	if step.Jar != nil {
		add(steps.RoleProgram, step.Jar.Path, flow.Step{Jar: step.Jar})
	} else if step.Spark != nil {
		add(steps.RoleProgram, step.Spark.App, flow.Step{Spark: step.Spark})
	}
	return entries
}

// location returns where an entry's bytes are, or "" if jobflow does not read them itself.
func (p *Preparer) location(e entry) string {
	written, _, _ := strings.Cut(e.written, "#")
	location, _ := infra.Locate(p.submission.Flow.Dir, written)
	return location
}

func (p *Preparer) isLocal(e entry) bool {
	location := p.location(e)
	return location != "" && !infra.IsRemote(location)
}

// RememberIn names a local folder in which the digests of large staged files outlive the run. Call it first.
func (p *Preparer) RememberIn(folder string) { p.stager.RememberIn(folder) }

// started returns when a step started, as far as its files go. Items start with the first of them.
func (p *Preparer) started(preparation *machine.Preparation) staging.Moment {
	if preparation.Among == "" {
		return p.stager.Now()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.firstItems[preparation.Among] == 0 {
		p.firstItems[preparation.Among] = p.stager.Now()
	}
	return p.firstItems[preparation.Among]
}

func (p *Preparer) artifacts(ctx context.Context, step *flow.Step, since staging.Moment) ([]steps.Artifact, error) {
	if p.submission.Shipped == nil {
		return p.stager.StageSince(ctx, p.submission.Flow.Dir, step, since)
	}
	var artifacts []steps.Artifact
	for _, e := range entriesOf(step) {
		staged, shipped := p.submission.Shipped.Artifacts[e.key]
		if !p.isLocal(e) {
			var err error
			if staged, err = p.stager.StageSince(ctx, p.submission.Flow.Dir, &e.step, since); err != nil {
				return nil, err
			}
		} else if !shipped {
			return nil, notShipped(e.written)
		}
		artifacts = append(artifacts, staged...)
	}
	return artifacts, nil
}

// checkScripts refuses a step whose commands run a file that is beside the flow but not staged.
func (p *Preparer) checkScripts(step *flow.Step, artifacts []steps.Artifact) error {
	names := make([]string, len(artifacts))
	for i, artifact := range artifacts {
		names[i] = artifact.Name
	}
	return process.CheckScripts(p.submission.Flow.Dir, step.Commands(), names)
}

func (p *Preparer) scope() expr.Scope {
	return expr.Scope{Params: p.submission.Params, RunID: p.run, RunTime: p.submission.Time}
}

// Bootstrap returns the flow's bootstrap, with its files staged. It is the same for the whole run.
func (p *Preparer) Bootstrap(ctx context.Context) (steps.Bootstrap, error) {
	p.bootstrapping.Lock()
	defer p.bootstrapping.Unlock()
	if p.bootstrap != nil {
		return *p.bootstrap, nil
	}
	bootstrap, err := p.bootstrapWith(func(step *flow.Step) ([]steps.Artifact, error) { return p.artifacts(ctx, step, p.stager.Now()) })
	if err == nil {
		p.bootstrap = &bootstrap
	}
	return bootstrap, err
}

func (p *Preparer) bootstrapWith(artifactsOf func(*flow.Step) ([]steps.Artifact, error)) (steps.Bootstrap, error) {
	f, scope := p.submission.Flow, p.scope()
	resources, err := f.Resolve(&scope)
	if err != nil {
		return steps.Bootstrap{}, err
	}
	artifacts, err := artifactsOf(&flow.Step{Resources: resources})
	if err != nil {
		return steps.Bootstrap{}, fmt.Errorf("bootstrap: %w", err)
	}
	return steps.Bootstrap{Actions: f.Bootstrap.Actions, Env: resources.Env, Artifacts: artifacts}, nil
}

// bootstraps reports whether the flow's actions precede a job. They are for the hosts that
// run tasks, which the submitter's is only under a local root.
func (p *Preparer) bootstraps(job *steps.Job) bool {
	return len(p.submission.Flow.Bootstrap.Actions) > 0 && !job.OnCluster && (!job.InPlace || !p.root.Remote())
}
