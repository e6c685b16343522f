package local

import (
	"errors"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const descriptors = "/proc/self/fd/"

var hasDescriptors = sync.OnceValue(func() bool { return unix.Access(descriptors, unix.X_OK) == nil })

// openUnnamed opens a file in folder that vanishes with the process unless it is
// linked, from the path that its Name gives. It is an ErrUnsupported on some file systems.
func openUnnamed(folder string) (*os.File, error) {
	if !hasDescriptors() {
		return nil, errors.ErrUnsupported
	}
	fd, err := unix.Open(folder, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o666)
	if errors.Is(err, unix.EISDIR) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EINTR) {
		return nil, errors.ErrUnsupported
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), descriptors+strconv.Itoa(fd)), nil
}

// startWriteBack is a hint; the sync that follows reports any failure.
func startWriteBack(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}
