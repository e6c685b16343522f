package input_test

import (
	"context"
	"errors"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps/input"
)

// onCreate calls a function as each upload begins.
type onCreate struct {
	infra.Store
	call func()
}

func (s onCreate) Create(ctx context.Context, path string, w infra.Write) (infra.Draft, error) {
	s.call()
	return s.Store.Create(ctx, path, w)
}

func bothStores() infra.Store {
	return infra.Route(local.NewStore(), func() (infra.Store, error) { return memory.NewStore(), nil })
}

func TestEachVersionIsUploadedOnce(t *testing.T) {
	var uploads atomic.Int64
	store, dir := onCreate{bothStores(), func() { uploads.Add(1) }}, t.TempDir()
	put(t, store, dir, "a/x.gz", "b/x.gz")
	put(t, store, "s3://b", "there")
	files, err := input.List(t.Context(), store, paths(dir, dir+"/a", "s3://b/there"))
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		copies, err := input.NewUploader(store, "s3://b/inputs").Upload(t.Context(), files)
		if err != nil || len(copies) != 4 || uploads.Load() != 2 {
			t.Fatalf("%d uploads gave %v, %v", uploads.Load(), copies, err)
		}
		for i, file := range copies {
			body, _, err := infra.ReadAll(t.Context(), store, file.Path)
			if err != nil || !infra.IsRemote(file.Path) || file.Source() != files[i].Object || file.Name != files[i].Name ||
				path.Base(file.Path) != path.Base(files[i].Path) || !strings.HasSuffix(files[i].Path, "/"+string(body)) {
				t.Errorf("%+v became %+v, holding %q, %v", files[i], file, body, err)
			}
		}
	}
}

func TestAFileThatChangesIsNotUploaded(t *testing.T) {
	dir := t.TempDir()
	store := onCreate{bothStores(), func() { _ = os.WriteFile(dir+"/log", []byte("grown"), 0o644) }}
	put(t, store, dir, "log")
	files, err := input.List(t.Context(), store, paths(dir))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := input.NewUploader(store, "s3://b/inputs").Upload(t.Context(), files); !errors.Is(err, infra.ErrChanged) || !strings.Contains(err.Error(), dir+"/log") {
		t.Errorf("got %v", err)
	}
	for object, err := range store.List(t.Context(), "s3://b/inputs", infra.Listing{}) {
		t.Errorf("%s was stored: %v", object.Path, err)
	}
}
