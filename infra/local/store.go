// Package local keeps objects as files.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/infra"
)

// NewStore returns the store of absolute file paths. Its conditions hold across processes.
func NewStore() infra.Store { return store{new(arrears)} }

type store struct{ arrears *arrears }

func (store) Now() time.Time { return time.Now() }

func (store) Stat(_ context.Context, path string) (infra.Object, error) {
	info, link, err := follow(path)
	if err != nil {
		return infra.Object{}, readError(path, err)
	}
	object := objectOf(path, info)
	object.Link = link
	return object, checkKind(path, info)
}

// follow is os.Stat that also tells a link, at no cost for what is none.
func follow(path string) (info fs.FileInfo, link bool, err error) {
	info, err = os.Lstat(path)
	if link = err == nil && info.Mode()&fs.ModeSymlink != 0; link {
		info, err = os.Stat(path)
	}
	return info, link, err
}

func objectOf(path string, info fs.FileInfo) infra.Object {
	if info.IsDir() {
		return infra.Object{Path: path, Modified: info.ModTime(), Folder: true}
	}
	return infra.Object{Path: path, Size: info.Size(), Version: versionOf(info), Modified: info.ModTime(), Changed: infra.ChangeTime(info).UnixNano()}
}

func versionOf(info fs.FileInfo) string {
	version := strconv.AppendInt(make([]byte, 0, 48), info.Size(), 36)
	version = strconv.AppendInt(append(version, '-'), info.ModTime().UnixNano(), 36)
	return string(strconv.AppendUint(append(version, '-'), info.Sys().(*syscall.Stat_t).Ino, 36))
}

// checkKind refuses pipes and devices, which would pass for empty files.
func checkKind(path string, info fs.FileInfo) error {
	if info.Mode().IsRegular() || info.IsDir() || path == os.DevNull {
		return nil
	}
	return fmt.Errorf("%s is a pipe or device, which cannot be read twice: save its content to a file first", path)
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func readError(path string, err error) error {
	if !isMissing(err) {
		return err
	}
	if target, err := os.Readlink(path); err == nil {
		return fmt.Errorf("%s is a link to %s: %w", path, target, fs.ErrNotExist)
	}
	return fmt.Errorf("%s: %w", path, fs.ErrNotExist)
}

// checkVersion returns ErrChanged unless the file is at that version.
func checkVersion(path, version string) error {
	info, err := os.Stat(path)
	if isMissing(err) || err == nil && versionOf(info) != version {
		return fmt.Errorf("%s: %w", path, infra.ErrChanged)
	}
	return err
}

func (store) Delete(ctx context.Context, objects ...infra.Object) error {
	for _, object := range objects {
		if err := remove(ctx, object); err != nil && !isMissing(err) {
			return err
		}
	}
	return nil
}

func remove(ctx context.Context, object infra.Object) error {
	unlock, err := lockFolder(ctx, filepath.Dir(object.Path))
	if err != nil {
		return err
	}
	defer unlock()
	if object.Version != "" {
		info, err := os.Stat(object.Path)
		if err != nil {
			return err
		}
		if versionOf(info) != object.Version {
			return fmt.Errorf("%s: %w", object.Path, infra.ErrChanged)
		}
	}
	return os.Remove(object.Path)
}

func (store) DeleteFolder(_ context.Context, folder string) error {
	if !filepath.IsAbs(folder) {
		return fmt.Errorf("cannot delete %q: it is not an absolute path", folder)
	}
	info, err := os.Stat(folder)
	if isMissing(err) || err == nil && !info.IsDir() {
		return nil
	}
	unlinkLargeFiles(folder)
	return os.RemoveAll(folder)
}

// unlinkLargeFiles spreads over the cores the freeing of their pages, which is most of a removal.
// Whatever it cannot remove is left for os.RemoveAll to report.
func unlinkLargeFiles(folder string) {
	const large, atOnce = 1 << 20, 8
	var group errgroup.Group
	group.SetLimit(atOnce)
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.Size() >= large {
			group.Go(func() error { return syscall.Unlink(path) })
		}
		return nil
	})
	_ = group.Wait()
}

func noUploads(path string) error {
	return fmt.Errorf("%s: local files have no pending uploads: %w", path, errors.ErrUnsupported)
}

func (store) BeginUpload(_ context.Context, path string) (infra.PendingDraft, error) {
	return nil, noUploads(path)
}

func (store) CopyUpload(_ context.Context, path string, _ infra.Object) (infra.Upload, error) {
	return infra.Upload{}, noUploads(path)
}

func (store) CompleteUpload(_ context.Context, u infra.Upload, _ infra.Write) (infra.Object, error) {
	return infra.Object{}, noUploads(u.Path)
}

func (store) AbortUpload(_ context.Context, u infra.Upload) error { return noUploads(u.Path) }

func (store) Uploads(_ context.Context, folder string) iter.Seq2[infra.Upload, error] {
	return func(yield func(infra.Upload, error) bool) { yield(infra.Upload{}, noUploads(folder)) }
}
