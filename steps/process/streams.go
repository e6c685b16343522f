package process

import (
	"context"
	"io"
	"os/exec"
	"sync"
	"time"
)

var drainBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// streams holds the pipes to one command. Stdin is nil unless the command is fed.
type streams struct {
	stdin, stdout, stderr *pipe
}

func (s *streams) open(spec *Spec, moved func()) (err error) {
	if spec.Feed {
		if s.stdin, err = newPipe(toChild, spec.Bulk, moved); err != nil {
			return err
		}
	}
	if s.stderr, err = newPipe(fromChild, false, moved); err != nil || spec.LogStdout {
		s.stdout = s.stderr
		return err
	}
	s.stdout, err = newPipe(fromChild, spec.Bulk, moved)
	return err
}

func (s *streams) attach(cmd *exec.Cmd) {
	if s.stdin != nil {
		cmd.Stdin = s.stdin.childEnd
	}
	cmd.Stdout, cmd.Stderr = s.stdout.childEnd, s.stderr.childEnd
}

func (s *streams) each(act func(*pipe)) {
	for _, p := range [...]*pipe{s.stdin, s.stdout, s.stderr} {
		if p != nil {
			act(p)
		}
	}
}

func (s *streams) closeChildEnds() { s.each(func(p *pipe) { _ = p.childEnd.Close() }) }
func (s *streams) abandon()        { s.each((*pipe).abandon) }
func (s *streams) close()          { s.each((*pipe).close) }

// drain copies standard error, and standard output if it has a writer, in the background.
func (s *streams) drain(stderr, stdout io.Writer) (wait func()) {
	var copying sync.WaitGroup
	copying.Go(func() { copyAll(stderr, s.stderr) })
	if stdout != nil && s.stdout != s.stderr {
		copying.Go(func() { copyAll(stdout, s.stdout) })
	}
	return copying.Wait
}

// copyAll reads on after a failed write: a log that is full must not block the command.
func copyAll(to io.Writer, from *pipe) {
	buffer := drainBuffers.Get().(*[32 << 10]byte)
	defer drainBuffers.Put(buffer)
	for {
		n, err := from.Read(buffer[:])
		if err != nil {
			return
		}
		_, _ = to.Write(buffer[:n])
	}
}

// awaitEnd reports whether both outputs were read to their end in time. After a
// cancellation nobody need be reading standard output, so only standard error counts.
func (s *streams) awaitEnd(ctx context.Context, limit time.Duration) bool {
	late := time.After(limit)
	select {
	case <-s.stderr.atEnd:
	case <-late:
		return false
	}
	select {
	case <-s.stdout.atEnd:
	case <-ctx.Done():
	case <-late:
		return false
	}
	return true
}
