package codec

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
)

func compress(t *testing.T, c Codec, text string) []byte {
	var out bytes.Buffer
	w, err := c.NewWriter(&out)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := io.WriteString(w, text); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func decompress(c Codec, data []byte) (string, error) {
	r, err := c.NewReader(bytes.NewReader(data))
	if err != nil {
		return "", err
	}
	defer r.Close()
	text, err := io.ReadAll(r)
	return string(text), err
}

func TestEveryStreamIsReadAndATruncatedOneFails(t *testing.T) {
	for _, c := range []Codec{Gzip, Bzip2, Deflate, Zstd} {
		first := append(compress(t, c, "one\n"), compress(t, c, "")...)
		last := compress(t, c, strings.Repeat("two\n", 3))
		if text, err := decompress(c, append(first, last...)); text != "one\ntwo\ntwo\ntwo\n" || err != nil {
			t.Errorf("%s: %q, %v", c, text, err)
		}
		for cut := 1; cut < len(last); cut++ {
			if text, err := decompress(c, append(first, last[:cut]...)); err == nil {
				t.Errorf("%s cut after %d of %d bytes was read as %q", c, cut, len(last), text)
			}
		}
	}
}

func TestOf(t *testing.T) {
	for name, want := range map[string]Codec{
		"a.gz": Gzip, "A.GZ": Gzip, "a.bz2": Bzip2, "a.deflate": Deflate, "a.zst": Zstd,
		"a.gz.txt": None, "a.gz/part-00000": None, "a.tgz": None, "gz": None,
	} {
		if got := Of(name); got != want || got.Check() != nil {
			t.Errorf("Of(%q) = %q", name, got)
		}
	}
	for _, name := range []string{"snappy", "lz4"} {
		if err := Of("a." + name).Check(); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func words(random *rand.Rand, size int) string {
	var text strings.Builder
	for text.Len() < size {
		fmt.Fprintf(&text, "word%d\t%d\n", random.IntN(1+random.IntN(500)), random.IntN(100))
	}
	return text.String()
}

// blockOf is how much a codec takes before it must write, or somewhat more.
func blockOf(c Codec) int {
	if c == Zstd {
		return 4 * zstdWindow
	}
	return gzipBlock
}

func TestBytesDependOnNeitherWritesNorEarlierFiles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []Codec{Gzip, Deflate, Zstd} {
		for _, size := range []int{0, 100, 40_000, 3*gzipBlock + 17, 2*blockOf(c) + 17} {
			text := words(random, size)
			want := compress(t, c, text)
			if got, err := decompress(c, want); got != text || err != nil {
				t.Fatalf("%s: %d bytes came back as %d: %v", c, len(text), len(got), err)
			}
			passes := 4
			if size > zstdWindow {
				// The race detector takes seconds over each.
				passes = 2
			}
			for range passes {
				compress(t, c, words(random, random.IntN(2*gzipBlock)))
				var got bytes.Buffer
				w, err := c.NewWriter(&got)
				for rest := text; rest != "" && err == nil; {
					n := min(len(rest), 1+random.IntN(gzipBlock))
					_, err = io.WriteString(w, rest[:n])
					rest = rest[n:]
				}
				if err = errors.Join(err, w.Close()); err != nil || !bytes.Equal(got.Bytes(), want) {
					t.Fatalf("%s: %d bytes were written in two ways: %v", c, len(text), err)
				}
			}
		}
	}
}

func TestAGzipFileIsOneMemberWithNoTime(t *testing.T) {
	text := words(rand.New(rand.NewPCG(1, 2)), 3*gzipBlock)
	r, err := gzip.NewReader(bytes.NewReader(compress(t, Gzip, text)))
	if err != nil {
		t.Fatal(err)
	}
	r.Multistream(false)
	if got, err := io.ReadAll(r); string(got) != text || err != nil || !r.ModTime.IsZero() {
		t.Errorf("the first member holds %d of %d bytes, from %v: %v", len(got), len(text), r.ModTime, err)
	}
}

var errFull = errors.New("the disk is full")

// smallDisk takes so many bytes.
type smallDisk int

func (d *smallDisk) Write(p []byte) (int, error) {
	if *d -= smallDisk(len(p)); *d < 0 {
		return 0, errFull
	}
	return len(p), nil
}

func TestAWriterThatFailedSaysSoAndLeavesNothingBehind(t *testing.T) {
	for _, c := range []Codec{Gzip, Bzip2, Deflate, Zstd} {
		text := words(rand.New(rand.NewPCG(1, 2)), max(8*gzipBlock, 3*blockOf(c)))
		whole := len(compress(t, c, text))
		for _, room := range []int{0, 20, whole / 2, whole - 1} {
			before := runtime.NumGoroutine()
			w, err := c.NewWriter(new(smallDisk(room)))
			if err != nil {
				t.Fatal(err)
			}
			if _, err = io.WriteString(w, text); !errors.Is(errors.Join(err, w.Close()), errFull) {
				t.Errorf("%s with room for %d of %d bytes: %v", c, room, whole, err)
			}
			_ = w.Close()
			// A goroutine that has been waited for may still be on its way out.
			for turns := 0; runtime.NumGoroutine() > before; turns++ {
				if runtime.Gosched(); turns > 10_000_000 {
					t.Fatalf("%s with room for %d bytes left a goroutine", c, room)
				}
			}
			if got, err := decompress(c, compress(t, c, "next\n")); got != "next\n" || err != nil {
				t.Errorf("%s: the next file holds %q: %v", c, got, err)
			}
		}
	}
}
