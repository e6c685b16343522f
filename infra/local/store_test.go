package local_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/infratest"
	"github.com/jobflow/jobflow/infra/local"
)

const counterVariable = "JOBFLOW_TEST_COUNTER"

func must(tb testing.TB, errs ...error) {
	tb.Helper()
	if err := errors.Join(errs...); err != nil {
		tb.Fatal(err)
	}
}

func TestConformance(t *testing.T) {
	infratest.TestStore(t, local.NewStore(), t.TempDir(), infratest.StoreTraits{})
}

// TestSwapsHoldAcrossProcesses runs itself in three processes that add to one counter.
func TestSwapsHoldAcrossProcesses(t *testing.T) {
	if path := os.Getenv(counterVariable); path != "" {
		count(t, path, 200)
		return
	}
	path := filepath.Join(t.TempDir(), "counter")
	must(t, os.WriteFile(path, []byte("0"), 0o600))
	var children []*exec.Cmd
	for range 3 {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), counterVariable+"="+path)
		must(t, child.Start())
		children = append(children, child)
	}
	for _, child := range children {
		must(t, child.Wait())
	}
	if data, err := os.ReadFile(path); string(data) != "600" {
		t.Errorf("600 swaps counted to %s, %v", data, err)
	}
}

func count(t *testing.T, path string, times int) {
	store := local.NewStore()
	for times > 0 {
		data, object, err := infra.ReadAll(t.Context(), store, path)
		must(t, err)
		n, err := strconv.Atoi(string(data))
		must(t, err)
		_, err = store.Put(t.Context(), path, []byte(strconv.Itoa(n+1)), infra.Write{IfVersion: object.Version, Volatile: true})
		if !errors.Is(err, infra.ErrChanged) {
			must(t, err)
			times--
		}
	}
}

func TestChangeInPlaceFailsTheRead(t *testing.T) {
	for name, change := range map[string]func(*os.File) error{
		"rewritten": func(f *os.File) error { _, err := f.WriteAt([]byte("X"), 8); return err },
		"appended":  func(f *os.File) error { _, err := f.WriteAt([]byte("X"), 10); return err },
		"truncated": func(f *os.File) error { return f.Truncate(5) },
	} {
		store, path := local.NewStore(), filepath.Join(t.TempDir(), "file")
		_, err := store.Put(t.Context(), path, []byte("0123456789"), infra.Write{Volatile: true})
		must(t, err)
		body, _, err := store.Open(t.Context(), path, infra.Range{Offset: 2})
		must(t, err)
		_, err = body.Read(make([]byte, 2))
		must(t, err)
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		must(t, err)
		must(t, change(file), file.Close())
		if rest, err := io.ReadAll(body); !errors.Is(err, infra.ErrChanged) || len(rest) > 0 {
			t.Errorf("%s: read %q, %v", name, rest, err)
		}
		must(t, body.Close())
	}
}

func TestLinksAndSpecialFiles(t *testing.T) {
	store, dir, outside := local.NewStore(), t.TempDir(), t.TempDir()
	must(t, os.WriteFile(outside+"/file", []byte("abc"), 0o600), os.Symlink(outside, dir+"/a"), os.Symlink(outside+"/file", dir+"/b"),
		os.Symlink(dir, outside+"/loop"), os.Symlink("nowhere", dir+"/broken"), syscall.Mkfifo(dir+"/pipe", 0o600),
		os.WriteFile(dir+"/.jobflow-tmp-left", nil, 0o600))
	objects, err := infra.Gather(store.List(t.Context(), dir, infra.Listing{}))
	must(t, err)
	var got []string
	for _, object := range objects {
		got = append(got, fmt.Sprint(strings.TrimPrefix(object.Path, dir), " ", object.Size))
	}
	if want := []string{"/a/file 3", "/b 3", "/broken 7"}; !slices.Equal(got, want) {
		t.Errorf("listed %q, want %q", got, want)
	}
	for name, want := range map[string]string{"broken": "link to nowhere", "pipe": "pipe or device", "a": "is a folder"} {
		if _, _, err := infra.ReadAll(t.Context(), store, dir+"/"+name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("reading %s: %v", name, err)
		}
	}
}

func TestFailedWritesLeaveNothingAndNameTheirPath(t *testing.T) {
	store, dir := local.NewStore(), t.TempDir()
	must(t, os.WriteFile(dir+"/file", nil, 0o600), os.Mkdir(dir+"/folder", 0o700))
	for _, path := range []string{dir + "/file/below", dir + "/folder"} {
		if _, err := store.Put(t.Context(), path, nil, infra.Write{}); err == nil || !strings.Contains(err.Error(), path) || errors.Is(err, fs.ErrExist) {
			t.Errorf("writing %s: %v", path, err)
		}
	}
	if entries, err := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
}

func BenchmarkSyncedCreate(b *testing.B) {
	store, dir, n := local.NewStore(), b.TempDir(), 0
	for b.Loop() {
		n++
		_, err := store.Put(b.Context(), dir+"/"+strconv.Itoa(n), make([]byte, 500), infra.Write{IfAbsent: true})
		must(b, err)
	}
}

func BenchmarkListTenThousandFolders(b *testing.B) {
	store, dir := local.NewStore(), b.TempDir()
	for i := range 10000 {
		must(b, os.Mkdir(fmt.Sprintf("%s/20270102-030405-%06d", dir, i), 0o700))
	}
	for b.Loop() {
		for _, err := range store.List(b.Context(), dir, infra.Listing{Shallow: true, NamesOnly: true}) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
}

func TestNoSyncedWriteOvertakesADeferredOne(t *testing.T) {
	store, dir := local.NewStore(), t.TempDir()
	scratch, entry := filepath.Join(dir, "scratch"), filepath.Join(dir, "entry")
	_, err := store.Put(t.Context(), filepath.Join(scratch, "part"), nil, infra.Write{Deferred: true})
	must(t, err)

	// A link to itself is a folder that cannot be synced.
	must(t, os.RemoveAll(scratch), os.Symlink(scratch, scratch))
	for range 2 {
		if _, err := store.Put(t.Context(), entry, nil, infra.Write{}); err == nil {
			t.Fatal("the entry was written before the part was safe")
		}
	}

	must(t, os.Remove(scratch))
	_, err = store.Put(t.Context(), entry, nil, infra.Write{IfAbsent: true})
	must(t, err)
}
