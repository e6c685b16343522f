package commit

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/infra"
)

// glanceLimit is how many files of other than standard names Check lists before it asks
// whether a job can have written them. A mistyped output may hold millions.
const glanceLimit = 2000

// listRemote returns what an output on S3 holds, and whether a claim is there too. With
// glance set, it stops early in a large folder that is plainly not a job's.
func listRemote(ctx context.Context, store infra.Store, target Target, glance bool) (found occupant, claimed bool, err error) {
	found = occupant{folder: target.Path, files: map[string]infra.Object{}}
	others := 0
	for object, err := range store.List(ctx, target.Path, infra.Listing{}) {
		if err != nil {
			return found, false, err
		}
		name := nameIn(target.Path, object.Path)
		if name == ClaimName {
			claimed = true
			continue
		}
		found.files[name] = object
		if glance && !isStandard(name) {
			if others++; others == glanceLimit && found.isForeign(ctx, store) {
				break
			}
		}
	}
	return found, claimed, nil
}

// isForeign reports whether it is certain that nothing vouches for the folder's files.
// It then has noted _SUCCESS, which a listing that stops early might not reach.
func (o occupant) isForeign(ctx context.Context, store infra.Store) bool {
	for _, name := range []string{manifestName, ClaimName} {
		if _, err := store.Stat(ctx, infra.Join(o.folder, name)); !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	success, err := store.Stat(ctx, infra.Join(o.folder, SuccessName))
	if err == nil {
		o.files[SuccessName] = success
	}
	return err == nil || errors.Is(err, fs.ErrNotExist)
}

func checkRemote(ctx context.Context, store infra.Store, target Target) (skip bool, err error) {
	var found occupant
	var claimed bool
	err = together(
		func() (err error) { found, claimed, err = listRemote(ctx, store, target, true); return err },
		func() error { return checkNoObject(ctx, store, target) })
	if err != nil {
		return false, err
	}
	if !claimed {
		return found.admit(ctx, store, target)
	}
	current, err := readClaim(ctx, store, target.Path)
	if err != nil {
		return false, err
	}
	if current.object.Version == "" {
		// The listing was of a commit that has ended since.
		return checkRemote(ctx, store, target)
	}
	if current.live(store) && current.Holder != target.Owner && target.IfExists == flow.IfExistsSkip && !found.has(SuccessName) {
		// Whether to skip depends on how that commit ends; Run waits to see.
		return false, nil
	}
	found.vouched = current.Names
	return found.admit(ctx, store, current.policyFor(target))
}

// checkNoObject refuses an output whose own key is an object, which would hide the folder from readers.
func checkNoObject(ctx context.Context, store infra.Store, target Target) error {
	if _, key := infra.SplitRemote(target.Path); key == "" {
		return nil
	}
	_, err := store.Stat(ctx, target.Path)
	switch {
	case err == nil:
		return isFileError(target)
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission):
		// A policy that grants the folder's content need not grant its key.
		return nil
	}
	return err
}

func abandonRemote(ctx context.Context, store infra.Store, target Target, before time.Time) error {
	uploads, err := infra.Gather(store.Uploads(ctx, target.Path))
	if err != nil {
		return err
	}
	current, err := readClaim(ctx, store, target.Path)
	if err != nil {
		return err
	}
	if current.live(store) && current.Holder != target.Owner {
		// That commit needs its own uploads, and aborts the others.
		return nil
	}
	old := slices.DeleteFunc(slices.Clone(uploads), func(upload infra.Upload) bool { return upload.Started.After(before) })
	if err := abort(ctx, store, old); err != nil {
		return err
	}
	// While a begun commit may have uploads left, its claim tells the next one to fence them.
	if current.object.Version == "" || current.object.Modified.After(before) || current.Begun != "" && len(old) < len(uploads) {
		return nil
	}
	if whole, err := current.leftWhole(ctx, store, target.Path); err != nil || !whole {
		return err
	}
	if err := store.Delete(ctx, current.object); !errors.Is(err, infra.ErrChanged) {
		return err
	}
	return nil
}
