package commit

// S3 changes one key at a time, and a request from a frozen coordinator can arrive at any
// later moment. Conditions alone do not stop it, since equal bytes have equal ETags and a
// key can be absent twice. So a commit to S3 keeps three rules:
//
//   - Every write completes an upload that was pending before the claim was last renewed.
//     Whoever takes the claim over aborts those uploads first, and so no late write lands.
//   - An object is deleted by replacing it with a tombstone that is like no other object,
//     and deleting that by its ETag. So no late delete lands either.
//   - _SUCCESS goes first and comes back last.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// maxRounds bounds how often one commit starts over because of other writers.
const maxRounds = 50

func (c *commit) runRemote(ctx context.Context) error {
	var previous claim
	for n := 1; ; n++ {
		r := round{commit: c, previous: previous}
		err := r.run(ctx)
		if !errors.Is(err, errContended) {
			return err
		}
		if n == maxRounds {
			return fmt.Errorf("output %s: %w", c.target.Path, err)
		}
		if previous, err = c.awaitClaim(ctx); err != nil {
			return err
		}
	}
}

// round is one try at a commit, under one claim.
type round struct {
	*commit
	previous claim
	hold     *hold
	found    occupant
	// pending holds the uploads that were under the output when it was surveyed, by id.
	pending map[string]infra.Upload
	staging
	// placed marks the parts that an earlier round put in place.
	placed []bool
	// touched is set once the output may have changed.
	touched bool
}

func (r *round) run(ctx context.Context) error {
	err := r.prepare(ctx)
	if err == nil {
		err = r.decide(ctx)
	}
	if err == nil {
		return r.hold.release(ctx, false)
	}
	// What a failure here leaves behind goes with the next commit, or with gc.
	ctx, cancel := tidyContext(ctx)
	defer cancel()
	_ = abort(ctx, r.store, r.made)
	if r.hold != nil {
		_ = r.hold.release(ctx, r.touched || r.previous.Begun != "")
	}
	return err
}

// prepare takes the claim, looks at the output and stages the parts.
func (r *round) prepare(ctx context.Context) error {
	take := func() (err error) {
		r.hold, err = takeClaim(ctx, r.store, r.target, r.previous)
		return err
	}
	stage := func() error { return r.stageParts(ctx) }
	if r.previous.Begun == "" {
		// Staging hides behind the two round trips that the rest takes.
		return together(func() error {
			if err := take(); err != nil {
				return err
			}
			return r.survey(ctx)
		}, stage)
	}
	if err := take(); err != nil {
		return err
	}
	// An earlier holder might still complete its uploads, so they go before the survey.
	if err := r.abortOthers(ctx, uploadsOf(r.parts)); err != nil {
		return err
	}
	return together(func() error { return r.survey(ctx) }, stage)
}

func (r *round) survey(ctx context.Context) error {
	return together(
		func() (err error) { r.found, _, err = listRemote(ctx, r.store, r.target, false); return err },
		func() (err error) { r.pending, err = listPending(ctx, r.store, r.target.Path); return err })
}

// abortOthers aborts all the uploads under the output but those to keep.
func (r *round) abortOthers(ctx context.Context, keep []infra.Upload) error {
	pending, err := listPending(ctx, r.store, r.target.Path)
	others := except(pending, keep)
	if err != nil || len(others) == 0 {
		return err
	}
	// Without the claim, the listing might hold the uploads of its new holder.
	if err := r.hold.renew(ctx, nil); err != nil {
		return err
	}
	return abort(ctx, r.store, others)
}

// decide applies if_exists, and commits if there is anything left to do.
func (r *round) decide(ctx context.Context) error {
	if r.intent.Success != nil {
		finished, err := r.stands(ctx, SuccessName, *r.intent.Success)
		if err != nil {
			return err
		}
		if finished {
			return r.tidyFinished(ctx)
		}
	}
	r.found.vouched = slices.Clone(r.previous.Names)
	for name, version := range r.intent.Old {
		if r.found.files[name].Version == version {
			r.found.vouched = append(r.found.vouched, name)
		}
	}
	skip, err := r.found.admit(ctx, r.store, r.previous.policyFor(r.target))
	if err != nil && r.target.IfExists != flow.IfExistsOverwrite || skip {
		// The output is another run's for good, so nobody will complete these.
		return errors.Join(err, abort(ctx, r.store, slices.Concat(r.made, uploadsOf(r.parts))))
	}
	if err != nil {
		return err
	}
	if err := r.verify(ctx); err != nil {
		return err
	}
	if err := r.stageTombstones(ctx); err != nil {
		return err
	}
	if err := r.begin(ctx); err != nil {
		return err
	}
	return contention(r.apply(ctx))
}

// tidyFinished drops the uploads of the rounds that came after the one that finished.
func (r *round) tidyFinished(ctx context.Context) error {
	// A coordinator that was replaced long ago must not abort a later run's uploads.
	if err := r.record(r.intent); err != nil {
		return err
	}
	return r.abortOthers(ctx, nil)
}

// policyFor lets a job replace what its own unfinished commit wrote, whatever its if_exists.
func (c claim) policyFor(target Target) Target {
	if c.Begun != "" && c.Begun == target.Owner {
		target.IfExists = flow.IfExistsOverwrite
	}
	return target
}

// stands reports whether an upload has been completed, and its object is still there.
func (r *round) stands(ctx context.Context, name string, upload infra.Upload) (bool, error) {
	if !r.found.has(name) {
		return false, nil
	}
	object, err := r.store.Stat(ctx, upload.Path)
	return object.Token == upload.Token, contention(err)
}

// verify checks that each part that a task uploaded is still pending, or already in place.
func (r *round) verify(ctx context.Context) error {
	r.placed = make([]bool, len(r.parts))
	err := each(r.parts, func(i int, part task.Part) error {
		if part.Upload == nil {
			return nil
		}
		if _, pending := r.pending[part.Upload.ID]; pending {
			return nil
		}
		stands, err := r.stands(ctx, part.Name, *part.Upload)
		r.placed[i], r.gone[i] = stands, !stands
		return err
	})
	if err != nil {
		return err
	}
	return r.missing(r.gone)
}

// begin notes in the journal and in the claim that the output is about to change.
func (r *round) begin(ctx context.Context) error {
	next := intent{Success: &r.success, Old: map[string]string{}}
	for name, object := range r.found.files {
		next.Old[name] = object.Version
	}
	names := slices.Collect(maps.Keys(next.Old))
	for _, part := range r.parts {
		names = append(names, part.Name)
	}
	err := together(func() error { return r.record(next) }, func() error {
		return r.hold.renew(ctx, func(body *claimBody) {
			body.Begun, body.Names = r.target.Owner, slices.DeleteFunc(names, isStandard)
		})
	})
	r.touched = err == nil
	return err
}

// apply changes the output.
func (r *round) apply(ctx context.Context) error {
	if r.found.has(SuccessName) {
		if err := r.bury(ctx, SuccessName); err != nil {
			return err
		}
	}
	err := together(
		func() error { return each(r.parts, func(i int, _ task.Part) error { return r.place(ctx, i) }) },
		func() error { return each(r.stale(), func(_ int, name string) error { return r.bury(ctx, name) }) },
		func() error { return abort(ctx, r.store, r.unused()) },
		func() error { return r.abortStrays(ctx) })
	if err != nil {
		return err
	}
	_, err = r.store.CompleteUpload(ctx, r.success, infra.Write{IfAbsent: true})
	return err
}

func (r *round) place(ctx context.Context, i int) error {
	if r.placed[i] {
		return nil
	}
	_, err := r.store.CompleteUpload(ctx, r.uploads[i], over(r.found.files[r.parts[i].Name]))
	return err
}

// unused returns the uploads that will not be completed: those of losing attempts and
// racing runs, and a tombstone that found nothing to replace.
func (r *round) unused() []infra.Upload {
	all, used := maps.Clone(r.pending), append(slices.Clone(r.uploads), r.success)
	for name, tombstone := range r.tombstones {
		all[tombstone.ID] = tombstone
		if r.found.has(name) {
			used = append(used, tombstone)
		}
	}
	return except(all, used)
}

// abortStrays drops the uploads that began after the survey: those of late attempts, and
// any that staging began twice because a reply was lost.
func (r *round) abortStrays(ctx context.Context) error {
	known := slices.Concat(r.made, r.uploads, slices.Collect(maps.Values(r.pending)))
	return r.abortOthers(ctx, known)
}

// stale returns the old files that no new part replaces, other than _SUCCESS.
func (r *round) stale() []string {
	old := maps.Clone(r.found.files)
	delete(old, SuccessName)
	for _, part := range r.parts {
		delete(old, part.Name)
	}
	return slices.Sorted(maps.Keys(old))
}

func (r *round) bury(ctx context.Context, name string) error {
	tombstone, err := r.store.CompleteUpload(ctx, r.tombstones[name], over(r.found.files[name]))
	if err != nil {
		return err
	}
	return r.store.Delete(ctx, tombstone)
}
