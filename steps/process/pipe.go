package process

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrInputClosed reports that a command has stopped reading its standard input.
var ErrInputClosed = errors.New("the command stopped reading its input")

const (
	bulkPipeSize = 1 << 20
	// A large pipe that moved less than a trickle since its last wait is left to fill, or empty, for
	// gatherMillis. Waking for each 4 KiB that awk moves doubles the time spent in the kernel.
	trickle      = 24 << 10
	gatherMillis = 1
	// pollMillis bounds how long a bulk pipe takes to notice that it is abandoned.
	pollMillis = 100
	// Go takes the processor from a goroutine that has gone 10 ms without yielding, and each
	// time its monitor then polls so fast that it costs 4% of a core.
	yieldEvery = 3 * time.Millisecond
	// leftoverLimit is more than an abandoned pipe can hold. Past it, the writer is a daemon.
	leftoverLimit = 16 * bulkPipeSize
)

type direction int16

const (
	toChild   direction = unix.POLLOUT
	fromChild direction = unix.POLLIN
)

// pipe is jobflow's end of a pipe to a command. Read and Write block, but only until
// the pipe is abandoned, so a daemon that left the group cannot hang a task.
//
// A bulk pipe waits in the kernel. Go's poller would wake for every small write of
// the command, and yet answer late while all cores are busy.
type pipe struct {
	file, childEnd *os.File
	raw            syscall.RawConn
	direction      direction
	bulk, large    bool
	moved          func()
	// readingSince is when the Read that is now waiting began, if there is one.
	readingSince atomic.Pointer[time.Time]
	abandoned    atomic.Bool
	yielded      time.Time
	sinceWait    int
	leftover     int
	atEnd        chan struct{}
}

func newPipe(direction direction, bulk bool, moved func()) (*pipe, error) {
	ours, theirs, err := openPipe()
	if err != nil {
		return nil, fmt.Errorf("make a pipe: %w", err)
	}
	if direction == toChild {
		ours, theirs = theirs, ours
	}
	p := &pipe{direction: direction, bulk: bulk, large: bulk && enlarge(ours), moved: moved, atEnd: make(chan struct{})}
	p.childEnd = os.NewFile(uintptr(theirs), "pipe")
	// NewFile hands a descriptor to Go's poller only if it is non-blocking already.
	if bulk {
		addSpares()
		p.file = os.NewFile(uintptr(ours), "pipe")
		err = unix.SetNonblock(ours, true)
	} else {
		err = unix.SetNonblock(ours, true)
		p.file = os.NewFile(uintptr(ours), "pipe")
	}
	if err == nil {
		p.raw, err = p.file.SyscallConn()
	}
	return p, err
}

func (p *pipe) Read(into []byte) (int, error) {
	if p.ended() {
		return 0, io.EOF
	}
	if len(into) == 0 {
		return 0, nil
	}
	p.readingSince.Store(new(time.Now()))
	n, err := p.move(p.raw.Read, unix.Read, into)
	p.readingSince.Store(nil)
	if p.abandoned.Load() {
		p.leftover += n
	}
	if err != nil && !errors.Is(err, unix.EAGAIN) {
		return 0, fmt.Errorf("read the command's output: %w", err)
	}
	if n == 0 || p.leftover > leftoverLimit {
		close(p.atEnd)
		return 0, io.EOF
	}
	return n, nil
}

// quietFor reports whether the pipe has been empty for that long.
func (p *pipe) quietFor(least time.Duration) bool {
	since := p.readingSince.Load()
	return since != nil && time.Since(*since) >= least
}

// hasWriter reports whether any process still holds the other end.
func (p *pipe) hasWriter() bool {
	state := []unix.PollFd{{Events: unix.POLLIN}}
	err := p.raw.Control(func(fd uintptr) {
		state[0].Fd = int32(fd)
		for _, err := unix.Poll(state, 0); errors.Is(err, unix.EINTR); {
			_, err = unix.Poll(state, 0)
		}
	})
	return err == nil && state[0].Revents&unix.POLLHUP == 0
}

func (p *pipe) ended() bool {
	select {
	case <-p.atEnd:
		return true
	default:
		return false
	}
}

// writeFrom writes data, which a file holds at offset too.
func (p *pipe) writeFrom(file syscall.Conn, offset int64, data []byte) (n int, err error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(from uintptr) {
		n, err = p.write(data, func(to int, rest []byte) (int, error) {
			return lend(to, rest, int(from), offset+int64(len(data)-len(rest)))
		})
	})
	return n, cmp.Or(controlErr, err)
}

// offer makes one write that does not wait. Whatever keeps it from writing, write finds too.
func (p *pipe) offer(data []byte) (n int) {
	_ = p.raw.Control(func(fd uintptr) { n, _ = unix.Write(int(fd), data) })
	return max(n, 0)
}

func (p *pipe) write(data []byte, call func(int, []byte) (int, error)) (int, error) {
	written := 0
	for written < len(data) {
		if p.abandoned.Load() {
			return written, ErrInputClosed
		}
		n, err := p.move(p.raw.Write, call, data[written:])
		written += n
		if errors.Is(err, unix.EPIPE) {
			return written, ErrInputClosed
		}
		if err != nil && !p.abandoned.Load() {
			return written, fmt.Errorf("feed the command: %w", err)
		}
	}
	return written, nil
}

// move makes one read or write, once the pipe is ready. It returns EAGAIN only when abandoned.
func (p *pipe) move(whenReady func(func(uintptr) bool) error, call func(int, []byte) (int, error), data []byte) (n int, err error) {
	try := func(fd uintptr) bool {
		for {
			last := p.abandoned.Load()
			n, err = call(int(fd), data)
			switch {
			case errors.Is(err, unix.EINTR):
			case last || !errors.Is(err, unix.EAGAIN):
				return true
			case p.bulk:
				p.await(fd)
			default:
				return false
			}
		}
	}
	waitErr := whenReady(try)
	if errors.Is(waitErr, os.ErrDeadlineExceeded) {
		waitErr = p.raw.Control(func(fd uintptr) { try(fd) })
	}
	if waitErr != nil {
		return 0, waitErr
	}
	if n > 0 {
		p.sinceWait += n
		p.moved()
	}
	return max(n, 0), err
}

func (p *pipe) await(fd uintptr) {
	if now := time.Now(); now.Sub(p.yielded) > yieldEvery {
		p.yielded = now
		runtime.Gosched()
	}
	// Whatever poll says, the next read or write says too.
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: int16(p.direction)}}, pollMillis)
	if p.large && p.sinceWait > 0 && p.sinceWait < trickle {
		// With no events asked for, only the end of the command cuts this short.
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, gatherMillis)
	}
	p.sinceWait = 0
}

// abandon stops all waiting. What the pipe already holds can still be read.
func (p *pipe) abandon() {
	p.abandoned.Store(true)
	if !p.bulk {
		_ = p.file.SetDeadline(time.Unix(1, 0))
	}
}

func (p *pipe) close() {
	p.abandoned.Store(true)
	_ = p.file.Close()
}
