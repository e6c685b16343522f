// Package staging stores the files that tasks need under their content hash, and
// keeps each host's cache of them.
package staging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

const (
	// refreshAge is when a stored copy is written again, so that gc, which goes by
	// age, cannot remove it between staging and the storing of the job that lists it.
	refreshAge = 24 * time.Hour
	// concurrency bounds the artifacts, or the files of one folder, that move at once.
	concurrency = 16
)

// Stager stages the artifacts of one run's steps. It is safe for concurrent use.
type Stager struct {
	store    infra.Store
	root     string
	settings flow.Staging

	mu    sync.Mutex
	known map[memoKey]*memo
}

type memoKey struct {
	source  string
	archive bool
}

// memo is what is remembered of one source. Its lock makes concurrent steps stage it once.
type memo struct {
	mu      sync.Mutex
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

// Stage stores a resolved step's files, archives, libjars and jar or Spark
// application, unless their content is there already. Relative paths start at dir.
func (s *Stager) Stage(ctx context.Context, dir string, step *flow.Step) ([]steps.Artifact, error) {
	return s.each(ctx, dir, step, true)
}

// Describe returns what Stage would, and refuses what it would, but writes nothing.
func (s *Stager) Describe(ctx context.Context, dir string, step *flow.Step) ([]steps.Artifact, error) {
	return s.each(ctx, dir, step, false)
}

func (s *Stager) each(ctx context.Context, dir string, step *flow.Step, write bool) ([]steps.Artifact, error) {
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
			if err := s.stage(ctx, &artifacts[i], folders, write); err != nil {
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
	key := memoKey{artifact.Source, artifact.Role == steps.RoleArchive}
	if s.known[key] == nil {
		s.known[key] = &memo{}
	}
	return s.known[key]
}

// stage fills in the rest of an artifact from its source.
func (s *Stager) stage(ctx context.Context, artifact *steps.Artifact, folders []string, write bool) error {
	from, err := sourceAt(ctx, s.store, artifact.Source)
	if err != nil {
		return err
	}
	if from.folder && (artifact.Role == steps.RoleLibjar || artifact.Role == steps.RoleProgram) {
		return fmt.Errorf("%s is a folder: name the jars in it, with a glob such as *.jar", artifact.Source)
	}
	artifact.Folder, artifact.Executable = from.folder, from.executable
	known := s.memoOf(artifact)
	known.mu.Lock()
	defer known.mu.Unlock()
	fresh := func() bool { return s.store.Now().Before(known.freshUntil) }
	if from.version != "" && from.version == known.version && (!write || fresh()) {
		known.digest.describe(artifact, folders)
		return nil
	}

	bytes, err := from.load(ctx)
	if err != nil {
		return fmt.Errorf("read %s: %w", artifact.Source, err)
	}
	defer bytes.close()
	bytes.digest.describe(artifact, folders)
	if bytes.digest != known.digest {
		known.version, known.digest, known.freshUntil = "", bytes.digest, time.Time{}
	}
	switch {
	case fresh():
	case write:
		known.freshUntil, err = s.keep(ctx, artifact, bytes)
	default:
		err = checkArchive(ctx, artifact, bytes)
	}
	if err == nil {
		known.version = from.version
	}
	return err
}

// keep writes the copies that are absent or old, and returns how long all of them stay fresh.
func (s *Stager) keep(ctx context.Context, artifact *steps.Artifact, bytes *content) (time.Time, error) {
	var class infra.Class
	if s.settings.Replication == flow.TierOneZone {
		class = infra.OneZone
	}
	// An archive that is stored already has passed this check, which may take seconds.
	check := sync.OnceValue(func() error { return checkArchive(ctx, artifact, bytes) })
	written := make([]time.Time, len(artifact.Copies))
	var group errgroup.Group
	for i, location := range artifact.Copies {
		group.Go(func() error {
			stored, err := s.store.Stat(ctx, location)
			switch now := s.store.Now(); {
			case err == nil && stored.Size == artifact.Size && now.Sub(stored.Modified) < refreshAge:
				written[i] = stored.Modified
				return nil
			case err != nil && !errors.Is(err, fs.ErrNotExist):
			case check() != nil:
				return check()
			case err == nil:
				written[i], err = now, s.refresh(ctx, location, bytes, class)
			default:
				written[i], err = now, s.upload(ctx, location, bytes, class)
			}
			if err != nil {
				return fmt.Errorf("stage %s: %w", artifact.Source, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return time.Time{}, err
	}
	return slices.MinFunc(written, time.Time.Compare).Add(refreshAge), nil
}

func (s *Stager) upload(ctx context.Context, location string, bytes *content, class infra.Class) error {
	draft, err := s.store.Create(ctx, location, infra.Write{Class: class})
	if err != nil {
		return err
	}
	defer draft.Discard()
	sent, err := copyDigest(draft, io.NewSectionReader(bytes, 0, bytes.digest.size))
	if err != nil {
		return err
	}
	if sent != bytes.digest {
		return infra.ErrChanged
	}
	_, err = draft.Commit()
	return err
}
