// Package client runs flows and looks after their runs, for the jobflow command and
// for Go programs. With package flow, it is jobflow's Go API.
package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/jobflow/jobflow/bootstrap"
	"github.com/jobflow/jobflow/bootstrap/executor"
	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/coordinator"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/command"
	"github.com/jobflow/jobflow/steps/mapreduce"
	"github.com/jobflow/jobflow/steps/process"
)

// What is known of a run, and who follows it.
type (
	// Run is the state of a run and of its steps.
	Run = history.Run
	// Step is the state of a step, round or item.
	Step = history.Step
	// Head is a run in brief.
	Head = journal.Head
	// Observer follows a run that this process coordinates.
	Observer = coordinator.Observer
)

// Options configures a Client. The zero value is the local engine with its usual root.
type Options struct {
	// Root is a folder or s3://bucket/prefix. Empty means FindRoot's default.
	Root string
	// Slots is how many tasks run at once on this machine; 0 means its CPUs. Under an
	// S3 root only a number above 0 lets this machine take a fleet's tasks.
	Slots int
	// Lease is how long this process may be silent before others take its work over.
	Lease time.Duration
	// Stdout and Stderr are given what command steps print on this machine.
	Stdout, Stderr io.Writer
}

// Client works with one root. It is safe for concurrent use.
type Client struct {
	options Options
	root    layout.Root
	*services
	kinds steps.Kinds

	hosting sync.Mutex
	host    *executor.Executor
}

// Open returns a client. It makes no request and writes nothing.
func Open(ctx context.Context, options Options) (*Client, error) {
	root, err := FindRoot(options.Root, nil)
	if err != nil {
		return nil, err
	}
	services, err := connect(ctx, infra.IsRemote(root))
	if err != nil {
		return nil, err
	}
	c := &Client{options: options, root: layout.Root(root), services: services}
	c.kinds = steps.Kinds{MapReduce: mapreduce.New(c.store), Command: command.New(c.store)}
	return c, nil
}

// Root returns the location of the client's root.
func (c *Client) Root() string { return string(c.root) }

// Close removes this process's working folder. Call it when its runs have ended.
func (c *Client) Close() {
	c.hosting.Lock()
	defer c.hosting.Unlock()
	if c.host != nil {
		c.host.Space.Close()
		c.host = nil
	}
}

// FindRoot returns the root to use: the given one, else $JOBFLOW_ROOT, else the
// flow's staging.root if there is a flow, else $XDG_STATE_HOME/jobflow.
func FindRoot(given string, f *flow.Flow) (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	switch root := cmp.Or(given, os.Getenv("JOBFLOW_ROOT")); {
	case root != "":
		return infra.Locate(dir, root)
	case f != nil && f.Staging.Root != "":
		return infra.Locate(cmp.Or(f.Dir, dir), f.Staging.Root)
	case filepath.IsAbs(os.Getenv("XDG_STATE_HOME")):
		return filepath.Join(os.Getenv("XDG_STATE_HOME"), "jobflow"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w, so there is no default root: set JOBFLOW_ROOT", err)
	}
	return filepath.Join(home, ".local", "state", "jobflow"), nil
}

// executor returns an executor of this machine's own, for the caller to adjust.
func (c *Client) executor(ctx context.Context) (*executor.Executor, error) {
	c.hosting.Lock()
	defer c.hosting.Unlock()
	if c.host == nil {
		dir, err := c.hostFolder()
		if err != nil {
			return nil, err
		}
		space, err := executor.OpenSpace(context.WithoutCancel(ctx), filepath.Join(dir, "work"))
		if err != nil {
			return nil, infra.DiskError(dir, err)
		}
		cache := staging.NewCache(c.store, filepath.Join(dir, "artifacts"), staging.DefaultCacheLimit)
		c.host = &executor.Executor{
			Name: fmt.Sprintf("%s-%d", hostName(), os.Getpid()), Store: c.store, Kinds: c.kinds,
			Cache: cache, Node: bootstrap.NewNode(filepath.Join(dir, "bootstrap"), cache), Space: space,
			Slots: cmp.Or(c.options.Slots, process.Cores()), Stdout: c.options.Stdout, Stderr: c.options.Stderr,
		}
	}
	host := *c.host
	return &host, nil
}

// hostFolder is where this machine keeps tasks' folders, its artifact cache and its record of bootstraps.
func (c *Client) hostFolder() (string, error) {
	if dir := os.Getenv("JOBFLOW_CACHE"); dir != "" {
		return filepath.Abs(dir)
	} else if !c.root.Remote() {
		return c.root.Join("hosts", hostName()), nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w, so tasks have no folder: set JOBFLOW_CACHE", err)
	}
	return filepath.Join(dir, "jobflow"), nil
}

func hostName() string {
	name, _ := os.Hostname()
	name, _, _ = strings.Cut(name, ".")
	return layout.Name(cmp.Or(name, "host"))
}

func userName() string {
	name := cmp.Or(os.Getenv("HADOOP_USER_NAME"), os.Getenv("USER"))
	if name == "" {
		if current, err := user.Current(); err == nil {
			name = current.Username
		}
	}
	return cmp.Or(strings.TrimLeft(layout.Name(name), "."), "user")
}

func (c *Client) office() coordinator.Office {
	return coordinator.Office{Root: c.root, Store: c.store, Queues: c.queues, Lease: cmp.Or(c.options.Lease, journal.DefaultLease)}
}
