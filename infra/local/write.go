package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/jobflow/jobflow/infra"
)

const (
	// tempPrefix starts the names of files that are not yet objects.
	tempPrefix = ".jobflow-tmp-"
	// writeBackStep is how much is written before the disk is told to start on it.
	writeBackStep = 4 << 20
)

func (s store) Put(ctx context.Context, path string, body []byte, w infra.Write) (infra.Object, error) {
	d, err := s.Create(ctx, path, w)
	if err != nil {
		return infra.Object{}, err
	}
	defer d.Discard()
	if _, err := d.Write(body); err != nil {
		return infra.Object{}, err
	}
	return d.Commit()
}

func (s store) Create(ctx context.Context, path string, w infra.Write) (infra.Draft, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	d := &draft{ctx: ctx, path: path, options: w, arrears: s.arrears, unsynced: []string{filepath.Dir(path)}}
	err := d.open()
	if errors.Is(err, fs.ErrNotExist) {
		if err = d.makeFolder(filepath.Dir(path)); err == nil {
			err = d.open()
		}
	}
	if err != nil {
		return nil, infra.DiskError(path, err)
	}
	return d, nil
}

// draft is a file that gets its name only when it is whole.
type draft struct {
	ctx     context.Context
	path    string
	options infra.Write
	arrears *arrears
	file    *os.File
	// temp is the file's hidden name, if it has one.
	temp string
	// unsynced lists the folders that gain an entry.
	unsynced         []string
	written, flushed int64
	// failed keeps a file with a hole in it from being committed.
	failed error
}

func (d *draft) tempName() string {
	return filepath.Join(filepath.Dir(d.path), tempPrefix+rand.Text())
}

func (d *draft) open() (err error) {
	d.file, err = openUnnamed(filepath.Dir(d.path))
	if errors.Is(err, errors.ErrUnsupported) {
		d.temp = d.tempName()
		d.file, err = os.OpenFile(d.temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	}
	return err
}

func (d *draft) makeFolder(folder string) error {
	parent := filepath.Dir(folder)
	d.unsynced = append(d.unsynced, parent)
	err := os.Mkdir(folder, 0o777)
	if errors.Is(err, fs.ErrNotExist) && parent != folder {
		if err = d.makeFolder(parent); err == nil {
			err = os.Mkdir(folder, 0o777)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (d *draft) Write(p []byte) (int, error) {
	n, err := d.file.Write(p)
	if err != nil {
		d.failed = infra.DiskError(d.path, err)
		return n, d.failed
	}
	d.written += int64(n)
	if !d.options.Volatile && d.written-d.flushed >= writeBackStep {
		// Whole steps only: a page still being filled would be written twice.
		end := d.written - d.written%writeBackStep
		startWriteBack(d.file, d.flushed, end-d.flushed)
		d.flushed = end
	}
	return n, nil
}

func (d *draft) Commit() (infra.Object, error) {
	defer d.Discard()
	if err := errors.Join(d.failed, d.ctx.Err()); err != nil {
		return infra.Object{}, err
	}
	info, err := d.seal()
	if err == nil {
		err = d.publishSafely()
	}
	switch {
	case err == nil:
		return objectOf(d.path, info), nil
	case errors.Is(err, infra.ErrChanged):
		return infra.Object{}, err
	case errors.Is(err, fs.ErrExist) && d.options.IfAbsent:
		return infra.Object{}, fmt.Errorf("%s: %w", d.path, fs.ErrExist)
	}
	return infra.Object{}, infra.DiskError(d.path, err)
}

func (d *draft) seal() (fs.FileInfo, error) {
	// The kernel's stamps are milliseconds coarse and inodes are reused, so two
	// quick writes could share a version without this finer one.
	if err := os.Chtimes(d.file.Name(), time.Time{}, time.Now()); err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	if !d.options.Volatile {
		if err := d.file.Sync(); err != nil {
			return nil, err
		}
	}
	return d.file.Stat()
}

func (d *draft) link(name string) error {
	return unix.Linkat(unix.AT_FDCWD, d.file.Name(), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW)
}

// publishSafely is publish with the syncs of folders that the options ask for.
func (d *draft) publishSafely() error {
	switch {
	case d.options.Volatile:
		return d.publish()
	case d.options.Deferred:
		defer d.arrears.add(d.unsynced)
		return d.publish()
	}
	if err := d.arrears.settle(); err != nil {
		return err
	} else if err := d.publish(); err != nil {
		return err
	}
	return syncFolders(d.unsynced)
}

// publish gives the file its name: by a link if the name is free, which needs no
// lock, else by a rename. A file system without links always takes the second way.
func (d *draft) publish() error {
	if d.options.IfVersion == "" {
		if err := d.link(d.path); err == nil || d.options.IfAbsent && errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	unlock, err := lockFolder(d.ctx, filepath.Dir(d.path))
	if err != nil {
		return err
	}
	defer unlock()
	if err := d.checkConditions(); err != nil {
		return err
	}
	if d.temp == "" {
		d.temp = d.tempName()
		if err := d.link(d.temp); err != nil {
			return err
		}
	}
	return unix.Rename(d.temp, d.path)
}

func (d *draft) checkConditions() error {
	if d.options.IfVersion != "" {
		return checkVersion(d.path, d.options.IfVersion)
	}
	if d.options.IfAbsent {
		if _, err := os.Lstat(d.path); err == nil {
			return fs.ErrExist
		}
	}
	return nil
}

func (d *draft) Discard() {
	_ = d.file.Close()
	if d.temp != "" {
		_ = unix.Unlink(d.temp)
		d.temp = ""
	}
	// The descriptor's number, and so an unnamed file's path, may now be another file's.
	d.failed = fmt.Errorf("%s: %w", d.path, fs.ErrClosed)
}

func syncFolders(folders []string) error {
	for _, folder := range folders {
		if err := infra.SyncPath(folder); err != nil {
			return err
		}
	}
	return nil
}

// lockFolder keeps other processes from replacing or deleting the folder's files.
// The lock ends with its process.
func lockFolder(ctx context.Context, folder string) (unlock func(), err error) {
	dir, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	// Polling lets ctx end the wait for a holder that is frozen.
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return func() {
				// Closing is not enough while a child that is being started shares the descriptor.
				_ = unix.Flock(int(dir.Fd()), unix.LOCK_UN)
				_ = dir.Close()
			}, nil
		}
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = infra.Sleep(ctx, pause)
		}
		if err != nil {
			_ = dir.Close()
			return nil, fmt.Errorf("lock %s: %w", folder, err)
		}
	}
}
