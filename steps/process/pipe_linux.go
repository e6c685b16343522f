package process

import (
	"errors"

	"golang.org/x/sys/unix"
)

func openPipe() (read, write int, err error) {
	var ends [2]int
	err = unix.Pipe2(ends[:], unix.O_CLOEXEC)
	return ends[0], ends[1], err
}

// enlarge is refused past the user's quota of pipe memory, and the pipe is then only slower.
func enlarge(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, bulkPipeSize)
	return err == nil
}

// lend puts in a pipe the pages of a file that holds data at offset. Where the file
// system cannot, or the file has shrunk, it writes data itself.
func lend(pipe int, data []byte, file int, offset int64) (int, error) {
	n, err := unix.Splice(file, &offset, pipe, nil, len(data), unix.SPLICE_F_NONBLOCK)
	if n > 0 || errors.Is(err, unix.EAGAIN) {
		return int(n), err
	}
	return unix.Write(pipe, data)
}
