package record

import "bytes"

// KeyFormat says where the key of a line ends.
type KeyFormat struct {
	// Separator parts the fields. It is not empty.
	Separator string
	// Fields is the number of leading fields that make the key, at least 1.
	Fields int
}

// Cut parts a line at the separator that ends its key. A line with too few
// separators is all key.
func (f KeyFormat) Cut(line []byte) (key, value []byte) {
	from := 0
	for field := 1; ; field++ {
		var at int
		if len(f.Separator) == 1 {
			at = bytes.IndexByte(line[from:], f.Separator[0])
		} else {
			at = bytes.Index(line[from:], []byte(f.Separator))
		}
		if at < 0 {
			return line, nil
		}
		if field >= f.Fields {
			return line[:from+at], line[from+at+len(f.Separator):]
		}
		from += at + len(f.Separator)
	}
}

// AppendLine appends a key, a separator, a value and an LF.
func AppendLine(dst, key []byte, separator string, value []byte) []byte {
	dst = append(dst, key...)
	if len(separator) == 1 {
		dst = append(dst, separator[0])
	} else {
		dst = append(dst, separator...)
	}
	return append(append(dst, value...), '\n')
}

// Rejoin returns lines, which each end in LF, with separator after each key. It
// uses scratch only if that changes them.
func (f KeyFormat) Rejoin(scratch *[]byte, lines []byte, separator string) []byte {
	rest := lines
	for separator == f.Separator && len(rest) > 0 {
		end := bytes.IndexByte(rest, '\n')
		if key, _ := f.Cut(rest[:end]); len(key) == end {
			break
		}
		rest = rest[end+1:]
	}
	if len(rest) == 0 {
		return lines
	}
	out := append((*scratch)[:0], lines[:len(lines)-len(rest)]...)
	for line := range bytes.Lines(rest) {
		key, value := f.Cut(line[:len(line)-1])
		out = AppendLine(out, key, separator, value)
	}
	*scratch = out
	return out
}

// Count returns the number of lines, which each end in LF.
func Count(lines []byte) int64 { return int64(bytes.Count(lines, []byte{'\n'})) }
