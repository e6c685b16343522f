// Package report puts runs into words, for a terminal.
package report

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"
)

// Text returns text from users or their programs with what could steer a terminal
// spelled out. Line ends and tabs stay.
func Text(text string) string {
	var plain strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\r' && strings.HasPrefix(text, "\r\n"):
		case r == '\n' || r == '\t':
			plain.WriteRune(r)
		case r == utf8.RuneError && size == 1 || r < utf8.RuneSelf && unicode.IsControl(r):
			fmt.Fprintf(&plain, `\x%02x`, text[0])
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			fmt.Fprintf(&plain, `\u%04x`, r)
		default:
			plain.WriteRune(r)
		}
		text = text[size:]
	}
	return plain.String()
}

var lineBreaks = strings.NewReplacer("\n", `\n`, "\t", " ")

// Line is Text for what must stay on one line.
func Line(text string) string { return lineBreaks.Replace(Text(text)) }

// Duration returns a time with about three digits of precision.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(10 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// Elapsed returns the time from start to end, or until now if there is no end yet.
func Elapsed(start, end time.Time) string {
	if start.IsZero() {
		return "-"
	} else if end.IsZero() {
		end = time.Now()
	}
	return Duration(end.Sub(start))
}

// Count returns a number with its noun.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Path returns a location from the working folder, if it is inside it.
func Path(location string) string {
	if dir, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(dir, location); err == nil && filepath.IsLocal(relative) {
			return relative
		}
	}
	return location
}

// Table writes rows as aligned columns.
func Table(w io.Writer, rows [][]string) {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Line(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	table.Flush()
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(w, strings.TrimRight(line, " \n"))
	}
}

// indent returns text with a prefix on each line, and a line end after the last.
func indent(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+prefix) + "\n"
}
