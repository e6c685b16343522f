package bootstrap_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/bootstrap"
	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/steps"
)

// host is a machine whose actions append to the file $TRACE.
type host struct {
	*testing.T
	dir string
}

func (h host) node() *bootstrap.Node {
	return bootstrap.NewNode(h.dir+"/node", staging.NewCache(local.NewStore(), h.dir+"/cache", 0))
}

func (h host) env() []string { return append(os.Environ(), "TRACE="+h.dir+"/trace") }

func (h host) traced(want string) {
	h.Helper()
	if got, _ := os.ReadFile(h.dir + "/trace"); string(got) != want {
		h.Errorf("the actions wrote %q, want %q", got, want)
	}
}

func (h host) stage(script string) []steps.Artifact {
	h.Helper()
	if err := os.WriteFile(h.dir+"/install.sh", []byte("#!/bin/sh\n"+script), 0o644); err != nil {
		h.Fatal(err)
	}
	step := &flow.Step{Resources: flow.Resources{Files: []string{"install.sh"}}}
	artifacts, err := staging.NewStager(local.NewStore(), h.TempDir(), flow.Staging{}).Stage(h.Context(), h.dir, step)
	if err != nil {
		h.Fatal(err)
	}
	return artifacts
}

func action(name, line string) flow.Action {
	return flow.Action{Name: name, Run: flow.Command{Shell: line}}
}

func TestEachDistinctBootstrapRunsOncePerHost(t *testing.T) {
	h := host{t, t.TempDir()}
	warm := h.node()
	apply := func(b steps.Bootstrap) {
		var workers sync.WaitGroup
		for _, node := range []*bootstrap.Node{warm, warm, h.node(), h.node()} {
			workers.Go(func() {
				if err := node.Apply(t.Context(), b, h.env(), io.Discard); err != nil {
					t.Error(err)
				}
			})
		}
		workers.Wait()
	}
	b := steps.Bootstrap{
		Actions:   []flow.Action{action("install", "./install.sh"), action("after", `printf "$WHO " >> $TRACE`)},
		Env:       map[string]string{"WHO": "a"},
		Artifacts: h.stage("printf 1 >> $TRACE"),
	}
	apply(b)
	b.Artifacts = h.stage("printf 1 >> $TRACE")
	apply(b)
	h.traced("1a ")
	b.Artifacts = h.stage("printf 2 >> $TRACE")
	apply(b)
	b.Env = map[string]string{"WHO": "b"}
	apply(b)
	b.Actions = b.Actions[:1]
	apply(b)
	h.traced("1a 2a 2b 2")
}

func TestAFailureStopsTheRestAndIsRememberedForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := host{t, t.TempDir()}
		node := h.node()
		b := steps.Bootstrap{Actions: []flow.Action{
			action("packages", "printf 1 >> $TRACE; echo fetching\n[ -e $TRACE.fixed ] || (echo no mirror >&2; exit 7)\nprintf 3 >> $TRACE"),
			action("later", "printf 4 >> $TRACE"),
		}}
		want := task.Failure{Class: task.Declined, Message: `bootstrap action "packages" exited with code 7`, Stderr: "fetching\nno mirror"}
		var log bytes.Buffer
		for range 2 {
			err := node.Apply(t.Context(), b, h.env(), &log)
			if got, ok := errors.AsType[*task.Failure](err); !ok || got.Class != want.Class || got.Message != want.Message || got.Stderr != want.Stderr {
				t.Errorf("got %#v", err)
			}
		}
		if h.traced("1"); log.String() != want.Stderr+"\n" {
			t.Errorf("logged %q", &log)
		}
		time.Sleep(time.Minute)
		if err := errors.Join(os.WriteFile(h.dir+"/trace.fixed", nil, 0o644), node.Apply(t.Context(), b, h.env(), &log)); err != nil {
			t.Error(err)
		}
		h.traced("1134")
	})
}

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(data []byte) (int, error) {
	cancel()
	return len(data), nil
}

func TestACancelledBootstrapIsNeitherDoneNorFailed(t *testing.T) {
	h := host{t, t.TempDir()}
	node := h.node()
	b := steps.Bootstrap{Actions: []flow.Action{action("slow", "[ -e $TRACE ] || { touch $TRACE; echo begun; sleep 60; }; printf done >> $TRACE")}}
	ctx, cancel := context.WithCancel(t.Context())
	if err := node.Apply(ctx, b, h.env(), cancelOnWrite(cancel)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if err := node.Apply(t.Context(), b, h.env(), io.Discard); err != nil {
		t.Error(err)
	}
	h.traced("done")
}
