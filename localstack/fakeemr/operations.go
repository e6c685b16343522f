package fakeemr

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// EMR's limits.
const (
	maxActions     = 16
	maxActiveSteps = 256
	maxStepText    = 10240
	maxStepIDs     = 10
	pageSize       = 50
)

// request holds the fields of every operation's input.
type request struct {
	raw json.RawMessage

	Name, ServiceRole, JobFlowRole string
	StepConcurrencyLevel           int
	BootstrapActions               []struct {
		ScriptBootstrapAction struct {
			Path string
			Args []string
		}
	}
	Configurations []struct{ Properties map[string]string }

	Cluster  string   `json:"ClusterId"`
	JobFlow  string   `json:"JobFlowId"`
	JobFlows []string `json:"JobFlowIds"`
	StepIDs  []string `json:"StepIds"`
	Steps    []struct {
		Name, ActionOnFailure string
		HadoopJarStep         struct {
			Jar  string
			Args []string
		}
	}
	ClusterStates, StepStates []string
	Marker                    string
}

// reply holds the fields of every operation's output, and of an error.
type reply struct {
	JobFlow  string    `json:"JobFlowId,omitempty"`
	StepIDs  []string  `json:"StepIds,omitempty"`
	Cluster  *summary  `json:",omitempty"`
	Clusters []summary `json:",omitempty"`
	Steps    []summary `json:",omitempty"`
	Marker   string    `json:",omitempty"`
	Type     string    `json:"__type,omitempty"`
	Message  string    `json:"message,omitempty"`
}

type summary struct {
	ID     string `json:"Id"`
	Name   string
	Status status
}

type status struct {
	State             string
	StateChangeReason reason
}

type reason struct {
	Code    string `json:",omitempty"`
	Message string `json:",omitempty"`
}

func (s *Server) operate(operation string, in request) (out reply, err error) {
	switch operation {
	case "RunJobFlow":
		if in.Name == "" || in.ServiceRole == "" || in.JobFlowRole == "" || len(in.BootstrapActions) > maxActions {
			return out, errors.New("a cluster needs a name, two roles and at most 16 bootstrap actions")
		}
		return reply{JobFlow: s.launch(in).ID}, nil
	case "ListClusters":
		var all []summary
		for _, c := range slices.Backward(s.clusters) {
			all = append(all, c.summary())
		}
		out.Clusters, out.Marker = page(all, in.ClusterStates, in.Marker)
		return out, nil
	case "TerminateJobFlows":
		for _, id := range in.JobFlows {
			c, err := s.find(id)
			if err != nil {
				return out, err
			}
			c.end("TERMINATED", "USER_REQUEST", "Terminated by user request")
		}
		return out, nil
	}
	c, err := s.find(cmp.Or(in.Cluster, in.JobFlow))
	if err != nil {
		return out, err
	}
	switch operation {
	case "DescribeCluster":
		return reply{Cluster: new(c.summary())}, nil
	case "AddJobFlowSteps":
		return s.addSteps(c, in)
	case "ListSteps":
		return c.listSteps(in)
	case "CancelSteps":
		for _, step := range c.steps {
			if slices.Contains(in.StepIDs, step.ID) {
				step.cancel()
			}
		}
		return out, nil
	}
	return out, fmt.Errorf("this server has no operation %q", operation)
}

func (s *Server) addSteps(c *cluster, in request) (out reply, err error) {
	active := len(in.Steps)
	for _, step := range c.steps {
		if step.State == "PENDING" || step.State == "RUNNING" {
			active++
		}
	}
	switch {
	case c.ctx.Err() != nil:
		return out, errors.New("a job flow that is shutting down, terminated, or finished may not be modified")
	case active > maxActiveSteps:
		return out, fmt.Errorf("%s for cluster exceeded", "Maximum number of active steps (State = 'Running', 'Pending' or 'Cancel_Pending')")
	}
	for _, step := range in.Steps {
		jar := step.HadoopJarStep
		switch {
		case len(jar.Jar)+len(strings.Join(jar.Args, "")) > maxStepText:
			return out, fmt.Errorf("a step's strings total more than %d characters", maxStepText)
		case jar.Jar != "command-runner.jar" || len(jar.Args) == 0 || step.ActionOnFailure != "CONTINUE":
			return out, errors.New("this server runs only commands, by command-runner.jar, with the action CONTINUE")
		}
		out.StepIDs = append(out.StepIDs, s.addStep(c, step.Name, jar.Args))
	}
	return out, nil
}

func (c *cluster) listSteps(in request) (out reply, err error) {
	if len(in.StepIDs) > maxStepIDs {
		return out, fmt.Errorf("at most %d step ids may be listed", maxStepIDs)
	}
	var all []summary
	for _, step := range slices.Backward(c.steps) {
		if len(in.StepIDs) == 0 || slices.Contains(in.StepIDs, step.ID) {
			all = append(all, summary{step.ID, step.Name, status{State: step.State}})
		}
	}
	out.Steps, out.Marker = page(all, in.StepStates, in.Marker)
	return out, nil
}

func page(all []summary, states []string, marker string) (items []summary, next string) {
	all = slices.DeleteFunc(all, func(s summary) bool { return len(states) > 0 && !slices.Contains(states, s.Status.State) })
	start, _ := strconv.Atoi(marker) // No marker is the start.
	if all = all[min(start, len(all)):]; len(all) > pageSize {
		return all[:pageSize], strconv.Itoa(start + pageSize)
	}
	return all, ""
}
