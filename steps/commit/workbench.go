package commit

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/jobflow/jobflow/infra"
)

// workbench is the folder in which one commit assembles a local output. It is locked
// while its process lives, which tells it from the leftovers of a killed commit.
type workbench struct {
	path string
	dir  *os.File
	// parents lists the folders above the output that gain an entry.
	parents []string
	// predecessors lists the workbenches of this job's earlier coordinators that still live.
	predecessors []string

	mu       sync.Mutex
	unsynced map[string]bool
}

// shopOf names the hidden sibling that holds an output's workbenches. Having one for each
// output spares every commit a listing of all the output's neighbours.
func shopOf(folder string) string {
	return filepath.Join(filepath.Dir(folder), ".jobflow-commit-"+shortHash(filepath.Base(folder)))
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

func newWorkbench(folder, owner string) (*workbench, error) {
	shop, prefix := shopOf(folder), shortHash(owner)
	w := &workbench{parents: []string{filepath.Dir(folder)}}
	for dir := filepath.Dir(folder); !exists(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		w.parents = append(w.parents, filepath.Dir(dir))
	}
	for _, name := range sweep(folder) {
		if strings.HasPrefix(name, prefix) {
			w.predecessors = append(w.predecessors, filepath.Join(shop, name))
		}
	}
	var err error
	// Another commit's sweep may take the folder between its making and its locking.
	for range 100 {
		w.path = filepath.Join(shop, prefix+rand.Text())
		if err = os.MkdirAll(w.path, 0o777); err == nil {
			w.dir, err = lock(w.path)
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) && !errors.Is(err, syscall.EWOULDBLOCK) {
			break
		}
	}
	w.unsynced = map[string]bool{w.path: true}
	return w, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// lock opens and locks a folder that is still at that path, or fails at once.
func lock(path string) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		_, err = os.Lstat(path)
	}
	if err != nil {
		_ = dir.Close()
		return nil, err
	}
	return dir, nil
}

// sweep removes what killed commits left beside an output, as far as it can, and
// returns the names of the workbenches that are in use.
func sweep(folder string) (live []string) {
	shop := shopOf(folder)
	entries, err := os.ReadDir(shop)
	if err != nil {
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(shop, entry.Name())
		dir, err := lock(path)
		if err != nil {
			live = append(live, entry.Name())
			continue
		}
		discard(path)
		_ = dir.Close()
	}
	_ = syscall.Rmdir(shop)
	return live
}

// discard renames a folder before emptying it, so that its owner can never install half of it.
func discard(path string) {
	if aside := filepath.Join(filepath.Dir(path), rand.Text()); syscall.Rename(path, aside) == nil {
		_ = os.RemoveAll(aside)
	}
}

// evictPredecessors leaves a frozen coordinator nothing to rename when it wakes.
func (w *workbench) evictPredecessors() {
	for _, path := range w.predecessors {
		discard(path)
	}
}

// add makes room for a file and returns its path.
func (w *workbench) add(name string) (string, error) {
	path := filepath.Join(w.path, name)
	w.mu.Lock()
	defer w.mu.Unlock()
	var err error
	if !w.unsynced[filepath.Dir(path)] {
		err = os.MkdirAll(filepath.Dir(path), 0o777)
	}
	for entry := path; !w.unsynced[entry]; entry = filepath.Dir(entry) {
		w.unsynced[entry] = true
	}
	return path, err
}

// sync runs its calls at once, which lets the file system serve them with one flush.
func (w *workbench) sync() error {
	return each(slices.Collect(maps.Keys(w.unsynced)), func(_ int, path string) error {
		if err := infra.SyncPath(path); err != nil {
			return infra.DiskError(path, err)
		}
		return nil
	})
}

func (w *workbench) syncParents() error {
	for _, parent := range w.parents {
		if err := infra.SyncPath(parent); err != nil {
			return err
		}
	}
	return nil
}

// swap puts the workbench in the place of folder, which close then removes.
func (w *workbench) swap(folder string) error {
	err := exchange(w.path, folder)
	if !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// Without an exchange, as on NFS, the output is absent for a moment but never partial.
	aside := w.path + "-old"
	if err := syscall.Rename(folder, aside); err != nil {
		return err
	}
	if err := syscall.Rename(w.path, folder); err != nil {
		return errors.Join(err, syscall.Rename(aside, folder))
	}
	return os.RemoveAll(aside)
}

func (w *workbench) close() {
	_ = os.RemoveAll(w.path)
	_ = w.dir.Close()
	_ = syscall.Rmdir(filepath.Dir(w.path))
}
