package fleet_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra/memory"
)

func TestNoticesReplaceEachOtherAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const root = layout.Root("s3://bucket/root")
		ctx, store := t.Context(), memory.NewStore()
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		want := func(slots, demand int, share float64, stale int) {
			t.Helper()
			census, err := fleet.Take(ctx, store, root)
			check(err)
			offer := census.Offer(fleet.Run{ID: "mine", Fleet: "a", Weight: 3})
			if offer.Slots != slots || offer.Demand != demand || offer.Share != share || len(census.Stale) != stale {
				t.Errorf("the offer is %+v, with %d stale notices", offer, len(census.Stale))
			}
		}
		board := func() *fleet.Board { return &fleet.Board{Store: store, Root: root} }
		check(board().PostWorker(ctx, fleet.Worker{ID: "one", Fleet: "a", Slots: 8}))
		check(board().PostWorker(ctx, fleet.Worker{ID: "two", Fleet: "a-b", Slots: 100}))
		want(8, 0, 8, 0)

		killed := board()
		check(killed.PostRun(ctx, fleet.Run{ID: "other", Fleet: "a", Demand: 1}))
		want(8, 1, 7, 0)
		check(killed.PostRun(ctx, fleet.Run{ID: "other", Fleet: "a", Demand: 50}))
		want(8, 50, 6, 0)

		time.Sleep(2 * time.Second)
		successor := board()
		check(successor.PostRun(ctx, fleet.Run{ID: "other", Fleet: "a", Demand: 40}))
		want(8, 40, 6, 0)
		check(successor.Remove(ctx))
		time.Sleep(3 * fleet.RunRefresh)
		want(8, 0, 8, 1)
		time.Sleep(3 * fleet.WorkerRefresh)
		want(0, 0, 0, 3)
	})
}
