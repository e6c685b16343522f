package cache

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

const (
	// maxSearched is the size past which a staged file or folder is taken for data.
	maxSearched = 16 << 20
	// width is how many objects are read at once.
	width = 16
)

// mentions reports which names occur in a text, or in the staged files that may be scripts.
func mentions(ctx context.Context, store infra.Reader, text []byte, artifacts []steps.Artifact, names []string) (map[string]bool, error) {
	var mu sync.Mutex
	found := map[string]bool{}
	search := func(text []byte) {
		mu.Lock()
		defer mu.Unlock()
		for _, name := range names {
			found[name] = found[name] || bytes.Contains(text, []byte(name))
		}
	}
	search(text)
	var group errgroup.Group
	group.SetLimit(width / 4)
	for _, artifact := range artifacts {
		if artifact.Role == steps.RoleFile && artifact.Size <= maxSearched {
			group.Go(func() error {
				if err := readArtifact(ctx, store, artifact, search); err != nil {
					return fmt.Errorf("read %s for the cache's key: %w", artifact.Source, err)
				}
				return nil
			})
		}
	}
	return found, group.Wait()
}

// readArtifact reads a stored copy. A job that is only being planned may have none yet.
func readArtifact(ctx context.Context, store infra.Reader, artifact steps.Artifact, take func([]byte)) error {
	read := func(location string) error {
		data, _, err := infra.ReadAll(ctx, store, location)
		take(data)
		return err
	}
	for _, location := range artifact.Copies {
		if read(location) == nil {
			return nil
		}
	}
	if !artifact.Folder {
		return read(artifact.Source)
	}
	for object, err := range store.List(ctx, artifact.Source, infra.Listing{}) {
		if err == nil && object.Size <= maxSearched {
			err = read(object.Path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
