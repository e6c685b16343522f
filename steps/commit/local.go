package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// resolve returns where a local output really is: a link stays, and its folder is replaced.
func resolve(path string) (string, error) {
	for range 40 {
		next, err := os.Readlink(path)
		if err != nil {
			return path, nil //nolint:nilerr // It is no link; any other fault shows when it is used.
		}
		if !filepath.IsAbs(next) {
			parent, err := filepath.EvalSymlinks(filepath.Dir(path))
			if err != nil {
				return "", err
			}
			next = filepath.Join(parent, next)
		}
		path = filepath.Clean(next)
	}
	return "", fmt.Errorf("output %s is a loop of links", path)
}

func checkLocal(ctx context.Context, store infra.Store, target Target) (skip bool, err error) {
	folder, err := resolve(target.Path)
	if err != nil {
		return false, err
	}
	if skip, err = admitLocal(ctx, store, target, folder); skip || err != nil {
		return skip, err
	}
	return false, checkRenamable(target, folder)
}

func admitLocal(ctx context.Context, store infra.Store, target Target, folder string) (skip bool, err error) {
	info, err := os.Stat(folder)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, infra.DiskError(target.Path, err)
	case !info.IsDir():
		return false, isFileError(target)
	}
	// Links are not followed: what lies behind one is not in the folder.
	found := occupant{folder: folder, files: map[string]infra.Object{}}
	_, err = os.Lstat(filepath.Join(folder, manifestName))
	hasManifest := err == nil
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || path == folder:
			return err
		case !entry.IsDir():
			found.files[nameIn(folder, path)] = infra.Object{}
		case !hasManifest:
			// No job made this sub-folder, which may be huge.
			found.files[nameIn(folder, path)+"/"] = infra.Object{}
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("output %s: %w", target.Path, err)
	}
	return found.admit(ctx, store, target)
}

// checkRenamable finds before the job runs what would keep its output from being renamed into place.
func checkRenamable(target Target, folder string) error {
	parent := filepath.Dir(folder)
	var own, above unix.Stat_t
	if unix.Stat(folder, &own) == nil && unix.Stat(parent, &above) == nil && own.Dev != above.Dev {
		return mountPointError(target)
	}
	for {
		err := unix.Access(parent, unix.W_OK)
		if err == nil {
			return nil
		}
		if !errors.Is(err, fs.ErrNotExist) || parent == filepath.Dir(parent) {
			return infra.DiskError(target.Path, err)
		}
		parent = filepath.Dir(parent)
	}
}

func mountPointError(target Target) error {
	return fmt.Errorf("output %s is a mount point, which cannot be put in place whole: choose a folder inside it, such as %s",
		target.Path, filepath.Join(target.Path, "result"))
}

func (c *commit) runLocal(ctx context.Context) error {
	folder, err := resolve(c.target.Path)
	if err != nil {
		return err
	}
	if success, err := c.store.Stat(ctx, filepath.Join(folder, SuccessName)); err == nil && (c.target.Scratch || success.Version == c.intent.Stamp) {
		sweep(folder)
		return infra.SyncPath(filepath.Dir(folder))
	}
	if skip, err := admitLocal(ctx, c.store, c.target, folder); skip || err != nil {
		sweep(folder)
		return err
	}
	bench, err := newWorkbench(folder, c.target.Owner)
	if err != nil {
		return infra.DiskError(c.target.Path, err)
	}
	defer bench.close()
	if err := c.assemble(ctx, bench); err != nil {
		return err
	}
	if err := together(func() error { return c.recordLocal(ctx, bench) }, bench.sync); err != nil {
		return err
	}
	return c.install(ctx, bench, folder)
}

func (c *commit) assemble(ctx context.Context, bench *workbench) error {
	gone := make([]bool, len(c.parts))
	err := each(c.parts, func(i int, part task.Part) error {
		err := c.placeLocal(ctx, bench, part)
		if part.Object != nil && isGone(err) {
			gone[i] = true
			return nil
		}
		return err
	})
	if err == nil {
		err = c.placeLocal(ctx, bench, task.Part{Name: SuccessName})
	}
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return infra.DiskError(c.target.Path, err)
	}
	if err != nil {
		return err
	}
	return c.missing(gone)
}

func (c *commit) placeLocal(ctx context.Context, bench *workbench, part task.Part) error {
	if part.Upload != nil {
		return fmt.Errorf("part %s was uploaded to %s, and cannot go to %s", part.Name, part.Upload.Path, c.target.Path)
	}
	path, err := bench.add(part.Name)
	if err != nil {
		return err
	}
	if part.Object != nil && c.link(ctx, part, path) {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, modeOf(part))
	if err != nil {
		return err
	}
	if part.Object != nil {
		err = copyObject(ctx, c.store, file, *part.Object)
	} else {
		_, err = file.Write(part.Data)
	}
	return errors.Join(err, file.Close())
}

// modeOf is the mode of a part's file, before the umask.
func modeOf(part task.Part) fs.FileMode {
	if part.Executable {
		return 0o777
	}
	return 0o666
}

// link reports whether a hard link to the part's object now stands at path.
func (c *commit) link(ctx context.Context, part task.Part, path string) bool {
	from := part.Object.Path
	if infra.IsRemote(from) {
		return false
	}
	if info, err := os.Lstat(from); err != nil || !info.Mode().IsRegular() || part.Executable != (info.Mode()&0o100 != 0) {
		return false
	}
	object, err := c.store.Stat(ctx, from)
	return err == nil && object.Version == part.Object.Version && os.Link(from, path) == nil
}

// recordLocal journals how to recognise the assembled folder. That proves this
// coordinator to be the current one, so the folders of those before it can go.
func (c *commit) recordLocal(ctx context.Context, bench *workbench) error {
	if c.target.Scratch {
		return nil
	}
	success, err := c.store.Stat(ctx, filepath.Join(bench.path, SuccessName))
	if err != nil {
		return err
	}
	if err := c.record(intent{Stamp: success.Version}); err != nil {
		return err
	}
	bench.evictPredecessors()
	return nil
}

// install renames the assembled folder into place. A plain rename replaces only an
// empty folder, so of racing commits one wins and the others look again.
func (c *commit) install(ctx context.Context, bench *workbench, folder string) error {
	if info, err := os.Stat(folder); err == nil && info.IsDir() {
		_ = bench.dir.Chmod(info.Mode() | 0o700) // A private output stays private, where modes exist.
	}
	err := syscall.Rename(bench.path, folder)
	if errors.Is(err, fs.ErrExist) {
		if c.target.Scratch {
			return nil
		}
		if skip, err := admitLocal(ctx, c.store, c.target, folder); skip || err != nil {
			return err
		}
		err = bench.swap(folder)
	}
	if err == nil {
		err = bench.syncParents()
	}
	switch {
	case errors.Is(err, syscall.EBUSY) || errors.Is(err, syscall.EXDEV):
		return mountPointError(c.target)
	case err != nil:
		return infra.DiskError(c.target.Path, err)
	}
	return nil
}

func abandonLocal(target Target) error {
	folder, err := resolve(target.Path)
	if err == nil {
		sweep(folder)
	}
	return err
}
