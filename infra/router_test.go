package infra_test

import (
	"errors"
	"testing"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/infratest"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/infra/memory"
)

func TestRouterServesBothKinds(t *testing.T) {
	made := 0
	store := infra.Route(local.NewStore(), func() (infra.Store, error) { made++; return memory.NewStore(), nil })
	infratest.TestStore(t, store, t.TempDir(), infratest.StoreTraits{})
	if made != 0 {
		t.Error("local work made the remote store")
	}
	infratest.TestStore(t, store, "s3://bucket", infratest.StoreTraits{})
	if made != 1 {
		t.Errorf("the remote store was made %d times", made)
	}
}

func TestRouterConnectsAgainAfterAFailure(t *testing.T) {
	refusal := errors.New("no credentials")
	store := infra.Route(local.NewStore(), func() (infra.Store, error) { return memory.NewStore(), refusal })
	if _, err := infra.Gather(store.List(t.Context(), "s3://b/in", infra.Listing{})); !errors.Is(err, refusal) {
		t.Fatalf("got %v", err)
	}
	refusal = nil
	if _, err := store.Put(t.Context(), "s3://b/x", nil, infra.Write{}); err != nil {
		t.Fatal(err)
	}
}
