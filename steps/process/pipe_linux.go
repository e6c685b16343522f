package process

import "golang.org/x/sys/unix"

func openPipe(large bool) (read, write int, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return 0, 0, err
	}
	if large {
		// Past the user's quota of pipe memory this is refused, and the pipe is only slower.
		_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, bulkPipeSize)
	}
	return ends[0], ends[1], nil
}
