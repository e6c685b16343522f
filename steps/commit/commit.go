// Package commit turns the parts that a job's winning attempts wrote into an output
// folder, so that _SUCCESS appears last and only over complete output.
//
// A local output is assembled beside its place and renamed into it. An output on S3
// changes object by object under a claim; remote.go says what makes that safe.
package commit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// The files that a commit keeps in an output besides its parts.
const (
	// SuccessName is the empty file that marks an output as complete.
	SuccessName = "_SUCCESS"
	// ClaimName is in an output on S3 while a commit is changing it.
	ClaimName = "_jobflow_claim"
	// manifestName lists the parts whose names do not show that a job wrote them.
	manifestName = ".jobflow-manifest"
)

// width is how many files a commit works on at once.
const width = 32

// Target is the folder that a job's parts go to.
type Target struct {
	Path     string
	IfExists flow.IfExists
	// Scratch marks a folder under the root that only this job ever writes. It takes no
	// claim and no journal entry, and on S3 it gets _SUCCESS only if it has no parts.
	Scratch bool
	// Owner is the job's id, which no other job has.
	Owner string
}

// MissingError reports parts that are gone. The tasks that wrote them must run again.
type MissingError struct{ Names []string }

func (e *MissingError) Error() string {
	if len(e.Names) > 3 {
		return fmt.Sprintf("%s and %d more parts were lost before the commit", strings.Join(e.Names[:3], ", "), len(e.Names)-3)
	}
	return strings.Join(e.Names, ", ") + ": lost before the commit"
}

// Check reports whether a job may write to the target, or should be skipped. It
// changes nothing, and Run checks again.
func Check(ctx context.Context, store infra.Store, target Target) (skip bool, err error) {
	switch {
	case target.Scratch:
		return false, nil
	case infra.IsRemote(target.Path):
		return checkRemote(ctx, store, target)
	}
	return checkLocal(ctx, store, target)
}

// Run commits parts to the target.
//
// Before its first irreversible act it calls journal with a record of its intent, and
// stops if that fails: the journal is what fences off a coordinator that was replaced.
// After a crash or an error, call it again with the last intent as begun, and it rolls
// forward. It may then call journal again; the latest intent is the one to keep.
//
// Parts that are gone give a *MissingError. Call it again when they have been remade.
func Run(ctx context.Context, store infra.Store, target Target, parts []task.Part, begun json.RawMessage, journal func(intent json.RawMessage) error) error {
	parts, bundles, err := unbundle(ctx, store, parts)
	if err != nil {
		return err
	}
	if parts, err = withManifest(parts); err != nil {
		return fmt.Errorf("output %s: %w", target.Path, err)
	}
	c := commit{store: store, target: target, parts: parts, bundles: bundles, journal: journal, copies: newTurns()}
	if len(begun) > 0 {
		if c.intent, err = task.Decode[intent](begun); err != nil {
			return fmt.Errorf("the record of the commit to %s: %w", target.Path, err)
		}
	}
	switch {
	case !infra.IsRemote(target.Path):
		return c.runLocal(ctx)
	case target.Scratch:
		return c.runRemoteScratch(ctx)
	}
	return c.runRemote(ctx)
}

// Abandon drops what a job that will not finish left at its target before that time:
// pending uploads, temporary folders and its claim. The claim on a half-changed output
// stays, since it warns readers off; it keeps no job from replacing the output.
func Abandon(ctx context.Context, store infra.Store, target Target, before time.Time) error {
	if infra.IsRemote(target.Path) {
		return abandonRemote(ctx, store, target, before)
	}
	return abandonLocal(target)
}

// Drop aborts the pending uploads of an attempt that lost. Run does so for those
// that it finds; this is for an attempt that ends after the commit.
func Drop(ctx context.Context, store infra.Store, parts []task.Part) error {
	parts, _, err := unbundle(ctx, store, parts)
	if err != nil {
		return err
	}
	return abort(ctx, store, uploadsOf(parts))
}

// commit is one call of Run.
type commit struct {
	store  infra.Store
	target Target
	parts  []task.Part
	// bundles gives, for each part that came in a bundle, the name by which the caller knows it.
	bundles map[string]string
	intent  intent
	journal func(json.RawMessage) error
	copies  turns
}

// intent is what a repeated commit needs to know of the one before.
type intent struct {
	// Stamp is the version of the _SUCCESS file in an assembled local folder.
	Stamp string `json:"stamp,omitempty"`
	// Success is the upload that becomes _SUCCESS on S3.
	Success *infra.Upload `json:"success,omitempty"`
	// Old holds the version of each object to be replaced or removed on S3, by name.
	Old map[string]string `json:"old,omitempty"`
}

func (c *commit) record(next intent) error {
	data, err := task.Encode(next)
	if err != nil {
		return err
	}
	if err := c.journal(data); err != nil {
		return err
	}
	c.intent = next
	return nil
}

// each calls do for every item, several at once, and starts no more after a failure.
// Calls under way are left to end, so that what they did is known.
func each[T any](items []T, do func(index int, item T) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(width)
	for i, item := range items {
		if failed.Err() != nil {
			break
		}
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}

// together runs calls at once. The first runs on the caller's goroutine, and its error comes first.
func together(first func() error, others ...func() error) error {
	var group errgroup.Group
	for _, call := range others {
		group.Go(call)
	}
	err := first()
	if other := group.Wait(); err == nil {
		return other
	}
	return err
}

// missing returns a *MissingError for the parts that are marked, if any is.
func (c *commit) missing(gone []bool) error {
	var names []string
	for i, part := range c.parts {
		if gone[i] {
			names = append(names, cmp.Or(c.bundles[part.Name], part.Name))
		}
	}
	if names == nil {
		return nil
	}
	return &MissingError{slices.Compact(names)}
}

// isGone reports whether reading a part's object failed because it is no longer what was written.
func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, infra.ErrChanged)
}

// tidyContext gives cleaning up a little time, even after a cancellation.
func tidyContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
}
