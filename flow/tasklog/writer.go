// Package tasklog keeps what attempts print: bounded in size, with secrets masked,
// under the root, so that it outlives the worker.
package tasklog

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

const (
	// A log keeps its first and last bytes, and counts those between.
	keepFirst = 256 << 10
	keepLast  = 768 << 10
	// longLine is where a line with no end is passed on.
	longLine = 64 << 10
	// A running attempt's log is stored after a second, then less and less often.
	firstFlush = time.Second
	lastFlush  = 15 * time.Second

	header = "jobflow log %d omitted %d\n"
)

// Log is one attempt's log. It is safe for concurrent use.
type Log struct {
	ctx   context.Context
	store infra.Writer
	path  string
	mask  *Mask

	mu          sync.Mutex
	streams     []*stream
	first, last []byte
	omitted     int64
	dirty       bool
	closed      bool
	timer       *time.Timer
	interval    time.Duration
	// flushing keeps an older copy from being stored over a newer one.
	flushing sync.Mutex
}

// New returns a log that is stored at path, if that is not empty, once it has text.
func New(ctx context.Context, store infra.Writer, path string, mask *Mask) *Log {
	return &Log{ctx: ctx, store: store, path: path, mask: mask, interval: firstFlush}
}

// Stream returns a writer into the log that also copies its text to echo, if that is not nil.
func (l *Log) Stream(echo io.Writer) io.Writer {
	s := &stream{log: l, echo: echo}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streams = append(l.streams, s)
	return s
}

// stream holds back the end of an unfinished line, so that streams do not mix and no secret is cut.
type stream struct {
	log     *Log
	echo    io.Writer
	partial []byte
}

func (s *stream) Write(p []byte) (int, error) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.partial = append(s.partial, p...)
	if last := bytes.LastIndexAny(p, "\n\r"); last >= 0 {
		s.pass(len(s.partial) - len(p) + last + 1)
	}
	if len(s.partial) > longLine+s.log.mask.longest {
		s.pass(s.log.mask.safeCut(s.partial))
	}
	return len(p), nil
}

func (s *stream) pass(n int) {
	if n == 0 {
		return
	}
	text := s.log.mask.Apply(string(s.partial[:n]))
	s.partial = append(s.partial[:0], s.partial[n:]...)
	s.log.add(text)
	if s.echo != nil {
		_, _ = io.WriteString(s.echo, text) // A closed terminal must not fail the task.
	}
}

func (l *Log) add(text string) {
	room := min(keepFirst-len(l.first), len(text))
	l.first, l.last = append(l.first, text[:room]...), append(l.last, text[room:]...)
	if len(l.last) > 2*keepLast {
		l.trim()
	}
	if !l.dirty && !l.closed && l.path != "" {
		// A failure here is left for Close, which stores everything again.
		l.timer = time.AfterFunc(l.interval, func() { _ = l.flush() })
		l.interval = min(l.interval+l.interval/8, lastFlush)
	}
	l.dirty = true
}

func (l *Log) trim() {
	if extra := len(l.last) - keepLast; extra > 0 {
		l.last, l.omitted = append(l.last[:0], l.last[extra:]...), l.omitted+int64(extra)
	}
}

func (l *Log) flush() error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	l.mu.Lock()
	l.trim()
	body := append(append(fmt.Appendf(nil, header, task.Format, l.omitted), l.first...), l.last...)
	l.dirty = false
	l.mu.Unlock()
	_, err := l.store.Put(l.ctx, l.path, body, infra.Write{Volatile: true})
	return err
}

// End passes on unfinished lines, and reports whether Close has anything to store.
func (l *Log) End() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for _, s := range l.streams {
		s.pass(len(s.partial))
	}
	if l.timer != nil {
		l.timer.Stop()
	}
	return len(l.first) > 0 && l.path != ""
}

// Close stores the log, unless it is empty.
func (l *Log) Close() error {
	if !l.End() {
		return nil
	}
	return l.flush()
}
