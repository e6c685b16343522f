package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

type failer interface {
	Fatalf(format string, args ...any)
}

// readSpan reads record by record and a byte at a time, and checks that Lines agrees.
func readSpan(t failer, content []byte, span Span) (records []string, offsets []int64) {
	slow := NewReader(iotest.OneByteReader(bytes.NewReader(content[span.From():])), span)
	defer slow.Release()
	var want, got []byte
	for {
		record, offset, err := slow.Record()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			t.Fatalf("%v", err)
		}
		records, offsets = append(records, string(record)), append(offsets, offset)
		want = append(append(want, record...), '\n')
	}
	for _, shape := range []func(io.Reader) io.Reader{iotest.DataErrReader, iotest.OneByteReader} {
		fast := NewReader(shape(bytes.NewReader(content[span.From():])), span)
		got = got[:0]
		for lines, err := fast.Lines(); err == nil; lines, err = fast.Lines() {
			got = append(got, lines...)
		}
		if fast.Release(); !bytes.Equal(got, want) {
			t.Fatalf("%+v of %q: Lines gave %q and Record %q", span, content, got, want)
		}
	}
	return records, offsets
}

func spans(content []byte, size int, delimiter string) (all []Span) {
	for offset := 0; offset == 0 || offset < len(content); offset += size {
		all = append(all, Span{Offset: int64(offset), Length: int64(min(size, len(content)-offset)), Delimiter: delimiter})
	}
	return all
}

var lineEnd = regexp.MustCompile("\r\n|\r|\n")

func naiveRecords(content []byte, delimiter string) []string {
	records := lineEnd.Split(string(content), -1)
	if delimiter != "" {
		records = strings.Split(string(content), delimiter)
	}
	records[0] = strings.TrimPrefix(records[0], byteOrderMark)
	if last := len(records) - 1; records[last] == "" {
		return records[:last]
	}
	return records
}

func checkTiling(t failer, content []byte, size int, delimiter string) {
	var got []string
	for _, span := range spans(content, size, delimiter) {
		records, _ := readSpan(t, content, span)
		got = append(got, records...)
	}
	if want := naiveRecords(content, delimiter); !slices.Equal(got, want) {
		t.Fatalf("%q cut every %d bytes at %q gave %q, want %q", content, size, delimiter, got, want)
	}
}

func TestRecordsAreHadoops(t *testing.T) {
	var cases []struct {
		Name      string
		Content   []byte     `json:"content_base64"`
		Size      int        `json:"split_size"`
		Delimiter []byte     `json:"delimiter_base64"`
		Records   [][][]byte `json:"records_per_split"`
		Offsets   [][]int64  `json:"offsets_per_split"`
		Faulty    bool       `json:"differs_from_unsplit"`
	}
	data, err := os.ReadFile("testdata/records.json")
	if err = errors.Join(err, json.Unmarshal(data, &cases)); err != nil || len(cases) != 78 {
		t.Fatal(len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			if c.Faulty {
				checkTiling(t, c.Content, c.Size, string(c.Delimiter))
				return
			}
			for i, span := range spans(c.Content, c.Size, string(c.Delimiter)) {
				records, offsets := readSpan(t, c.Content, span)
				same := slices.EqualFunc(records, c.Records[i], func(a string, b []byte) bool { return a == string(b) })
				if !same || !slices.Equal(offsets, c.Offsets[i]) {
					t.Errorf("split %d: %q at %v, want %q at %v", i, records, offsets, c.Records[i], c.Offsets[i])
				}
			}
		})
	}
}

func TestEachRecordArrivesOnceAtEverySplitSize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		delimiter := rapid.SampledFrom([]string{"", "", "\n", "\n\n", "ab", "aa", "aaa", "aaaa", "aba", "abab", "aabaa"}).Draw(t, "delimiter")
		pieces := rapid.SampledFrom([]string{"a", "b", "\n", "\r", byteOrderMark, delimiter, delimiter})
		content := []byte(strings.Join(rapid.SliceOfN(pieces, 0, 30).Draw(t, "content"), ""))
		for size := 1; size <= len(content); size++ {
			checkTiling(t, content, size, delimiter)
		}
	})
}

func FuzzSpans(f *testing.F) {
	f.Add([]byte("a\r\nb\rc\n\nd"), uint8(2), "")
	f.Add([]byte("a\n\n\nb\n\n\n\nc"), uint8(1), "\n\n")
	f.Add([]byte(byteOrderMark+"xabababay"), uint8(0), "aba")
	f.Add([]byte("00000x00000"), uint8(0), "0000")
	f.Fuzz(func(t *testing.T, content []byte, size uint8, delimiter string) {
		checkTiling(t, content[:min(len(content), 300)], int(size)+1, delimiter)
	})
}

func TestLinesLongerThanTheBuffer(t *testing.T) {
	for _, length := range []int{bufferSize - 2, bufferSize - 1, bufferSize, 5 * bufferSize} {
		line := strings.Repeat("x", length)
		r := NewOutputReader(strings.NewReader(line + "\r\n" + line))
		var got []byte
		for lines, err := r.Lines(); err == nil; lines, err = r.Lines() {
			got = append(got, lines...)
		}
		if string(got) != line+"\n"+line+"\n" {
			t.Errorf("two lines of %d bytes came as %d bytes", length, len(got))
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestLineLimit(t *testing.T) {
	if _, err := NewOutputReader(endless{}).Lines(); !errors.Is(err, ErrTooLong) {
		t.Errorf("an endless line gave %v", err)
	}
}

func TestProgramsKeepTheirByteOrderMark(t *testing.T) {
	if lines, _ := NewOutputReader(strings.NewReader(byteOrderMark + "a")).Lines(); string(lines) != byteOrderMark+"a\n" {
		t.Errorf("got %q", lines)
	}
}

func TestRejoin(t *testing.T) {
	for _, c := range []struct {
		format                 KeyFormat
		separator, lines, want string
	}{
		{KeyFormat{"\t", 1}, "\t", "a\tb\n\tc\n", "a\tb\n\tc\n"},
		{KeyFormat{"\t", 1}, "\t", "a\tb\nc\n\n", "a\tb\nc\t\n\t\n"},
		{KeyFormat{"\t", 2}, "\t", "a\tb\na\tb\tc\td\n", "a\tb\t\na\tb\tc\td\n"},
		{KeyFormat{"::", 2}, ",", "a:::b::c::d\n", "a:::b,c::d\n"},
	} {
		if got := c.format.Rejoin(new([]byte), []byte(c.lines), c.separator); string(got) != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
