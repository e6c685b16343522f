// Package fleet lets the workers and runs of a fleet know of each other. Each keeps
// a notice under the root whose name holds its figures, so one listing reads them all.
package fleet

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// How often a notice is written again. It expires after three times that.
const (
	WorkerRefresh = 20 * time.Second
	RunRefresh    = 5 * time.Second
)

// Worker is a worker's notice.
type Worker struct {
	ID    string        `json:"id"`
	Fleet string        `json:"fleet"`
	Slots int           `json:"slots"`
	Lease time.Duration `json:"lease"`
	// Running is how many tasks it had when it was last seen.
	Running int       `json:"running"`
	Seen    time.Time `json:"seen"`
}

// Run is a run's notice.
type Run struct {
	ID     string  `json:"id"`
	Fleet  string  `json:"fleet"`
	Weight float64 `json:"weight"`
	// Demand counts its tasks that are running or ready.
	Demand int `json:"demand"`
}

// Board is one worker's or run's place on one fleet. It is not safe for concurrent use.
type Board struct {
	Store infra.Store
	Root  layout.Root

	path, content string
	serial        int
}

// PostWorker writes or renews a worker's notice.
func (b *Board) PostWorker(ctx context.Context, w Worker) error {
	return b.post(ctx, w.Fleet, "worker", w.ID, strconv.Itoa(w.Slots), strconv.Itoa(w.Running), w.Lease.String())
}

// PostRun writes or renews a run's notice.
func (b *Board) PostRun(ctx context.Context, r Run) error {
	return b.post(ctx, r.Fleet, "run", r.ID, strconv.Itoa(r.Demand), strconv.FormatFloat(r.Weight, 'f', -1, 64))
}

func (b *Board) post(ctx context.Context, fleet string, fields ...string) error {
	content, serial := strings.Join(fields, ","), b.serial
	if content != b.content {
		serial++
	}
	path := infra.Join(b.Root.Fleets(), fleet, fmt.Sprintf("v%d,%d,%s", task.Format, serial, content))
	if _, err := b.Store.Put(ctx, path, nil, infra.Write{Volatile: true}); err != nil {
		return err
	}
	var err error
	if path != b.path {
		err = b.Remove(ctx)
	}
	b.path, b.content, b.serial = path, content, serial
	return err
}

// Remove takes the notice down.
func (b *Board) Remove(ctx context.Context) error {
	path := b.path
	if path == "" {
		return nil
	}
	b.path = ""
	return b.Store.Delete(ctx, infra.Object{Path: path})
}
