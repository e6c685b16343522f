package infra

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// OpenFile is what the body of a local object offers besides reading.
type OpenFile interface {
	syscall.Conn
	// Verify returns ErrChanged if the file has been written to since it was opened.
	Verify() error
}

// DiskError explains a failure to write at a local path, with the fix for the usual causes.
func DiskError(path string, err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	var fix string
	switch {
	case errno == syscall.ENOSPC:
		fix = "the disk is full; free some space or choose a folder on another disk"
	case errno == syscall.EDQUOT:
		fix = "free some space or choose a folder on another disk"
	case errno == syscall.EROFS:
		fix = "choose a folder on a disk that can be written to"
	case errno == syscall.ENOTDIR:
		fix = "a file stands where one of its folders should be"
	case errors.Is(errno, fs.ErrPermission):
		fix = "its folder is read-only for this user; change its permissions or choose another"
	default:
		return fmt.Errorf("cannot write %s: %w", path, errno)
	}
	return fmt.Errorf("cannot write %s: %w: %s", path, errno, fix)
}

// SyncPath makes a local file's content, or a folder's entries, survive a power cut.
func SyncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// Some network file systems cannot sync a folder, and have no need to.
	if err := file.Sync(); !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

// reclaiming bounds the folders whose blocks are being freed.
var reclaiming = make(chan struct{}, 16)

// RemoveEmptyFolder removes a folder if it is empty, and reports whether it did.
// Freeing its block can wait for the disk with the parent locked, which stalls
// every task beside it. So the folder is held open, and freed in the background.
func RemoveEmptyFolder(path string) bool {
	folder, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	err = syscall.Rmdir(path)
	reclaiming <- struct{}{}
	go func() {
		_ = syscall.Close(folder)
		<-reclaiming
	}()
	return err == nil
}
