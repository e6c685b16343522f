package commit

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// turns lets only a few large objects be copied at once, as each holds upload buffers.
type turns chan struct{}

func newTurns() turns { return make(turns, 4) }

// admit waits for an object's turn, and returns the function that ends it.
func (t turns) admit(object *infra.Object) (done func()) {
	if object == nil || object.Size < 1<<20 {
		return func() {}
	}
	t <- struct{}{}
	return func() { <-t }
}

// PartsOf returns an existing output as parts, to commit a copy of it.
func PartsOf(ctx context.Context, store infra.Store, folder string) ([]task.Part, error) {
	var parts []task.Part
	for object, err := range store.List(ctx, folder, infra.Listing{}) {
		if err != nil {
			return nil, err
		}
		name := nameIn(folder, object.Path)
		if isBookkeeping(name) {
			continue
		}
		part := task.Part{Name: name, Object: &object}
		if !infra.IsRemote(folder) {
			info, err := os.Stat(object.Path)
			if err != nil {
				return nil, err
			}
			part.Executable = info.Mode()&0o100 != 0
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func nameIn(folder, location string) string {
	return strings.TrimPrefix(location[len(folder):], "/")
}

// Collect turns the files that a command left in a local folder into the attempt's
// parts. Links are followed. The files must not be changed afterwards.
func Collect(ctx context.Context, store infra.Store, attempt *steps.Attempt, localFolder string) ([]task.Part, error) {
	// Most commands write nothing, and one call both finds that out and tidies up.
	if infra.RemoveEmptyFolder(localFolder) {
		return nil, nil
	}
	// With the folder's own links resolved, any that adopt meets are the command's.
	if resolved, err := filepath.EvalSymlinks(localFolder); err == nil {
		localFolder = resolved
	}
	files, err := PartsOf(ctx, store, localFolder)
	if err != nil {
		return nil, err
	}
	parts, err := collectFiles(ctx, store, attempt, files)
	if err == nil {
		parts, err = Bundle(ctx, store, attempt, parts)
	}
	if err != nil {
		ctx, cancel := tidyContext(ctx)
		defer cancel()
		_ = Drop(ctx, store, parts) // Whatever is left goes with the job's commit, or with gc.
		return nil, err
	}
	return parts, nil
}

// collectFiles returns the parts that it has made, even with an error.
func collectFiles(ctx context.Context, store infra.Store, attempt *steps.Attempt, files []task.Part) ([]task.Part, error) {
	parts, adopted, copies := make([]task.Part, len(files)), make([]bool, len(files)), newTurns()
	err := each(files, func(i int, file task.Part) error {
		defer copies.admit(file.Object)()
		w, err := NewPart(ctx, store, attempt, file.Name)
		if err != nil {
			return err
		}
		defer w.Discard()
		if adopted[i] = !mayInline(attempt, file.Object.Size) && adopt(attempt.Job, file.Object.Path, scratchPath(attempt, file.Name)); adopted[i] {
			return nil
		}
		if err := copyObject(ctx, store, w, *file.Object); err != nil {
			return err
		}
		part, err := w.Finish()
		if err == nil {
			parts[i], parts[i].Executable = part, file.Executable
		}
		return err
	})
	if err != nil {
		return parts, err
	}
	// Only now may an adopted file change: a link to it would not have been copied.
	return parts, each(files, func(i int, file task.Part) (err error) {
		if adopted[i] {
			parts[i], err = sealAdopted(ctx, store, scratchPath(attempt, file.Name), file)
		}
		return err
	})
}

func sealAdopted(ctx context.Context, store infra.Store, place string, file task.Part) (task.Part, error) {
	if err := errors.Join(likeACopy(place, file), infra.SyncPath(place)); err != nil {
		return task.Part{}, infra.DiskError(place, err)
	}
	object, err := store.Stat(ctx, place)
	return task.Part{Name: file.Name, Object: &object, Executable: file.Executable}, err
}

// umask can only be read by setting it, so that is done before any file is made.
var umask = func() fs.FileMode {
	mask := syscall.Umask(0)
	syscall.Umask(mask)
	return fs.FileMode(mask)
}()

// likeACopy gives a small file a new file's mode and time, as it is chance which of them are copied.
func likeACopy(path string, file task.Part) error {
	if file.Object.Size > inlinePart {
		return nil
	}
	return errors.Join(os.Chmod(path, modeOf(file)&^umask), os.Chtimes(path, time.Time{}, time.Now()))
}

// adopt links a file into the job's scratch folder, and reports whether that spared a copy.
// A file that has other names, or lies behind a link, may be the user's and change later.
func adopt(job *steps.Job, path, place string) bool {
	if infra.IsRemote(job.Output) || infra.IsRemote(job.Scratch) {
		return false
	}
	if resolved, err := filepath.EvalSymlinks(path); err != nil || resolved != path {
		return false
	}
	info, err := os.Stat(path)
	if err != nil || info.Sys().(*syscall.Stat_t).Nlink != 1 {
		return false
	}
	return os.MkdirAll(job.Scratch, 0o777) == nil && os.Link(path, place) == nil
}

func copyObject(ctx context.Context, store infra.Store, to io.Writer, from infra.Object) error {
	body, _, err := store.Open(ctx, from.Path, infra.Range{Version: from.Version})
	if err != nil {
		return err
	}
	defer body.Close()
	// Hiding a file's ReadFrom makes the copy use this buffer.
	_, err = io.CopyBuffer(struct{ io.Writer }{to}, body, make([]byte, min(from.Size+1, 1<<20)))
	return err
}
