// Package staging stores the files that tasks need under their content hash, and
// keeps each host's cache of them.
package staging

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// concurrency bounds the artifacts that move at once.
const concurrency = 16

// Stager stages the artifacts of one run's steps. It is safe for concurrent use.
type Stager struct {
	store    infra.Store
	root     string
	settings flow.Staging
	digests  digests
	moments  atomic.Int64

	mu    sync.Mutex
	known map[memoKey]*memo
}

type memoKey struct {
	source  string
	archive bool
}

func keyOf(artifact *steps.Artifact) memoKey {
	return memoKey{artifact.Source, artifact.Role == steps.RoleArchive}
}

// memo is what is remembered of one source. Its lock makes concurrent steps stage it once.
type memo struct {
	mu sync.Mutex
	// looked is when the last look at the source began, which found the rest.
	looked  Moment
	form    form
	version string
	digest  digest
	// freshUntil is when the first of the stored copies will need refreshing.
	freshUntil time.Time
}

// NewStager returns a Stager that stores under root, at the tier that settings name.
func NewStager(store infra.Store, root string, settings flow.Staging) *Stager {
	settings.Replication = cmp.Or(settings.Replication, flow.TierStandard)
	return &Stager{store: store, root: root, settings: settings, known: map[memoKey]*memo{}}
}

// RememberIn lets the Stager keep the digests of large sources in a local folder, for later runs. Call it first.
func (s *Stager) RememberIn(folder string) { s.digests = digests(folder) }

// Moment is a point in a Stager's life. Unlike times, no two are equal.
type Moment int64

// Now returns a moment after all earlier ones.
func (s *Stager) Now() Moment { return Moment(s.moments.Add(1)) }

// Stage stores a resolved step's files, archives, libjars and jar or Spark
// application, unless their content is there already. Relative paths start at dir.
func (s *Stager) Stage(ctx context.Context, dir string, step *flow.Step) ([]steps.Artifact, error) {
	return s.StageSince(ctx, dir, step, s.Now())
}

// StageSince is Stage, but takes each source as it was at any time after since.
// Steps that start together then share one look at a large folder.
func (s *Stager) StageSince(ctx context.Context, dir string, step *flow.Step, since Moment) ([]steps.Artifact, error) {
	return s.each(ctx, dir, step, since, true)
}

// Describe returns what Stage would, and refuses what it would, but writes nothing.
// Any look that the Stager has taken at a source will do.
func (s *Stager) Describe(ctx context.Context, dir string, step *flow.Step) ([]steps.Artifact, error) {
	return s.each(ctx, dir, step, 0, false)
}

func (s *Stager) each(ctx context.Context, dir string, step *flow.Step, since Moment, write bool) ([]steps.Artifact, error) {
	all, err := wantedBy(ctx, s.store, dir, step)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	folders, err := s.folders(dir)
	if err != nil {
		return nil, err
	}
	artifacts := make([]steps.Artifact, len(all))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, w := range all {
		group.Go(func() error {
			artifacts[i] = w.Artifact
			if err := s.stage(ctx, &artifacts[i], folders, since, write); err != nil {
				return fmt.Errorf("%s: %w", w.key, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return artifacts, nil
}

// folders returns where the copies of each artifact go, the root's first.
func (s *Stager) folders(dir string) ([]string, error) {
	tier := string(s.settings.Replication)
	folders := []string{infra.Join(s.root, "artifacts", tier)}
	if s.settings.Replication != flow.TierMultiRegion {
		return folders, nil
	}
	for _, written := range s.settings.Replicas {
		replica, err := infra.Locate(dir, written)
		if err != nil {
			return nil, fmt.Errorf("staging.replicas: %w", err)
		}
		folders = append(folders, infra.Join(replica, "artifacts", tier))
	}
	return folders, nil
}

func (s *Stager) memoOf(artifact *steps.Artifact) *memo {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := keyOf(artifact)
	if s.known[key] == nil {
		s.known[key] = &memo{}
	}
	return s.known[key]
}

// stage fills in the rest of an artifact from its source.
func (s *Stager) stage(ctx context.Context, artifact *steps.Artifact, folders []string, since Moment, write bool) error {
	known := s.memoOf(artifact)
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.looked > since && (!write || s.isFresh(known)) {
		known.digest.describe(artifact, folders)
		return known.form.describe(artifact)
	}
	known.looked = 0
	looked := s.Now()
	from, err := sourceAt(ctx, s.store, artifact.Source)
	if err == nil {
		err = from.form.describe(artifact)
	}
	if err == nil {
		err = (&reading{stager: s, from: from, known: known, artifact: artifact, folders: folders, write: write}).run(ctx)
	}
	if err == nil {
		known.looked, known.form = looked, from.form
	}
	return err
}

func (s *Stager) isFresh(known *memo) bool { return s.store.Now().Before(known.freshUntil) }
