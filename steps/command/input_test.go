package command

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/jobflow/jobflow/infra"
)

// gatedStore holds every read until its gate is closed.
type gatedStore struct {
	infra.Store
	gate  chan struct{}
	reads atomic.Int64
}

func (s *gatedStore) Open(ctx context.Context, location string, part infra.Range) (io.ReadCloser, infra.Object, error) {
	s.reads.Add(1)
	<-s.gate
	return s.Store.Open(ctx, location, part)
}

func TestAttemptsShareALimitOnDownloads(t *testing.T) {
	const attempts = 2 * downloadsInAll / downloadsAtOnce
	f := newFixture(t, running("true"))
	for i := range downloadsAtOnce {
		f.put(fmt.Sprint("s3://b/in/", i), "text")
	}
	f.read("s3://b/in")
	synctest.Test(t, func(t *testing.T) {
		store := &gatedStore{Store: f.store, gate: make(chan struct{})}
		k := New(store).(kind)
		var group sync.WaitGroup
		for range attempts {
			dir := t.TempDir()
			group.Go(func() {
				if err := k.showInput(t.Context(), f.attempt.Job.Files, dir); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		atOnce := store.reads.Load()
		close(store.gate)
		group.Wait()
		if inAll := store.reads.Load(); atOnce != downloadsInAll || inAll != attempts*downloadsAtOnce {
			t.Errorf("%d downloads at once, and %d in all", atOnce, inAll)
		}
	})
}
