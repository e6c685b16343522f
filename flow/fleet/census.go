package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/scheduler"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// Census is the live workers and runs of every fleet of a root.
type Census struct {
	Workers []Worker `json:"workers"`
	Runs    []Run    `json:"runs"`
	// Stale holds the notices that have expired, for gc.
	Stale []infra.Object `json:"-"`
}

type notice struct {
	serial  int
	figures string
	object  infra.Object
}

// Take reads every notice, with one listing. They expire by the store's clock.
func Take(ctx context.Context, store infra.Reader, root layout.Root) (Census, error) {
	census := Census{Workers: []Worker{}, Runs: []Run{}}
	latest := map[string]notice{}
	for object, err := range store.List(ctx, root.Fleets(), infra.Listing{}) {
		if err != nil {
			return Census{}, err
		}
		n := notice{object: object}
		var format int
		var kind, id string
		fields := strings.ReplaceAll(path.Base(object.Path), ",", " ")
		if _, err := fmt.Sscanf(fields, "v%d %d %s %s", &format, &n.serial, &kind, &id); err != nil || format != task.Format {
			continue
		}
		life := 3 * RunRefresh
		if kind == "worker" {
			life = 3 * WorkerRefresh
		}
		// A notice that changes is written before the old one is removed, and a run's next coordinator counts from 1 again.
		key := path.Dir(object.Path) + " " + kind + " " + id
		if n.figures = strings.SplitN(fields, " ", 3)[2]; store.Now().Sub(object.Modified) > life {
			census.Stale = append(census.Stale, object)
		} else if cmp.Or(object.Modified.Compare(latest[key].object.Modified), n.serial-latest[key].serial) >= 0 {
			latest[key] = n
		}
	}
	for _, key := range slices.Sorted(maps.Keys(latest)) {
		census.add(latest[key])
	}
	return census, nil
}

func (c *Census) add(n notice) {
	name := path.Base(path.Dir(n.object.Path))
	w, r, lease := Worker{Fleet: name, Seen: n.object.Modified}, Run{Fleet: name}, ""
	if _, err := fmt.Sscanf(n.figures, "worker %s %d %d %s", &w.ID, &w.Slots, &w.Running, &lease); err == nil {
		w.Lease, _ = time.ParseDuration(lease)
		c.Workers = append(c.Workers, w)
	} else if _, err := fmt.Sscanf(n.figures, "run %s %d %g", &r.ID, &r.Demand, &r.Weight); err == nil {
		c.Runs = append(c.Runs, r)
	}
}

// Slots returns how many slots a fleet has.
func (c *Census) Slots(fleet string) (slots int) {
	for _, w := range c.Workers {
		if w.Fleet == fleet {
			slots += w.Slots
		}
	}
	return slots
}

// Offer works out what a run may have of its fleet, were it to want all of it.
func (c *Census) Offer(run Run) scheduler.Offer {
	offer := scheduler.Offer{Slots: c.Slots(run.Fleet), Demand: run.Demand}
	for _, w := range c.Workers {
		if w.Fleet == run.Fleet {
			offer.Workers, offer.Lease = append(offer.Workers, w.ID), max(offer.Lease, w.Lease)
		}
	}
	claims := []scheduler.Claim{{Weight: run.Weight, Demand: offer.Slots}}
	for _, other := range c.Runs {
		if other.Fleet == run.Fleet && other.ID != run.ID && other.Demand > 0 {
			claims = append(claims, scheduler.Claim{Weight: other.Weight, Demand: other.Demand})
			offer.Demand, offer.Contended = offer.Demand+other.Demand, true
		}
	}
	shares := scheduler.Shares(offer.Slots, claims)
	offer.Share, offer.Window = shares[0], scheduler.Windows(shares)[0]
	return offer
}
