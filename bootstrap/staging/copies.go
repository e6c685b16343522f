package staging

import (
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

// refreshAge is when a stored copy is written again, so that gc, which goes by
// age, cannot remove it between staging and the storing of the job that lists it.
const refreshAge = 24 * time.Hour

// keep writes the copies that are absent or old, and returns how long all of them stay fresh.
// It asks for the artifact's bytes only if it must write.
func (s *Stager) keep(ctx context.Context, artifact *steps.Artifact, load func() (*content, error)) (time.Time, error) {
	var class infra.Class
	if s.settings.Replication == flow.TierOneZone {
		class = infra.OneZone
	}
	// An archive that is stored already has passed this check, which may take seconds.
	checked := sync.OnceValues(func() (*content, error) {
		bytes, err := load()
		if err != nil {
			return nil, err
		}
		return bytes, checkArchive(ctx, artifact, bytes)
	})
	written := make([]time.Time, len(artifact.Copies))
	var group errgroup.Group
	for i, location := range artifact.Copies {
		group.Go(func() error {
			stored, err := s.store.Stat(ctx, location)
			now, write := s.store.Now(), s.upload
			switch {
			case err == nil && stored.Size == artifact.Size && now.Sub(stored.Modified) < refreshAge:
				written[i] = stored.Modified
				return nil
			case err == nil:
				write = s.refresh
			case !errors.Is(err, fs.ErrNotExist):
				return fmt.Errorf("stage %s: %w", artifact.Source, err)
			}
			bytes, err := checked()
			if err != nil {
				return err
			}
			if written[i], err = now, write(ctx, location, bytes, class); err != nil {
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
