package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/jobflow/jobflow/infra"
)

// The limits of a file that Lines reads.
const (
	maxLinesBytes = 64 << 20
	maxLines      = 1_000_000
)

// Lines returns the lines of a text file that are not blank. It reads up to
// 1,000,000 of them, in 64 MiB. A missing file is a *MissingError.
func Lines(ctx context.Context, store infra.Store, location string) ([]string, error) {
	found, err := newFinder(store, hiddenInput).look(ctx, location, infra.Listing{Shallow: true, NamesOnly: true})
	switch {
	case err != nil:
		return nil, err
	case found.Folder:
		return nil, fmt.Errorf("%s is a folder: name a file in it, such as part-00000", location)
	}
	body, _, err := store.Open(ctx, location, infra.Range{})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	lines, err := ReadLines(body, maxLinesBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return lines, nil
}

// ReadLines returns the lines that are not blank of UTF-8 text, with any line endings
// and with or without a byte-order mark. It refuses more than limit bytes.
func ReadLines(from io.Reader, limit int64) ([]string, error) {
	var whole strings.Builder
	if size, err := io.Copy(&whole, io.LimitReader(from, limit+1)); err != nil {
		return nil, err
	} else if size > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", limit>>10)
	}
	text := strings.TrimPrefix(whole.String(), "\ufeff")
	if strings.Contains(text, "\x00") {
		return nil, errors.New("it is UTF-16, compressed or not text: save it as plain UTF-8")
	}
	var lines []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		switch {
		case strings.TrimSpace(line) == "":
		case !utf8.ValidString(line):
			return nil, fmt.Errorf("the line %.80q is not UTF-8: save the text in that encoding", line)
		case len(lines) == maxLines:
			return nil, fmt.Errorf("it has more than the limit of %d lines", maxLines)
		default:
			lines = append(lines, line)
		}
	}
	return lines, nil
}
