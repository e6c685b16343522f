package fakeemr

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/semaphore"

	"github.com/jobflow/jobflow/infra"
)

// cluster is guarded by its server's mutex.
type cluster struct {
	Cluster
	name   string
	reason reason
	steps  []*step
	dir    string
	// ctx ends with the cluster.
	ctx  context.Context
	stop context.CancelFunc
	// ready is closed when the bootstrap has ended.
	ready chan struct{}
	slots *semaphore.Weighted
}

type step struct {
	Step
	cancel context.CancelFunc
}

func (c *cluster) summary() summary { return summary{c.ID, c.name, status{c.State, c.reason}} }

func (c *cluster) end(state, code, message string) {
	if c.ctx.Err() == nil {
		c.State, c.reason = state, reason{code, message}
		c.stop()
	}
}

func (s *Server) launch(in request) *cluster {
	id := fmt.Sprintf("j-%013d", len(s.clusters)+1)
	c := &cluster{
		Cluster: Cluster{ID: id, State: "BOOTSTRAPPING", Request: in.raw},
		name:    in.Name, dir: filepath.Join(s.dir, id),
		ready: make(chan struct{}), slots: semaphore.NewWeighted(int64(max(1, in.StepConcurrencyLevel))),
	}
	c.ctx, c.stop = context.WithCancel(s.ctx)
	s.clusters = append(s.clusters, c)
	if s.failBootstrap {
		s.failBootstrap = false
		c.end("TERMINATED_WITH_ERRORS", "BOOTSTRAP_FAILURE", "On the primary instance, a bootstrap action timed out")
	}
	s.running.Go(func() {
		defer close(c.ready)
		allocations, err := s.bootstrap(c, in)
		s.mu.Lock()
		defer s.mu.Unlock()
		if err != nil {
			c.end("TERMINATED_WITH_ERRORS", "BOOTSTRAP_FAILURE", "On the primary instance, "+err.Error())
		} else if c.ctx.Err() == nil {
			c.State, c.Allocations = "WAITING", allocations
		}
	})
	return c
}

// bootstrap runs the actions, and returns the allocation file that the configurations name, if any.
func (s *Server) bootstrap(c *cluster, in request) (allocations string, err error) {
	if err := os.Mkdir(c.dir, 0o700); err != nil {
		return "", err
	}
	var file string
	for _, configuration := range in.Configurations {
		if name, ok := configuration.Properties["yarn.scheduler.fair.allocation.file"]; ok {
			file = name
			// It lies outside the test's own folder.
			defer func() { _ = os.Remove(name) }()
		}
	}
	for i, action := range in.BootstrapActions {
		if err := s.runAction(c, action.ScriptBootstrapAction.Path, action.ScriptBootstrapAction.Args); err != nil {
			return "", fmt.Errorf("bootstrap action %d returned a non-zero return code", i+1)
		}
	}
	if file == "" {
		return "", nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	return string(data), xml.Unmarshal(data, &struct{}{})
}

func (s *Server) runAction(c *cluster, location string, args []string) error {
	script, _, err := infra.ReadAll(c.ctx, s.config.Store, location)
	if err != nil {
		return err
	}
	program := filepath.Join(c.dir, filepath.Base(location))
	return errors.Join(os.WriteFile(program, script, 0o700), s.run(c.ctx, c, append([]string{program}, args...)))
}

func (s *Server) addStep(c *cluster, name string, args []string) string {
	ctx, cancel := context.WithCancel(c.ctx)
	added := &step{Step{fmt.Sprintf("s-%s%04d", c.ID[len(c.ID)-4:], len(c.steps)+1), name, "PENDING", args}, cancel}
	c.steps = append(c.steps, added)
	enter := func(state string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		added.State = state
	}
	s.running.Go(func() {
		defer cancel()
		<-c.ready
		err := c.slots.Acquire(ctx, 1)
		if err == nil {
			defer c.slots.Release(1)
			enter("RUNNING")
			err = s.run(ctx, c, args)
		}
		switch {
		case err == nil:
			enter("COMPLETED")
		case ctx.Err() != nil:
			enter("CANCELLED")
		default:
			enter("FAILED")
		}
	})
	return added.ID
}
