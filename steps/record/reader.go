// Package record cuts bytes into records, and records into keys and values, as
// Hadoop's text formats do.
package record

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"sync"
)

// MaxLength is the length of the longest record, in bytes.
const MaxLength = 128 << 20

// ErrTooLong reports a record of more than MaxLength bytes.
var ErrTooLong = fmt.Errorf("a line is longer than %d MiB, the limit", MaxLength>>20)

const (
	bufferSize = 256 << 10
	// keptSize is the largest buffer that is kept for the next reader, which may have long lines too.
	keptSize      = 16 * bufferSize
	searchStep    = 512
	byteOrderMark = "\xef\xbb\xbf"
)

var buffers = sync.Pool{New: func() any { return new(make([]byte, bufferSize)) }}

// Span is the part of a file whose records are read. Spans that tile a file
// share out its records exactly, wherever they are cut.
type Span struct {
	Offset, Length int64
	// Aligned says that a record starts at Offset, which is then the first one read.
	Aligned bool
	// Delimiter ends a record. Empty means any of LF, CR and CRLF.
	Delimiter string
}

// Whole returns the span that holds every record of a file.
func Whole(delimiter string) Span { return Span{Length: math.MaxInt64, Delimiter: delimiter} }

// From returns the offset in the file at which reading must begin.
func (s Span) From() int64 {
	if s.Aligned || s.Delimiter == "" {
		return s.Offset
	}
	return max(0, s.Offset-int64(len(s.Delimiter)-1))
}

// Reader reads the records of a span. What it returns is valid until the next call.
//
// A span gives up what precedes its first terminator, and reads on to the first
// terminator past its end. A delimiter that another occurrence overlaps from the
// left (the second LF LF in three LFs) does not count for that, because only a
// reader that began earlier knows whether it is one.
type Reader struct {
	source    io.Reader
	delimiter []byte
	pooled    *[]byte
	// buffer[next:filled] is unread, and starts at offset in the file.
	buffer       []byte
	next, filled int
	offset       int64
	start, end   int64
	// skipping holds until the span's first record, and done after its last.
	skipping, done bool
	dropMark       bool
	// delimited says that a delimiter came just before the unread bytes.
	delimited bool
	drained   bool
	// verbatim is what Lines has just returned, if the file holds the same bytes before offset.
	verbatim []byte
}

// NewReader reads a span from source, which starts at span.From().
func NewReader(source io.Reader, span Span) *Reader {
	pooled := buffers.Get().(*[]byte)
	return &Reader{
		source: source, delimiter: []byte(span.Delimiter), pooled: pooled, buffer: *pooled,
		offset: span.From(), start: span.Offset, end: span.Offset + span.Length,
		skipping: span.Offset > 0 && !span.Aligned, dropMark: span.Offset == 0,
	}
}

// NewOutputReader reads the lines that a program prints, in which a byte order mark is data.
func NewOutputReader(source io.Reader) *Reader {
	r := NewReader(source, Whole(""))
	r.dropMark = false
	return r
}

// Release gives up the reader's buffer, and with it all that the reader returned.
func (r *Reader) Release() {
	if len(r.buffer) <= keptSize {
		*r.pooled = r.buffer
	}
	buffers.Put(r.pooled)
	r.pooled, r.buffer = nil, nil
}

// Offset returns the position in the file of the first byte not yet consumed.
func (r *Reader) Offset() int64 { return r.offset }

// Record returns the next record without its terminator, and its offset in the
// file. After the last one the error is io.EOF.
func (r *Reader) Record() (record []byte, offset int64, err error) {
	for !r.done {
		offset = r.offset
		record, boundary, err := r.cut()
		if err != nil {
			return nil, offset, err
		}
		r.done = r.done || boundary >= r.end
		if r.skipping {
			r.skipping = boundary < r.start
			continue
		}
		terminated := r.offset-offset > int64(len(record))
		if r.dropMark {
			record, r.dropMark = bytes.TrimPrefix(record, []byte(byteOrderMark)), false
		}
		if terminated || len(record) > 0 {
			return record, offset, nil
		}
	}
	return nil, r.offset, io.EOF
}

// Lines returns one or more records, each followed by one LF. It is the fast way
// to read. After the last one the error is io.EOF.
func (r *Reader) Lines() ([]byte, error) {
	r.verbatim = nil
	if len(r.delimiter) == 0 && !r.skipping && !r.dropMark && !r.done {
		lines := r.wholeLines()
		// A read that the span's last record does not need could cost a request.
		if lines == nil && !r.drained && int64(r.filled-r.next) < r.end-r.offset {
			if err := r.fill(); err != nil {
				return nil, err
			}
			lines = r.wholeLines()
		}
		if lines != nil {
			return lines, nil
		}
	}
	record, offset, err := r.Record()
	if err != nil {
		return nil, err
	}
	if n := len(record); r.offset-offset == int64(n+1) && record[:n+1][n] == '\n' {
		r.verbatim = record[:n+1]
	}
	// The LF lands on the consumed terminator, or on the byte that fill keeps free.
	return append(record, '\n'), nil
}

// Verbatim reports whether lines are what Lines last returned and the file holds exactly those, and where.
func (r *Reader) Verbatim(lines []byte) (offset int64, ok bool) {
	return r.offset - int64(len(lines)), len(lines) > 0 && len(lines) == len(r.verbatim) && &lines[0] == &r.verbatim[0]
}

// wholeLines consumes the buffered lines that end inside the span.
func (r *Reader) wholeLines() []byte {
	window := r.buffer[r.next:r.filled]
	window = window[:max(0, min(int64(len(window)), r.end-r.offset))]
	last := lastIndex(window, '\n')
	if last < 0 && len(window) > 0 {
		// A CR in the last place may be half of a CRLF.
		last = lastIndex(window[:len(window)-1], '\r')
	}
	if last < 0 {
		return nil
	}
	r.consume(last + 1)
	lines := window[:last+1]
	if at := bytes.IndexByte(lines, '\r'); at >= 0 {
		return withLineFeeds(lines[:at], lines[at:])
	}
	r.verbatim = lines
	return lines
}

// lastIndex is bytes.LastIndexByte, which alone would cross a long line one byte at a time.
func lastIndex(data []byte, b byte) int {
	for end := len(data); end > 0; end -= searchStep {
		from := max(0, end-searchStep)
		if piece := data[from:end]; bytes.IndexByte(piece, b) >= 0 {
			return from + bytes.LastIndexByte(piece, b)
		}
	}
	return -1
}

// withLineFeeds appends rest, which starts with a CR, with each CR and CRLF as an LF. It works in place.
func withLineFeeds(out, rest []byte) []byte {
	for len(rest) > 0 {
		if rest = rest[1:]; len(rest) == 0 || rest[0] != '\n' {
			out = append(out, '\n')
		}
		at := bytes.IndexByte(rest, '\r')
		if at < 0 {
			at = len(rest)
		}
		out, rest = append(out, rest[:at]...), rest[at:]
	}
	return out
}

// cut consumes one record. The boundary is the position of its terminator as
// spans see it, or -1 if spans cannot part there.
func (r *Reader) cut() (record []byte, boundary int64, err error) {
	for searched := 0; ; {
		window := r.buffer[r.next:r.filled]
		at, width := r.findTerminator(window[searched:])
		if at >= 0 {
			at += searched
			if at > MaxLength {
				return nil, 0, ErrTooLong
			}
			boundary = r.boundary(window[:at], width)
			r.consume(at + width)
			r.delimited = true
			return window[:at], boundary, nil
		}
		if r.drained {
			r.consume(len(window))
			r.done = true
			return window, -1, nil
		}
		if searched = max(0, len(window)-max(1, len(r.delimiter))); searched > MaxLength {
			return nil, 0, ErrTooLong
		}
		if err := r.fill(); err != nil {
			return nil, 0, err
		}
	}
}

func (r *Reader) findTerminator(window []byte) (at, width int) {
	if len(r.delimiter) > 0 {
		return bytes.Index(window, r.delimiter), len(r.delimiter)
	}
	switch at = indexLineEnd(window); {
	case at < 0 || window[at] == '\n':
		return at, 1
	case at+1 == len(window) && !r.drained:
		return -1, 0
	case at+1 < len(window) && window[at+1] == '\n':
		return at, 2
	}
	return at, 1
}

// indexLineEnd finds the first CR or LF. It looks in pieces, so that a file with
// only one of them is not searched to its end for the other on every line.
func indexLineEnd(data []byte) int {
	for from := 0; from < len(data); from += searchStep {
		piece := data[from:min(from+searchStep, len(data))]
		feed := bytes.IndexByte(piece, '\n')
		if feed >= 0 {
			piece = piece[:feed]
		}
		if at := bytes.IndexByte(piece, '\r'); at >= 0 {
			return from + at
		}
		if feed >= 0 {
			return from + feed
		}
	}
	return -1
}

// boundary places a line end at its last byte and a delimiter at its first, as Hadoop does.
func (r *Reader) boundary(record []byte, width int) int64 {
	at := r.offset + int64(len(record))
	if len(r.delimiter) == 0 {
		return at + int64(width) - 1
	}
	if r.delimited && len(record) < width-1 && (r.skipping || at >= r.end) {
		// These are the bytes that an occurrence overlapping this one could cover.
		around := bytes.Join([][]byte{r.delimiter[len(record)+1:], record, r.delimiter[:width-1]}, nil)
		if bytes.Contains(around, r.delimiter) {
			return -1
		}
	}
	return at
}

func (r *Reader) consume(n int) {
	r.next += n
	r.offset += int64(n)
}

// fill reads once more, after making room.
func (r *Reader) fill() error {
	if r.next > 0 {
		r.next, r.filled = 0, copy(r.buffer, r.buffer[r.next:r.filled])
	}
	if r.filled == len(r.buffer)-1 {
		larger := make([]byte, min(4*len(r.buffer), MaxLength+bufferSize+len(r.delimiter)))
		copy(larger, r.buffer)
		r.buffer = larger
	}
	n, err := r.source.Read(r.buffer[r.filled:min(len(r.buffer)-1, r.filled+bufferSize)])
	r.filled += n
	if err == io.EOF {
		r.drained, err = true, nil
	}
	return err
}
