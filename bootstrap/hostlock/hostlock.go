// Package hostlock locks folders between the processes of one host. A lock ends with
// the process that holds it, and its holder may remove the folder.
package hostlock

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/jobflow/jobflow/infra"
)

// ErrBusy reports that another holder is in the way.
var ErrBusy = errors.New("the folder is locked")

// Mode says whom a lock keeps out.
type Mode int

// The modes. Any number may share a lock, while nobody holds it exclusively.
const (
	Shared    Mode = unix.LOCK_SH
	Exclusive Mode = unix.LOCK_EX
)

// Lock is a held lock.
type Lock struct{ folder *os.File }

// Try locks a folder, which it creates if need be, or returns ErrBusy.
func Try(dir string, mode Mode) (Lock, error) {
	for {
		folder, err := os.Open(dir)
		if errors.Is(err, fs.ErrNotExist) {
			if err = os.MkdirAll(dir, 0o700); err == nil {
				continue
			}
		}
		if err != nil {
			return Lock{}, err
		}
		err = unix.Flock(int(folder.Fd()), int(mode)|unix.LOCK_NB)
		if err == nil && stillAt(folder, dir) {
			return Lock{folder}, nil
		}
		_ = folder.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return Lock{}, ErrBusy
		}
		if err != nil {
			return Lock{}, &fs.PathError{Op: "lock", Path: dir, Err: err}
		}
	}
}

// stillAt is false if the last holder removed the folder after it was opened.
func stillAt(folder *os.File, dir string) bool {
	opened, openedErr := folder.Stat()
	named, namedErr := os.Stat(dir)
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

// Release ends the lock.
func (l Lock) Release() {
	// Closing is not enough while a child that is being started holds a copy of the descriptor.
	_ = unix.Flock(int(l.folder.Fd()), unix.LOCK_UN)
	_ = l.folder.Close()
}

// Retry calls try, with growing pauses, for as long as it returns ErrBusy.
// A blocking flock could not be cancelled.
func Retry(ctx context.Context, try func() error) error {
	const longest = 50 * time.Millisecond
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, longest) {
		if err := try(); !errors.Is(err, ErrBusy) {
			return err
		}
		if infra.Sleep(ctx, pause+rand.N(pause)) != nil {
			return context.Cause(ctx)
		}
	}
}
