package input

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// uploadBudget bounds the uploads in flight by their size, since each holds buffers.
// A file counts for a quarter of it at most.
const uploadBudget = 64 << 20

// Uploader copies local input files to where workers can read them. It is safe for concurrent use.
type Uploader struct {
	store  infra.Store
	folder string
	budget *semaphore.Weighted

	mu sync.Mutex
	// copies is nil until the folder has been listed.
	copies map[string]*upload
}

type upload struct {
	mu     sync.Mutex
	object infra.Object
}

// NewUploader returns an Uploader that keeps its copies in a remote folder.
func NewUploader(store infra.Store, folder string) *Uploader {
	return &Uploader{store: store, folder: folder, budget: semaphore.NewWeighted(uploadBudget)}
}

// Upload returns files with each local one that is not withheld replaced by a copy whose Origin it is.
// One version of a file is copied once, also by the Uploaders that follow a resume.
func (u *Uploader) Upload(ctx context.Context, files []task.File) ([]task.File, error) {
	return gather(files, func(file task.File) (task.File, error) {
		if infra.IsRemote(file.Path) || file.Withheld {
			return file, nil
		}
		copied, err := u.copyOf(ctx, file.Object)
		switch {
		case errors.Is(err, infra.ErrChanged):
			err = fmt.Errorf("input %s %w: run the step when nothing is writing it", file.Path, infra.ErrChanged)
		case err != nil:
			err = fmt.Errorf("upload %s: %w", file.Path, err)
		}
		file.Origin, file.Object = file.Object, copied
		return file, err
	})
}

// Foresee returns what Upload would, but for the copies' versions, and copies nothing.
func (u *Uploader) Foresee(files []task.File) (copies []task.File) {
	for _, file := range files {
		if !infra.IsRemote(file.Path) {
			file.Origin, file.Object = file.Object, infra.Object{Path: u.targetOf(file.Object), Size: file.Size}
		}
		copies = append(copies, file)
	}
	return copies
}

// targetOf keeps the file's name, whose suffix says how it is compressed.
func (u *Uploader) targetOf(source infra.Object) string {
	identity := sha256.Sum256(fmt.Appendf(nil, "%s\x00%s-%d", source.Path, source.Version, source.Changed))
	return infra.Join(u.folder, fmt.Sprintf("%x", identity[:12]), path.Base(source.Path))
}

func (u *Uploader) copyOf(ctx context.Context, source infra.Object) (infra.Object, error) {
	target := u.targetOf(source)
	known, err := u.uploadTo(ctx, target)
	if err != nil {
		return infra.Object{}, err
	}
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.object.Path != "" {
		return known.object, nil
	}
	copied, err := u.send(ctx, source, target)
	if err == nil {
		known.object = copied
	}
	return copied, err
}

// uploadTo finds what earlier Uploaders have copied with one listing, not a request for each file.
func (u *Uploader) uploadTo(ctx context.Context, target string) (*upload, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.copies == nil {
		copies := map[string]*upload{}
		for object, err := range u.store.List(ctx, u.folder, infra.Listing{}) {
			if err != nil {
				return nil, err
			}
			copies[object.Path] = &upload{object: object}
		}
		u.copies = copies
	}
	if u.copies[target] == nil {
		u.copies[target] = &upload{}
	}
	return u.copies[target], nil
}

func (u *Uploader) send(ctx context.Context, source infra.Object, target string) (infra.Object, error) {
	weight := min(source.Size, uploadBudget/4)
	if err := u.budget.Acquire(ctx, weight); err != nil {
		return infra.Object{}, err
	}
	defer u.budget.Release(weight)
	body, _, err := u.store.Open(ctx, source.Path, infra.Range{Version: source.Version})
	if err != nil {
		return infra.Object{}, err
	}
	defer body.Close()
	draft, err := u.store.Create(ctx, target, infra.Write{})
	if err != nil {
		return infra.Object{}, err
	}
	defer draft.Discard()
	size, err := io.Copy(draft, body)
	if err != nil {
		return infra.Object{}, err
	}
	switch now, err := u.store.Stat(ctx, source.Path); {
	case err != nil:
		return infra.Object{}, err
	case now.Version != source.Version || size != source.Size:
		return infra.Object{}, infra.ErrChanged
	}
	return draft.Commit()
}
