package executor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/jobflow/jobflow/bootstrap/hostlock"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
)

// Space is one process's folder for its attempts. It is locked while the process
// lives, so that the next one can tell what a killed one left behind.
type Space struct {
	path string
	lock hostlock.Lock
}

// OpenSpace makes a space inside parent, and removes the abandoned ones there.
func OpenSpace(ctx context.Context, parent string) (*Space, error) {
	// Holding the parent keeps another process from sweeping this space before it is locked.
	var guard hostlock.Lock
	err := hostlock.Retry(ctx, func() (err error) {
		guard, err = hostlock.Try(parent, hostlock.Exclusive)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer guard.Release()
	entries, err := os.ReadDir(parent)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(parent, entry.Name())
		if abandoned, err := hostlock.Try(path, hostlock.Exclusive); err == nil {
			RemoveFolder(path)
			abandoned.Release()
		}
	}
	space := &Space{path: filepath.Join(parent, layout.Token())}
	space.lock, err = hostlock.Try(space.path, hostlock.Exclusive)
	return space, err
}

func (s *Space) folder(name string) string { return filepath.Join(s.path, name) }

// Release gives the space up, and leaves what is in it.
func (s *Space) Release() { s.lock.Release() }

// Close removes the space.
func (s *Space) Close() {
	RemoveFolder(s.path)
	s.lock.Release()
}

// RemoveFolder removes a folder in which a task may have left read-only ones. What
// cannot be removed is tried again by the next process.
func RemoveFolder(folder string) {
	if infra.RemoveEmptyFolder(folder) {
		return
	}
	if err := os.RemoveAll(folder); !errors.Is(err, fs.ErrPermission) {
		return
	}
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(folder)
}
