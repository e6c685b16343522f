package cluster

import (
	"context"
	"errors"
)

// The errors of an API that are worth another call. Any other is a refusal.
var (
	// ErrThrottled is a call that was turned away for coming too soon.
	ErrThrottled = errors.New("throttled")
	// ErrNoReply is a call that may or may not have taken effect.
	ErrNoReply = errors.New("no usable reply")
	// ErrFull is a step that was turned away because the cluster has too many waiting.
	ErrFull = errors.New("too many active steps")
)

// API is what the engine needs of Amazon EMR. It never repeats a request by itself.
type API interface {
	StartCluster(ctx context.Context, request RunJobFlow) (id string, err error)
	// FindClusters returns the ids of the clusters of that name which have not begun to end.
	FindClusters(ctx context.Context, name string) ([]string, error)
	DescribeCluster(ctx context.Context, id string) (Status, error)
	EndClusters(ctx context.Context, ids []string) error
	AddStep(ctx context.Context, request AddJobFlowSteps) (id string, err error)
	// ListSteps returns one page, newest first, and the marker of the next.
	ListSteps(ctx context.Context, query StepQuery) (page []Status, marker string, err error)
	CancelSteps(ctx context.Context, cluster string, ids []string) error
}

// StepQuery selects a cluster's steps: those with the IDs (at most 10), those that have not ended, or all.
type StepQuery struct {
	Cluster string
	IDs     []string
	Active  bool
	Marker  string
}

// Status is the state of a cluster or a step, in EMR's words.
type Status struct {
	ID, Name, State string
	// Code and Reason say why it came to that state.
	Code, Reason string
}

func (s Status) ended() bool {
	switch s.State {
	case "TERMINATING", "TERMINATED", "TERMINATED_WITH_ERRORS", "COMPLETED", "CANCELLED", "FAILED", "INTERRUPTED":
		return true
	}
	return false
}

func (s Status) String() string {
	if s.Reason == "" {
		return s.State
	}
	return s.State + ": " + s.Reason
}

// RunJobFlow is the request that starts a cluster. Its JSON is EMR's own.
type RunJobFlow struct {
	Name                  string
	ReleaseLabel          string
	LogURI                string `json:"LogUri"`
	ServiceRole           string
	JobFlowRole           string
	Applications          []Application
	Instances             Instances
	StepConcurrencyLevel  int
	AutoTerminationPolicy struct{ IdleTimeout int }
	BootstrapActions      []BootstrapAction `json:",omitempty"`
	Configurations        []Configuration   `json:",omitempty"`
	Tags                  []Tag
}

// Application is a program that EMR installs.
type Application struct{ Name string }

// Instances describes a cluster's machines.
type Instances struct {
	InstanceGroups              []InstanceGroup
	KeepJobFlowAliveWhenNoSteps bool
	Subnet                      string `json:"Ec2SubnetId,omitempty"`
}

// InstanceGroup is a number of like machines.
type InstanceGroup struct {
	InstanceRole, InstanceType, Market string
	InstanceCount                      int
}

// BootstrapAction is a script that each machine runs before Hadoop starts.
type BootstrapAction struct {
	Name                  string
	ScriptBootstrapAction struct{ Path string }
}

// Configuration holds the properties for one of the cluster's configuration files.
type Configuration struct {
	Classification string
	Properties     map[string]string
}

// Tag labels a cluster and its machines.
type Tag struct{ Key, Value string }

// AddJobFlowSteps is the request that submits a step. Its JSON is EMR's own.
type AddJobFlowSteps struct {
	Cluster string `json:"JobFlowId"`
	Steps   []Step
}

// Step is a command for a cluster's primary machine.
type Step struct {
	Name            string
	ActionOnFailure string
	HadoopJarStep   struct {
		Jar  string
		Args []string
	}
}
