package commit

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// staging holds a pending upload for each write that a round will make.
type staging struct {
	// uploads and gone are parallel to the parts.
	uploads []infra.Upload
	gone    []bool
	success infra.Upload

	mu         sync.Mutex
	tombstones map[string]infra.Upload
	// made lists the uploads that the round began itself.
	made []infra.Upload
}

func (r *round) stageParts(ctx context.Context) error {
	r.uploads, r.gone = make([]infra.Upload, len(r.parts)), make([]bool, len(r.parts))
	r.tombstones = map[string]infra.Upload{}
	return together(
		func() error {
			return each(r.parts, func(i int, part task.Part) (err error) {
				r.uploads[i], err = r.stage(ctx, part)
				if isGone(err) && r.lostObject(ctx, part) {
					r.gone[i] = true
					return nil
				}
				return contention(err)
			})
		},
		func() (err error) {
			r.success, err = r.stage(ctx, task.Part{Name: SuccessName})
			return contention(err)
		},
		func() error {
			if r.target.IfExists != flow.IfExistsOverwrite {
				return nil
			}
			// It is likely to be needed, and costs no time now.
			return r.stageTombstone(ctx, SuccessName)
		})
}

// lostObject tells a source that is gone from an upload that a racing run aborted.
func (c *commit) lostObject(ctx context.Context, part task.Part) bool {
	if part.Object == nil {
		return false
	}
	object, err := c.store.Stat(ctx, part.Object.Path)
	return isGone(err) || err == nil && object.Version != part.Object.Version
}

func (r *round) stageTombstones(ctx context.Context) error {
	names := r.stale()
	if _, staged := r.tombstones[SuccessName]; !staged && r.found.has(SuccessName) {
		names = append(names, SuccessName)
	}
	return each(names, func(_ int, name string) error { return r.stageTombstone(ctx, name) })
}

func (r *round) stageTombstone(ctx context.Context, name string) error {
	data, err := task.Encode("being removed: " + rand.Text())
	if err != nil {
		return err
	}
	upload, err := r.stage(ctx, task.Part{Name: name, Data: data})
	if err != nil {
		return contention(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tombstones[name] = upload
	return nil
}

func (r *round) stage(ctx context.Context, part task.Part) (infra.Upload, error) {
	upload, err := r.uploadOf(ctx, part)
	if err == nil && part.Upload == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.made = append(r.made, upload)
	}
	return upload, err
}

// uploadOf returns a part as a pending upload at its final key.
func (c *commit) uploadOf(ctx context.Context, part task.Part) (infra.Upload, error) {
	// An old name may hold "//" or "..", which Join would clean away.
	location := c.target.Path + "/" + part.Name
	switch {
	case part.Upload != nil && part.Upload.Path != location:
		return infra.Upload{}, fmt.Errorf("part %s was uploaded to %s, and cannot go to %s", part.Name, part.Upload.Path, location)
	case part.Upload != nil:
		return *part.Upload, nil
	case part.Object != nil && infra.IsRemote(part.Object.Path):
		return c.store.CopyUpload(ctx, location, *part.Object)
	}
	defer c.copies.admit(part.Object)()
	draft, err := c.store.BeginUpload(ctx, location)
	if err != nil {
		return infra.Upload{}, err
	}
	defer draft.Discard()
	if part.Object != nil {
		err = copyObject(ctx, c.store, draft, *part.Object)
	} else {
		_, err = draft.Write(part.Data)
	}
	if err != nil {
		return infra.Upload{}, err
	}
	return draft.Hold()
}

func uploadsOf(parts []task.Part) []infra.Upload {
	var uploads []infra.Upload
	for _, part := range parts {
		if part.Upload != nil {
			uploads = append(uploads, *part.Upload)
		}
	}
	return uploads
}

func listPending(ctx context.Context, store infra.Store, folder string) (map[string]infra.Upload, error) {
	pending := map[string]infra.Upload{}
	for upload, err := range store.Uploads(ctx, folder) {
		if err != nil {
			return nil, err
		}
		pending[upload.ID] = upload
	}
	return pending, nil
}

// except returns the pending uploads that are not among those to keep.
func except(pending map[string]infra.Upload, keep []infra.Upload) []infra.Upload {
	rest := maps.Clone(pending)
	for _, upload := range keep {
		delete(rest, upload.ID)
	}
	return slices.Collect(maps.Values(rest))
}

func abort(ctx context.Context, store infra.Store, uploads []infra.Upload) error {
	return each(uploads, func(_ int, upload infra.Upload) error { return store.AbortUpload(ctx, upload) })
}
