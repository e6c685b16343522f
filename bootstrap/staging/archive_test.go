package staging

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/dsnet/compress/bzip2"
	"github.com/klauspost/compress/zstd"
)

// tarOf gives each regular file its own name as its content.
func tarOf(headers ...tar.Header) string {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, header := range headers {
		if header.Typeflag == 0 && header.Size == 0 {
			header.Size = int64(len(header.Name))
		}
		_ = w.WriteHeader(&header)
		_, _ = io.WriteString(w, header.Name)
	}
	_ = w.Close()
	return data.String()
}

func compressed[W io.WriteCloser](text string, wrap func(io.Writer) (W, error)) string {
	var data bytes.Buffer
	w, _ := wrap(&data)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return data.String()
}

func sampleArchives() map[string]string {
	plain := tarOf(tar.Header{Name: "bin/tool", Mode: 0o755}, tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "bin/tool"})
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	for name, mode := range map[string]os.FileMode{"bin/tool": 0o755, "link": os.ModeSymlink} {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		header.SetMode(mode)
		body, _ := w.CreateHeader(header)
		_, _ = io.WriteString(body, "bin/tool")
	}
	_ = w.Close()
	return map[string]string{
		"a.tar":     plain,
		"a.TGZ":     compressed(plain, func(w io.Writer) (*gzip.Writer, error) { return gzip.NewWriter(w), nil }),
		"a.tar.bz2": compressed(plain, func(w io.Writer) (*bzip2.Writer, error) { return bzip2.NewWriter(w, nil) }),
		"a.tar.zst": compressed(plain, func(w io.Writer) (*zstd.Encoder, error) { return zstd.NewWriter(w) }),
		"a.jar":     zipped.String(),
	}
}

func TestArchivesAreUnpacked(t *testing.T) {
	for name, data := range sampleArchives() {
		f := newFixture(t)
		f.write(name, data, 0o644)
		dir, _ := f.link(NewCache(f.store, t.TempDir(), 0), f.stage(archives(name+"#env")))
		f.holds(dir, map[string]string{"env/bin/tool": "bin/tool", "env/link": "bin/tool"})
		if info, err := os.Stat(dir + "/env/link"); err != nil || info.Mode()&0o100 == 0 {
			t.Errorf("%s: the tool is %v, %v", name, info, err)
		}
	}
}

func TestTruncatedArchivesAreRefused(t *testing.T) {
	for name, data := range sampleArchives() {
		for _, size := range []int{0, 20, len(data) * 2 / 5, len(data) / 2, len(data) - 2} {
			f := newFixture(t)
			f.write(name, data[:size], 0o644)
			if _, err := f.stager().Stage(t.Context(), f.dir, archives(name)); !strings.Contains(fmt.Sprint(err), name+" cannot be unpacked") {
				t.Errorf("%d of %d bytes of %s: got %v", size, len(data), name, err)
			}
		}
	}
}

func TestOddEntriesAreUnpackedAsTarWould(t *testing.T) {
	f := newFixture(t)
	f.write("a.tar", tarOf(
		tar.Header{Name: "./", Typeflag: tar.TypeDir}, tar.Header{Name: "twice"}, tar.Header{Name: "./twice"}, tar.Header{Name: "/rooted"},
		tar.Header{Name: "d/hard", Typeflag: tar.TypeLink, Linkname: "./twice"}, tar.Header{Name: "pipe", Typeflag: tar.TypeFifo},
	), 0o644)
	dir, _ := f.link(NewCache(f.store, t.TempDir(), 0), f.stage(archives("a.tar")))
	f.holds(dir+"/a.tar", map[string]string{"twice": "./twice", "rooted": "/rooted", "d/hard": "./twice"})
}

func TestArchivesStayInsideTheirFolderAndLimit(t *testing.T) {
	outside := t.TempDir()
	for want, data := range map[string]string{
		"leads out of the archive's folder": tarOf(tar.Header{Name: "../x"}),
		"path escapes":                      tarOf(tar.Header{Name: "d", Typeflag: tar.TypeSymlink, Linkname: outside}, tar.Header{Name: "d/x"}),
		"more than its limit of 1024 MiB":   tarOf(tar.Header{Name: "huge", Size: 2 << 30}),
	} {
		err := unpack(t.Context(), strings.NewReader(data), int64(len(data)), outside+"/inside")
		if _, statErr := os.Stat(outside + "/x"); statErr == nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if err := os.RemoveAll(outside + "/inside"); err != nil {
			t.Fatal(err)
		}
	}
}
