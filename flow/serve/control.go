package serve

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/ticks"
)

// Status is how a server stood after its last pass. It is for reading only.
type Status struct {
	Passed   time.Time    `json:"passed"`
	Flows    []FlowStatus `json:"flows"`
	Problems []Problem    `json:"problems"`
	// Running counts the runs that it coordinates, and Adopted those that it has taken over since it started.
	Running int `json:"running"`
	MaxRuns int `json:"max_runs"`
	Adopted int `json:"adopted"`
}

// FlowStatus is how one flow's schedules stand.
type FlowStatus struct {
	Name string `json:"name"`
	File string `json:"file"`
	// Params holds what a run is given unless told otherwise; nil marks a param that must be.
	Params    map[string]*string `json:"params,omitempty"`
	Schedules []ticks.Standing   `json:"schedules,omitempty"`
	// Started and Skipped count this server's ticks.
	Started int `json:"started"`
	Skipped int `json:"skipped"`
	// Error says why the last pass could not fire them.
	Error string `json:"error,omitempty"`
}

// Status returns how the server stands.
func (s *Server) Status() Status {
	s.mu.Lock()
	status := s.status
	s.mu.Unlock()
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	status.Running, status.MaxRuns, status.Adopted = len(s.host.active), s.host.most, s.host.adopted
	return status
}

// RunNow starts a served flow, or some of its steps, and returns the run's id. The run is no tick.
func (s *Server) RunNow(name string, steps []string, params map[string]string) (string, error) {
	v := s.version(name)
	if v == nil {
		return "", fmt.Errorf("this server has no flow %q", name)
	}
	order := Order{Flow: v.flow, File: v.file, ID: s.host.newID(), Steps: steps, Params: maps.Clone(v.params)}
	maps.Copy(order.Params, params)
	return order.ID, s.begin(order.ID, name, func() (Wait, error) { return s.config.Runner.Start(s.host.ctx, order) })
}

// Resume takes a run that failed, was cancelled or lost its coordinator up again, in this server.
func (s *Server) Resume(ctx context.Context, head journal.Head) error {
	if !head.State.Ended() && !head.Abandoned {
		return fmt.Errorf("run %s is still running", head.ID)
	}
	run, _, err := journal.Load(ctx, s.config.Store, s.config.Root, head.ID)
	if err != nil {
		return err
	} else if err := checkFit(&run.Submission); err != nil {
		return fmt.Errorf("run %s %w; use jobflow resume where it can", head.ID, err)
	}
	return s.begin(head.ID, head.Name, func() (Wait, error) { return s.config.Runner.Resume(s.host.ctx, head.ID) })
}

// begin takes a run on for someone who waits to hear whether it began.
func (s *Server) begin(id, name string, begin func() (Wait, error)) error {
	if all, _ := s.host.load(name); all >= s.host.most {
		return fmt.Errorf("this server has %d runs going, which is its --max-runs: try again when one has ended", all)
	} else if !s.host.enter(id, name) {
		return errors.New("this server is still busy with the run, or is stopping: try again in a moment")
	}
	wait, err := begin()
	if err != nil {
		s.host.leave(id)
		return err
	}
	s.config.Log.Info("run started on request", "flow", name, "run", id)
	go func() {
		defer s.host.leave(id)
		s.host.follow(id, name, wait)
	}()
	return nil
}
