package stack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
)

// Absent is the state of a stack that does not exist.
const Absent = "ABSENT"

// Status describes a stack and its fleet.
type Status struct {
	ID
	Stack  string `json:"stack"`
	Region string `json:"region"`
	// State is CloudFormation's, or Absent.
	State    string    `json:"state"`
	Root     string    `json:"root,omitempty"`
	Settings *Settings `json:"settings,omitempty"`
	Group    string    `json:"group,omitempty"`
	// Desired is how many machines the group is asked for.
	Desired  int       `json:"desired"`
	Machines []Machine `json:"machines"`
	EMR      *EMR      `json:"emr,omitempty"`
	// Problems explains a failed stack, launch or machine.
	Problems []string `json:"problems,omitempty"`
}

// EMR holds what a cluster needs of a stack, under the keys of a flow's emr block.
type EMR struct {
	ServiceRole  string `json:"service_role"`
	InstanceRole string `json:"instance_role"`
	Subnet       string `json:"subnet,omitempty"`
}

// Stack is a handle on one stack, which need not exist.
type Stack struct {
	id        ID
	cfg       aws.Config
	store     infra.Store
	queues    infra.Queues
	formation formation
	groups    groups
	say       func(string)
}

// New makes no request. say is told of progress.
func New(cfg aws.Config, store infra.Store, queues infra.Queues, id ID, say func(string)) (*Stack, error) {
	if err := id.check(); err != nil {
		return nil, refusal{err}
	}
	service := awsconfig.NewService("CloudFormation", cfg)
	return &Stack{
		id: id, cfg: cfg, store: store, queues: queues, groups: newGroups(cfg), say: say,
		formation: formation{cloudformation.NewFromConfig(direct(cfg, service)), service, id.stackName(), say},
	}, nil
}

// designOf refuses a stack that only shares this one's name.
func (s *Stack) designOf(found *types.Stack) (design, error) {
	var encoded string
	for _, parameter := range found.Parameters {
		if aws.ToString(parameter.ParameterKey) == designParameter {
			encoded = aws.ToString(parameter.ParameterValue)
		}
	}
	d, err := task.Decode[design]([]byte(encoded))
	if _, newer := errors.AsType[*task.NewerFormatError](err); newer {
		return d, refusal{fmt.Errorf("the stack %s was %w", s.formation.name, err)}
	} else if err != nil || d.ID != s.id || d.Settings.check() != nil {
		return d, refusal{fmt.Errorf("the stack %s was not made by jobflow for this name and fleet: give another --name", s.formation.name)}
	}
	return d, nil
}

// Status changes nothing.
func (s *Stack) Status(ctx context.Context) (Status, error) {
	status := s.absent()
	found, err := s.formation.describe(ctx)
	if err != nil || found == nil {
		return status, err
	}
	d, err := s.designOf(found)
	if err != nil {
		return status, err
	}
	d.Slots = d.slots()
	status.State, status.Root, status.Settings, status.EMR = string(found.StackStatus), string(d.root()), &d.Settings, emrOf(found)
	if stillborn(found) || broken(found) || found.StackStatus == types.StackStatusUpdateRollbackComplete {
		status.Problems = append(status.Problems, s.formation.failure(ctx, found).Error())
	}
	g, err := s.groups.describe(ctx, s.cfg.Region, d.group())
	if err != nil || g == nil {
		return status, err
	}
	status.Group, status.Desired, status.Machines = g.name, g.desired, append(status.Machines, g.machines...)
	if err := g.launchFailure(ctx); err != nil {
		status.Problems = append(status.Problems, err.Error())
	}
	failures, err := recentFailures(ctx, s.store, d.root(), d.Fleet)
	for _, report := range failures[max(0, len(failures)-failureLimit):] {
		status.Problems = append(status.Problems, readFailure(ctx, s.store, report))
	}
	return status, err
}

func (s *Stack) absent() Status {
	return Status{ID: s.id, Stack: s.formation.name, Region: s.cfg.Region, State: Absent, Machines: []Machine{}}
}

// stillborn reports whether a stack failed when it was first made. It can only be deleted.
func stillborn(found *types.Stack) bool {
	return slices.Contains([]types.StackStatus{
		types.StackStatusRollbackComplete, types.StackStatusRollbackFailed, types.StackStatusCreateFailed,
	}, found.StackStatus)
}

// broken reports whether a stack that has been in use can no longer be updated.
func broken(found *types.Stack) bool {
	return slices.Contains([]types.StackStatus{
		types.StackStatusDeleteFailed, types.StackStatusUpdateRollbackFailed, types.StackStatusUpdateFailed,
	}, found.StackStatus)
}

func emrOf(found *types.Stack) *EMR {
	outputs := map[string]string{}
	for _, output := range found.Outputs {
		outputs[aws.ToString(output.OutputKey)] = aws.ToString(output.OutputValue)
	}
	if outputs["EMRServiceRole"] == "" {
		return nil
	}
	return &EMR{outputs["EMRServiceRole"], outputs["EMRInstanceRole"], outputs["EMRSubnet"]}
}

// Down ends the machines and deletes the stack. The bucket and its data stay, and the status
// names their root. A fleet that runs are using is refused, unless force is set.
func (s *Stack) Down(ctx context.Context, force bool) (Status, error) {
	status := s.absent()
	found, err := s.formation.settle(ctx)
	if err != nil || found == nil {
		return status, err
	}
	d, err := s.designOf(found)
	if err != nil {
		return status, err
	}
	// The bucket may never have been made, or may have been removed by hand.
	if exists, err := s.bucketExists(ctx, d.Bucket, nil); err != nil && !force {
		return status, err
	} else if exists {
		if err := s.withdraw(ctx, d, force); err != nil {
			return status, err
		}
		status.Root = string(d.root())
	}
	if err := s.endMachines(ctx, d); err != nil {
		return status, err
	}
	return status, s.formation.remove(ctx)
}

// withdraw stops coordinators from growing the fleet.
func (s *Stack) withdraw(ctx context.Context, d design, force bool) error {
	census, err := fleet.Take(ctx, s.store, d.root())
	if err != nil {
		return err
	}
	for _, run := range census.Runs {
		if run.Fleet == d.Fleet && run.Demand > 0 && !force {
			return refusal{fmt.Errorf("the run %s is using the fleet %s: let it end, or give --force and resume it later", run.ID, d.Fleet)}
		}
	}
	return s.store.Delete(ctx, infra.Object{Path: recordPath(d.root(), d.Fleet)})
}

// endMachines empties the group: CloudFormation would wait for its protected machines.
func (s *Stack) endMachines(ctx context.Context, d design) error {
	for round := 0; ; round++ {
		g, err := s.groups.describe(ctx, s.cfg.Region, d.group())
		if err != nil || g == nil || g.desired == 0 && len(g.machines) == 0 {
			return err
		}
		if round == 0 {
			s.say("ending the fleet's machines")
		} else if err := infra.Sleep(ctx, pollInterval); err != nil {
			return err
		}
		if err := g.end(ctx); err != nil {
			return err
		}
	}
}
