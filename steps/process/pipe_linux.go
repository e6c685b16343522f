package process

import "golang.org/x/sys/unix"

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
