package journal_test

import (
	"errors"
	"math"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/infra/memory"
)

func TestOnlyOneOfTwoTakesAnAbandonedRun(t *testing.T) {
	host, _ := os.Hostname()
	const root, noProcess = "s3://bucket/root", math.MaxInt32
	for name, c := range map[string]struct {
		pid       int
		space     string
		after     time.Duration
		abandoned bool
	}{
		"alive":                         {os.Getpid(), journal.PIDSpace(), 0, false},
		"silent":                        {os.Getpid(), journal.PIDSpace(), 2 * journal.DefaultLease, true},
		"killed":                        {noProcess, journal.PIDSpace(), 0, true},
		"another host of the same name": {noProcess, "elsewhere", 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, store := t.Context(), memory.NewStore()
				holder := journal.Head{Head: history.Head{ID: "run", State: flow.Running, Host: host, PID: c.pid, PIDSpace: c.space, Lease: journal.DefaultLease}}
				if err := holder.Write(ctx, store, root); err != nil {
					t.Fatal(err)
				}
				time.Sleep(c.after)
				first, err := journal.ReadHead(ctx, store, root, "run")
				if err != nil || first.Abandoned != c.abandoned {
					t.Fatalf("abandoned is %t: %v", first.Abandoned, err)
				}
				second := first
				if err := first.Write(ctx, store, root); err != nil {
					t.Fatal(err)
				}
				for _, late := range []journal.Head{second, holder} {
					if err := late.Write(ctx, store, root); !errors.Is(err, journal.ErrFenced) {
						t.Errorf("a late write gave %v", err)
					}
				}
			})
		})
	}
}
