package crate_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/flow/crate"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps"
)

const root = "s3://bucket/root"

// slowStore takes time over each write, and then fails it if it has a fault.
type slowStore struct {
	infra.Store
	fault error
}

func (s slowStore) Put(ctx context.Context, path string, body []byte, w infra.Write) (infra.Object, error) {
	if time.Sleep(time.Second); s.fault != nil {
		return infra.Object{}, s.fault
	}
	return s.Store.Put(ctx, path, body, w)
}

type saved struct {
	id, crate string
	err       error
}

// saveAtOnce saves jobs of about that size, each on a goroutine of its own.
func saveAtOnce(t *testing.T, store infra.Store, count, size int) []saved {
	all := make([]saved, count)
	synctest.Test(t, func(t *testing.T) {
		packer := &crate.Packer{Store: store}
		var saves sync.WaitGroup
		for i := range all {
			job := &steps.Job{ID: fmt.Sprint("job_", i), User: "u", Root: root, Path: strings.Repeat("x", size)}
			all[i].id = job.ID
			saves.Go(func() { all[i].crate, all[i].err = packer.Save(t.Context(), job) })
			synctest.Wait()
		}
		saves.Wait()
	})
	return all
}

func TestJobsShareBoundedCratesAndAreFoundAgain(t *testing.T) {
	for _, c := range []struct{ jobs, size, objects int }{{1, 10, 1}, {100, 10, 2}, {13, 20 << 10, 5}, {3, 100 << 10, 3}} {
		store := memory.NewStore()
		for _, s := range saveAtOnce(t, slowStore{Store: store}, c.jobs, c.size) {
			job, _, err := crate.LoadJob(t.Context(), store, root, "u", s.crate, s.id)
			if err := errors.Join(s.err, err); err != nil || job.ID != s.id || len(job.Path) != c.size {
				t.Fatalf("%+v: %s does not read back: %v", c, s.id, err)
			}
			if _, _, err := crate.LoadJob(t.Context(), store, root, "u", s.crate, "job_other"); !errors.Is(err, fs.ErrNotExist) {
				t.Fatalf("a job that was never stored gave %v", err)
			}
		}
		if objects, _ := infra.Gather(store.List(t.Context(), root, infra.Listing{})); len(objects) != c.objects {
			t.Errorf("%+v: there are %d objects", c, len(objects))
		}
	}
}

func TestAFailedWriteFailsEachOfItsJobs(t *testing.T) {
	fault := errors.New("no answer")
	for _, s := range saveAtOnce(t, slowStore{memory.NewStore(), fault}, 5, 10) {
		if !errors.Is(s.err, fault) {
			t.Errorf("%s gave %v", s.id, s.err)
		}
	}
}
