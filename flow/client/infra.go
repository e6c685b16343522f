package client

import (
	"cmp"
	"context"
	"errors"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra/awsconfig"
	"github.com/jobflow/jobflow/infra/s3store"
	"github.com/jobflow/jobflow/infra/sqsqueue"
	"github.com/jobflow/jobflow/infra/stack"
)

// A bucket and a fleet of workers on AWS.
type (
	// Stack is a handle on a CloudFormation stack, which need not exist.
	Stack = stack.Stack
	// StackID names a stack. Empty fields mean "jobflow" and the default fleet.
	StackID = stack.ID
	// StackSettings describes a stack. Zero fields keep their present values.
	StackSettings = stack.Settings
	// StackChange is what is asked of a stack.
	StackChange = stack.Change
	// StackStatus describes a stack and its machines.
	StackStatus = stack.Status
)

// ErrStackRefused marks a Stack's error that came before anything was changed.
var ErrStackRefused = stack.ErrRefused

// StackDefaults returns the settings of a new stack, but for its bucket.
func StackDefaults() StackSettings { return stack.Defaults("") }

func withDefaults(id StackID) StackID {
	return StackID{Name: cmp.Or(id.Name, "jobflow"), Fleet: cmp.Or(id.Fleet, layout.DefaultFleet)}
}

// OpenStack reads the AWS settings. say is told of the stack's progress.
func OpenStack(ctx context.Context, id StackID, say func(string)) (*Stack, error) {
	config, err := awsconfig.Load(ctx)
	if err != nil {
		return nil, err
	}
	return stack.New(config, s3store.New(config), sqsqueue.New(config), withDefaults(id), say)
}

// StackTemplate returns the template that Up would apply. Without AWS settings it is that of a new stack.
func StackTemplate(ctx context.Context, id StackID, change StackChange, say func(string)) (string, error) {
	s, err := OpenStack(ctx, id, say)
	if err == nil {
		return s.Template(ctx, change)
	} else if errors.Is(err, ErrStackRefused) {
		return "", err
	}
	if change.Bucket == "" {
		say("the bucket's name, and the names that follow from it, are examples: give --bucket, or let jobflow ask AWS (" + err.Error() + ")")
	}
	return stack.Sketch(ctx, withDefaults(id), change, say)
}

// Recall is run by a stack's machine as it leaves. If it was the fleet's last, and a detached
// run is waiting, another machine is started.
func (c *Client) Recall(ctx context.Context, fleet string) (recalled bool, err error) {
	if c.scaler == nil {
		return false, errors.New("fleets need a root on S3: add --root s3://BUCKET/PREFIX")
	}
	return c.scaler.Recall(ctx, c.root, cmp.Or(fleet, layout.DefaultFleet), c.queues)
}

func (c *Client) grow(ctx context.Context, fleet string, slots int) (growing bool, err error) {
	if c.scaler == nil {
		return false, nil
	}
	return c.scaler.Grow(ctx, c.root, fleet, slots)
}

// withStackRoles gives a flow that names no EMR roles those that `infra up --emr` made, if it did.
func (c *Client) withStackRoles(ctx context.Context, f *flow.Flow, fleet string) (*flow.Flow, error) {
	if c.scaler == nil || f.EMR.Cluster != "" || f.EMR.ServiceRole != "" || f.EMR.InstanceRole != "" {
		return f, nil
	}
	made, err := c.scaler.EMR(ctx, c.root, fleet)
	if err != nil || made == nil {
		return f, err
	}
	filled := *f
	filled.EMR.ServiceRole, filled.EMR.InstanceRole, filled.EMR.Subnet = made.ServiceRole, made.InstanceRole, cmp.Or(f.EMR.Subnet, made.Subnet)
	return &filled, nil
}
