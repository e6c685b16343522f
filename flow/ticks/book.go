package ticks

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// Book is where one flow's ticks are kept.
type Book struct {
	store  infra.Store
	folder string
}

// Open returns the book of the flow with that name.
func Open(store infra.Store, root layout.Root, name string) Book {
	// The hash keeps apart the names that a file system would not.
	hash := sha256.Sum256([]byte(name))
	return Book{store: store, folder: root.Join("ticks", fmt.Sprintf("%.64s-%x", layout.Name(name), hash[:4]))}
}

func (b Book) ledgerPath() string { return infra.Join(b.folder, "ledger") }

func (b Book) tickPath(tick time.Time) string {
	return infra.Join(b.folder, tick.UTC().Format("2006-01-02"), tick.UTC().Format("150405"))
}

// Read returns the ledger, which is empty if the flow has never been served.
func (b Book) Read(ctx context.Context) (*Ledger, error) {
	ledger, object, err := task.Read[Ledger](ctx, b.store, b.ledgerPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if err := ledger.parse(); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", b.ledgerPath(), err)
	}
	ledger.version = object.Version
	ledger.stored, err = task.Encode(ledger)
	return &ledger, err
}

// Write stores a ledger that Read gave, if it has changed. If another process has
// written since, it is an infra.ErrChanged.
func (b Book) Write(ctx context.Context, ledger *Ledger) error {
	if now, err := task.Encode(ledger); err != nil || bytes.Equal(now, ledger.stored) {
		return err
	}
	ledger.Serial++
	return replace(ctx, b.store, b.ledgerPath(), ledger, ledger.version)
}

func replace[T any](ctx context.Context, store infra.Store, path string, body T, version string) error {
	_, err := task.Write(ctx, store, path, body, infra.Write{IfAbsent: version == "", IfVersion: version})
	if errors.Is(err, fs.ErrExist) {
		return infra.ErrChanged
	}
	return err
}

// Outcome is how one run of a tick ended.
type Outcome struct {
	Run string `json:"run"`
	history.Tick
	Steps []string   `json:"steps"`
	State flow.State `json:"state"`
	Ended time.Time  `json:"ended"`
	// Done names the steps that did all that was asked, and Wrote those that committed an output.
	Done  []string `json:"done,omitempty"`
	Wrote []string `json:"wrote,omitempty"`
}

// Outcomes returns the runs of a tick that have ended.
func (b Book) Outcomes(ctx context.Context, tick time.Time) ([]Outcome, error) {
	outcomes, _, err := b.readOutcomes(ctx, tick)
	return outcomes, err
}

func (b Book) readOutcomes(ctx context.Context, tick time.Time) ([]Outcome, string, error) {
	outcomes, object, err := task.Read[[]Outcome](ctx, b.store, b.tickPath(tick))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "", nil
	}
	return outcomes, object.Version, err
}

// Record keeps how a tick's run ended, and ignores any other run. It must precede
// the run's removal, for the run may have been resumed since a server last saw it.
func Record(ctx context.Context, store infra.Store, root layout.Root, run *history.Run) error {
	if run.Submission.Tick == nil {
		return nil
	}
	book, tick, outcome := Open(store, root, run.Name), run.Submission.Time, outcomeOf(run)
	for {
		outcomes, version, err := book.readOutcomes(ctx, tick)
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(outcomes, func(o Outcome) bool { return o.Run == run.ID }); at < 0 {
			outcomes = append(outcomes, outcome)
		} else if known := outcomes[at]; known.State == flow.Succeeded || known.Ended.Equal(outcome.Ended) {
			return nil
		} else {
			outcomes[at] = outcome
		}
		if err := replace(ctx, store, book.tickPath(tick), outcomes, version); !errors.Is(err, infra.ErrChanged) {
			return err
		}
	}
}

func outcomeOf(run *history.Run) Outcome {
	outcome := Outcome{Run: run.ID, Tick: *run.Submission.Tick, Steps: run.Submission.Only, State: run.State, Ended: run.Ended}
	for _, name := range outcome.Steps {
		if step := run.Step(name); run.State == flow.Succeeded || step != nil && (step.State == flow.Succeeded || step.State == flow.Skipped && !step.Withheld) {
			outcome.Done = append(outcome.Done, name)
		}
		for _, path := range run.Wrote {
			if history.Inside(path, name) {
				outcome.Wrote = append(outcome.Wrote, name)
				break
			}
		}
	}
	return outcome
}
