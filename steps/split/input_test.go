package split

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/infra/memory"
)

func put(t *testing.T, store infra.Store, path, content string) []task.File {
	object, err := store.Put(t.Context(), path, []byte(content), infra.Write{Volatile: true})
	if err != nil {
		t.Fatal(err)
	}
	return []task.File{{Object: object}}
}

// readEach returns the lines of each split.
func readEach(t *testing.T, store infra.Reader, splits []task.Split) (texts []string, err error) {
	for input, err := range OpenEach(t.Context(), store, splits, "") {
		var text, lines []byte
		for err == nil {
			lines, err = input.Lines()
			text = append(text, lines...)
		}
		if !errors.Is(err, io.EOF) {
			return nil, err
		}
		texts = append(texts, string(text))
	}
	return texts, nil
}

func readFiles(t *testing.T, store infra.Reader, files []task.File, size int) (string, error) {
	splits, _ := BySize(files, flow.Split{Max: int64(size)}, 0)
	texts, err := readEach(t, store, splits)
	return strings.Join(texts, ""), err
}

func TestEachLineArrivesOnceAtEverySplitSize(t *testing.T) {
	const content = "\ufeffone\r\n\ntwo\rthree\n\r\nthe last has no end"
	store := memory.NewStore()
	files := put(t, store, "s3://b/in", content)
	for size := 1; size <= len(content); size++ {
		if got, err := readFiles(t, store, files, size); got != "one\n\ntwo\nthree\n\nthe last has no end\n" {
			t.Errorf("size %d: %q, %v", size, got, err)
		}
	}
}

func TestALineMayRunFarPastItsSplit(t *testing.T) {
	content := "a\n" + strings.Repeat("x", 100*overrun) + "\nb\n"
	store := memory.NewStore()
	if got, err := readFiles(t, store, put(t, store, "s3://b/in", content), 20*overrun); got != content {
		t.Errorf("%d of %d bytes, %v", len(got), len(content), err)
	}
}

func TestByLines(t *testing.T) {
	store := memory.NewStore()
	files := slices.Concat(put(t, store, "s3://b/1", "\n\n\na\r\nb"), put(t, store, "s3://b/2", ""), put(t, store, "s3://b/3", "\ufeffc\n"))
	for lines, want := range map[int][]string{1: {"\n", "\n", "\n", "a\n", "b\n", "c\n"}, 2: {"\n\n", "\na\n", "b\n", "c\n"}} {
		splits, err := ByLines(t.Context(), store, files, lines, "")
		if got, readErr := readEach(t, store, splits); !slices.Equal(got, want) {
			t.Errorf("%d lines: %q, %v, %v", lines, got, err, readErr)
		}
	}
	if _, err := ByLines(t.Context(), store, put(t, store, "s3://b/a.gz", "x"), 1, ""); err == nil || !strings.Contains(err.Error(), "a.gz is compressed") {
		t.Error(err)
	}
}

func expectFatal(t *testing.T, err error, message string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no failure; want %q", message)
	}
	if f := task.FailureOf(err, ""); f.Class != task.Fatal || !strings.Contains(f.Message, message) || !strings.Contains(f.Input, " bytes 0-") {
		t.Errorf("%+v; want %q", f, message)
	}
}

func TestCompressedInput(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, "a\nb\n")
	_ = w.Close()
	member, store := packed.String(), memory.NewStore()
	for content, want := range map[string]string{member + member: "a\nb\na\nb\n", "": ""} {
		if got, err := readFiles(t, store, put(t, store, "s3://b/in.gz", content), 3); got != want || err != nil {
			t.Errorf("%q, %v; want %q", got, err, want)
		}
	}
	for content, want := range map[string]string{
		member[:len(member)-3]: "in.gz is truncated", member + member[:4]: "in.gz is truncated", "plain text, misnamed": "in.gz is not valid gzip",
	} {
		_, err := readFiles(t, store, put(t, store, "s3://b/in.gz", content), 0)
		expectFatal(t, err, want)
	}
}

func TestChangedInputIsFatal(t *testing.T) {
	store := memory.NewStore()
	files := put(t, store, "s3://b/in", "old\n")
	put(t, store, "s3://b/in", "new\n")
	_, err := readFiles(t, store, files, 0)
	expectFatal(t, err, "s3://b/in changed or was removed")
	_ = store.DeleteFolder(t.Context(), "s3://b")
	_, err = readFiles(t, store, files, 0)
	expectFatal(t, err, "s3://b/in changed or was removed")
}

func TestLocalFileRewrittenWhileOpenIsFatal(t *testing.T) {
	for _, rewritten := range []string{"o", "a longer text\n"} {
		store := local.NewStore()
		file := &put(t, store, t.TempDir()+"/in", "old\n")[0]
		input, err := Open(t.Context(), store, task.Split{File: file, Length: file.Size}, "")
		if err != nil || os.WriteFile(file.Path, []byte(rewritten), 0o600) != nil {
			t.Fatal(err)
		}
		for err == nil {
			_, err = input.Lines()
		}
		input.Close()
		expectFatal(t, err, "changed or was removed")
	}
}

type distantStore struct{ infra.Store }

func (s distantStore) Open(ctx context.Context, path string, r infra.Range) (io.ReadCloser, infra.Object, error) {
	time.Sleep(20 * time.Millisecond)
	return s.Store.Open(ctx, path, r)
}

func TestRequestsForPackedSplitsOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, start := distantStore{memory.NewStore()}, time.Now()
		got, err := readFiles(t, store, slices.Repeat(put(t, store, "s3://b/in", "a\n"), 160), 0)
		if took := time.Since(start); len(got) != 320 || took > 200*time.Millisecond {
			t.Errorf("%d bytes in %s, %v", len(got), took, err)
		}
	})
}

type countingStore struct {
	infra.Store
	opened atomic.Int64
}

func (s *countingStore) Open(ctx context.Context, path string, r infra.Range) (io.ReadCloser, infra.Object, error) {
	s.opened.Add(1)
	return s.Store.Open(ctx, path, r)
}

func TestSmallNeighboursShareARequest(t *testing.T) {
	store, text := &countingStore{Store: memory.NewStore()}, strings.Repeat("0123456789\n", stretchSize/5)
	files := slices.Concat(put(t, store, "s3://b/a", text), put(t, store, "s3://b/b", "b\n"))
	got, err := readFiles(t, store, files, 4<<10)
	// The first file is three stretches.
	if opened := store.opened.Load(); got != text+"b\n" || opened != 4 {
		t.Errorf("%d of %d bytes in %d requests, %v", len(got), len(text)+2, opened, err)
	}
	put(t, store, "s3://b/a", "new\n"+text)
	_, err = readFiles(t, store, files, 4<<10)
	expectFatal(t, err, "s3://b/a changed or was removed")
}

func TestALargeSplitTakesOneRequest(t *testing.T) {
	store, text := &countingStore{Store: memory.NewStore()}, strings.Repeat("0123456789\n", stretchSize/4)
	got, err := readFiles(t, store, put(t, store, "s3://b/a", text), stretchSize)
	if opened := store.opened.Load(); got != text || opened != 3 {
		t.Errorf("%d of %d bytes in %d requests, %v", len(got), len(text), opened, err)
	}
}
