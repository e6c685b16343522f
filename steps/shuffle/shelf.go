package shuffle

import (
	"bytes"
	"io"
	"os"
	"sync"

	"github.com/jobflow/jobflow/infra"
)

// Shelf keeps runs until they are merged: in one nameless file, or in memory if they are known to fit.
type Shelf struct {
	folder string

	mu sync.Mutex
	// memory[used:] is free.
	memory []byte
	used   int64
	file   *os.File
	end    int64
	runs   []*io.SectionReader
}

// NewShelf returns a shelf in memory, which may be nil, and a folder, which it creates if need be.
func NewShelf(memory []byte, folder string) *Shelf { return &Shelf{memory: memory, folder: folder} }

// Put keeps the run that write writes, unless that fails. Calls that give room, the
// most that the run can take, may be concurrent. One that gives 0 must be alone.
func (s *Shelf) Put(room int64, write func(io.Writer) error) error {
	if space := s.take(room); space != nil {
		to := bytes.NewBuffer(space)
		if err := write(to); err != nil {
			return err
		}
		s.add(io.NewSectionReader(bytes.NewReader(to.Bytes()), 0, int64(to.Len())), 0)
		return nil
	}
	start, err := s.reserve(room)
	if err != nil {
		return infra.DiskError(s.folder, err)
	}
	to := &shelfWriter{shelf: s, at: start}
	if err := write(to); err != nil {
		return err
	}
	s.add(io.NewSectionReader(s.file, start, to.at-start), to.at)
	return nil
}

// add notes a run, and where it ends in the file.
func (s *Shelf) add(run *io.SectionReader, end int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs, s.end = append(s.runs, run), max(s.end, end)
}

// take returns memory with that capacity, or nil.
func (s *Shelf) take(room int64) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if room == 0 || s.used+room > int64(len(s.memory)) {
		return nil
	}
	s.used += room
	return s.memory[s.used-room : s.used-room : s.used]
}

func (s *Shelf) reserve(room int64) (start int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start, s.end = s.end, s.end+room
	if s.file != nil {
		return start, nil
	}
	if err := os.MkdirAll(s.folder, 0o700); err != nil {
		return 0, err
	}
	if s.file, err = os.CreateTemp(s.folder, "spill-"); err != nil {
		return 0, err
	}
	return start, os.Remove(s.file.Name())
}

type shelfWriter struct {
	shelf *Shelf
	at    int64
}

func (w *shelfWriter) Write(p []byte) (int, error) {
	n, err := w.shelf.file.WriteAt(p, w.at)
	if w.at += int64(n); err != nil {
		return n, infra.DiskError(w.shelf.folder, err)
	}
	return n, nil
}

// Merged returns the records of all runs. The stream is valid until Clear.
func (s *Shelf) Merged() *Stream { return newStream(s.sources()...) }

func (s *Shelf) sources() (sources []source) {
	for _, run := range s.runs {
		sources = append(sources, &blockReader{from: io.NewSectionReader(run, 0, run.Size()), unread: run.Size()})
	}
	return sources
}

// Clear empties the shelf and frees its disk space.
func (s *Shelf) Clear() {
	if s.file != nil {
		_ = s.file.Close()
	}
	s.file, s.end, s.used, s.runs = nil, 0, 0, nil
}
