package process

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// enlarge leaves the size to macOS, which has no call to set it.
func enlarge(int) bool { return false }

func openPipe() (read, write int, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var ends [2]int
	if err := unix.Pipe(ends[:]); err != nil {
		return 0, 0, err
	}
	unix.CloseOnExec(ends[0])
	unix.CloseOnExec(ends[1])
	return ends[0], ends[1], nil
}

// lend can only copy: macOS has no splice.
func lend(pipe int, data []byte, _ int, _ int64) (int, error) { return unix.Write(pipe, data) }
