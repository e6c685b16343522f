package input

import (
	"context"
	"errors"
	"path"
	"time"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/commit"
)

// commitPatience is the longest pause for a commit to end; all the pauses take twice that.
const commitPatience = time.Second

const beingCommitted = "is being committed by a job: try again when it has finished, or resume its run if that was interrupted"

// marks holds the folders in which one listing saw a commit's claim, or _SUCCESS.
type marks struct {
	claims, successes map[string]bool
}

func marksIn(objects []infra.Object) marks {
	m := marks{map[string]bool{}, map[string]bool{}}
	for _, object := range objects {
		switch path.Base(object.Path) {
		case commit.ClaimName:
			m.claims[parent(object.Path)] = true
		case commit.SuccessName:
			m.successes[parent(object.Path)] = true
		}
	}
	return m
}

// settled refuses a folder that is being committed, itself or with one above it up to top.
func (m marks) settled(top, folder string) error {
	if claimed, found := nearest(m.claims, top, folder); found {
		return committing(claimed)
	}
	return nil
}

func (m marks) succeeded(top, folder string) bool {
	_, found := nearest(m.successes, top, folder)
	return found
}

func nearest(marked map[string]bool, top, folder string) (string, bool) {
	for !marked[folder] {
		if len(folder) <= len(top) {
			return "", false
		}
		folder = parent(folder)
	}
	return folder, true
}

func committing(folder string) error { return &MissingError{folder, beingCommitted} }

// whenSettled lists again while it meets a commit, since most take only a moment.
func whenSettled[T any](ctx context.Context, list func() (T, error)) (T, error) {
	for pause := commitPatience / 16; ; pause *= 2 {
		found, err := list()
		if missing, ok := errors.AsType[*MissingError](err); !ok || missing.Reason != beingCommitted || pause > commitPatience {
			return found, err
		}
		if err := infra.Sleep(ctx, pause); err != nil {
			return found, err
		}
	}
}

// isSpentClaim reports whether a listed object is the claim of a commit that died
// over a whole output, which can be read in spite of it.
func isSpentClaim(ctx context.Context, store infra.Store, object infra.Object) (bool, error) {
	if object.Folder || path.Base(object.Path) != commit.ClaimName {
		return false, nil
	}
	if settled, err := commit.Settled(ctx, store, parent(object.Path)); !settled {
		return false, err
	}
	// If the commit ended only after the listing, the listing is of a half-done folder.
	now, err := store.Stat(ctx, object.Path)
	if isAbsent(err) {
		return false, nil
	}
	return now.Version == object.Version, err
}
