package report

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// Screen writes lines to a file. On a terminal it also keeps some live lines below
// them. It is safe for concurrent use.
type Screen struct {
	file *os.File
	// Live says that the file is a terminal.
	Live bool

	mu    sync.Mutex
	lines []string
	shown int
}

// NewScreen returns a screen on a file.
func NewScreen(file *os.File) *Screen {
	return &Screen{file: file, Live: isTerminal(file) && os.Getenv("TERM") != "dumb"}
}

// isTerminal reports whether people, not programs, read a file.
func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Println writes text above the live lines.
func (s *Screen) Println(text string) { s.above(s.file, Text(text)+"\n") }

// Show replaces the live lines.
func (s *Screen) Show(lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = lines
	fmt.Fprint(s.file, s.erase()+s.draw())
}

func (s *Screen) above(file *os.File, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprint(s.file, s.erase())
	fmt.Fprint(file, text)
	fmt.Fprint(s.file, s.draw())
}

func (s *Screen) erase() string {
	shown := s.shown
	if s.shown = 0; shown == 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%dF\x1b[J", shown)
}

// draw turns wrapping off, so that each line takes one row however wide it is.
func (s *Screen) draw() string {
	_, height, err := term.GetSize(int(s.file.Fd()))
	if len(s.lines) == 0 || err != nil {
		return ""
	}
	lines := s.lines[:min(len(s.lines), max(height-2, 1))]
	s.shown = len(lines)
	return "\x1b[?7l" + strings.Join(lines, "\n") + "\n\x1b[?7h"
}

// Relay returns a writer that passes programs' output to a file. A terminal gets it
// as text, above the live lines; anything else gets it byte for byte.
func (s *Screen) Relay(file *os.File) io.Writer {
	if !isTerminal(file) {
		return file
	}
	return relay{s, file}
}

type relay struct {
	screen *Screen
	file   *os.File
}

func (r relay) Write(p []byte) (int, error) {
	text := strings.TrimSuffix(Text(strings.TrimRight(string(p), "\r")), "\n")
	r.screen.above(r.file, text+"\n")
	return len(p), nil
}
