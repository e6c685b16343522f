package codec

import (
	"bytes"
	"errors"
	"io"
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
