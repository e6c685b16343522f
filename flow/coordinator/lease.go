package coordinator

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
)

// maxStops bounds the head. Past it the oldest stops are dropped: those attempts
// may then run, and their results are ignored.
const maxStops = 10_000

// lease keeps the run's head written.
type lease struct {
	store infra.Store
	root  layout.Root
	// head belongs to keep until that returns.
	head    journal.Head
	changed chan struct{}
	// held is closed once the head names this coordinator.
	held chan struct{}

	mu     sync.Mutex
	orders history.Orders
	pools  []history.PoolUse
}

func newLease(store infra.Store, root layout.Root, head journal.Head) *lease {
	return &lease{store: store, root: root, head: head, changed: make(chan struct{}, 1), held: make(chan struct{})}
}

// keep renews the head until ctx ends. A write that has begun is finished, so that its version is known.
func (l *lease) keep(ctx context.Context) error {
	for first := true; ; first = false {
		l.mu.Lock()
		l.head.Orders, l.head.Pools = l.orders, l.pools
		l.head.Stop = slices.Clone(l.orders.Stop)
		l.mu.Unlock()
		if err := l.head.Write(context.WithoutCancel(ctx), l.store, l.root); err != nil {
			return err
		} else if first {
			close(l.held)
		}
		select {
		case <-l.changed:
		case <-time.After(l.head.Lease / 4):
		case <-ctx.Done():
			return nil
		}
	}
}

func (l *lease) addStop(attempt string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stop := l.orders.Stop
	l.orders.Stop = append(stop[max(0, len(stop)+1-maxStops):], attempt)
	infra.Wake(l.changed)
}

func (l *lease) order(yielded, recalled []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Equal(l.orders.Yielded, yielded) || !slices.Equal(l.orders.Recalled, recalled) {
		l.orders.Yielded, l.orders.Recalled = yielded, recalled
		infra.Wake(l.changed)
	}
}

func (l *lease) showPools(pools []history.PoolUse) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Demand changes with every task, and can wait for the next renewal.
	same := func(a, b history.PoolUse) bool { return a.Name == b.Name && a.Share == b.Share }
	if !slices.EqualFunc(l.pools, pools, same) {
		infra.Wake(l.changed)
	}
	l.pools = pools
}
