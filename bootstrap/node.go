// Package bootstrap prepares a host for a flow's tasks.
package bootstrap

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/jobflow/jobflow/bootstrap/hostlock"
	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/process"
)

// backOff is how long a failed bootstrap is refused before it is tried again.
const backOff = time.Minute

// Node applies bootstraps to one host. It is safe for concurrent use, and several
// processes may share its folder.
type Node struct {
	dir   string
	cache *staging.Cache

	mu       sync.Mutex
	outcomes map[string]outcome
}

// outcome is how a bootstrap ended in this process. Success has no failure.
type outcome struct {
	failure *task.Failure
	at      time.Time
}

// marker is the file that says a bootstrap has been applied.
type marker struct {
	Actions []flow.Action `json:"actions"`
	Applied time.Time     `json:"applied"`
}

// NewNode returns the Node that keeps its records in dir.
func NewNode(dir string, cache *staging.Cache) *Node {
	return &Node{dir: dir, cache: cache, outcomes: map[string]outcome{}}
}

// Apply runs a bootstrap's actions in order, unless this host has done so before. They
// see env and then b.Env, and log takes their output. A failed action is a *task.Failure
// of Class Declined, and so is every call for the next minute.
func (n *Node) Apply(ctx context.Context, b steps.Bootstrap, env []string, log io.Writer) error {
	if len(b.Actions) == 0 {
		return nil
	}
	key := identity(b)
	return hostlock.Retry(ctx, func() error {
		if settled, err := n.settled(key); settled {
			return err
		}
		// One lock serves all bootstraps, because package managers fail when run side by side.
		lock, err := hostlock.Try(n.dir, hostlock.Exclusive)
		if err != nil {
			return err
		}
		defer lock.Release()
		if settled, err := n.settled(key); settled {
			return err
		}
		return n.record(key, b, n.run(ctx, b, env, log))
	})
}

// identity covers what the actions can see, and not where it was staged from or to.
func identity(b steps.Bootstrap) string {
	hash := sha256.New()
	for _, action := range b.Actions {
		_, _ = fmt.Fprintf(hash, "run %q %q %q\n", action.Name, action.Run.Shell, action.Run.Args)
	}
	_, _ = fmt.Fprintf(hash, "env %q\n", b.Env)
	for _, a := range b.Artifacts {
		_, _ = fmt.Fprintf(hash, "file %q %s %t %t\n", a.Name, a.SHA256, a.Unpacked(), a.Executable)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func (n *Node) markerPath(key string) string { return filepath.Join(n.dir, key+".applied") }

// settled reports whether a bootstrap has been applied, or else has failed lately.
func (n *Node) settled(key string) (bool, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	last, known := n.outcomes[key]
	if known && last.failure == nil {
		return true, nil
	}
	if _, err := os.Stat(n.markerPath(key)); err == nil {
		n.outcomes[key] = outcome{}
		return true, nil
	}
	if known && time.Since(last.at) < backOff {
		return true, task.FailureOf(last.failure, task.Declined)
	}
	return false, nil
}

// record remembers success for the host, and an action's failure for this process.
func (n *Node) record(key string, b steps.Bootstrap, result error) error {
	if failure, ok := errors.AsType[*task.Failure](result); ok && failure.Class == task.Declined {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.outcomes[key] = outcome{task.FailureOf(failure, task.Declined), time.Now()}
	}
	if result != nil {
		return result
	}
	encoded, err := task.Encode(marker{b.Actions, time.Now()})
	if err != nil {
		return err
	}
	return os.WriteFile(n.markerPath(key), encoded, 0o600)
}

func (n *Node) run(ctx context.Context, b steps.Bootstrap, env []string, log io.Writer) error {
	// Under the lock, one folder does for all, and what a killed process left is cleared.
	work := filepath.Join(n.dir, "work")
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o700)); err != nil {
		return fmt.Errorf("prepare the bootstrap's folder: %w", err)
	}
	defer func() { _ = os.RemoveAll(work) }()
	release, err := n.cache.Link(ctx, b.Artifacts, work)
	if err != nil {
		return err
	}
	defer release()
	env = slices.Clip(env)
	for _, name := range slices.Sorted(maps.Keys(b.Env)) {
		env = append(env, name+"="+b.Env[name])
	}
	for i, action := range b.Actions {
		name := fmt.Sprintf("bootstrap action %q", cmp.Or(action.Name, fmt.Sprint(i+1)))
		_, err := process.Run(ctx, process.Spec{Name: name, Command: action.Run, Dir: work, Env: env, Log: log, LogStdout: true})
		if failure, ok := errors.AsType[*task.Failure](err); ok && ctx.Err() == nil {
			failure.Class = task.Declined
		}
		if err != nil {
			return err
		}
	}
	return nil
}
