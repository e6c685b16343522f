package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

const (
	// width is how many objects are read at once.
	width = 16
	// largeArtifact is the size from which reading an artifact costs more than reading a note of it.
	largeArtifact = 1 << 20
	searchBlock   = 128 << 10
	// The spellings share a few starts of this length, which most text does not have.
	startLength = 6
	// blockOverlap is longer than any spelling.
	blockOverlap = 64
)

// spellings gives, by how they start, the ways to write each variable that may be in a key.
// Libraries take a Hadoop variable by its property's name, with dots.
var spellings = sync.OnceValue(func() map[string]map[string]string {
	byStart := map[string]map[string]string{}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(varying(&steps.Job{}, 0))), pathVariables, numberVariables) {
		for _, spelling := range []string{name, strings.ReplaceAll(name, "_", ".")} {
			start := spelling[:startLength]
			if byStart[start] == nil {
				byStart[start] = map[string]string{}
			}
			byStart[start][spelling] = name
		}
	}
	return byStart
})

// search collects the variables that texts name.
type search struct {
	names []string
	block []byte
}

func (s *search) add(text []byte) {
	for start, names := range spellings() {
		if !bytes.Contains(text, []byte(start)) {
			continue
		}
		for spelling, name := range names {
			if !slices.Contains(s.names, name) && bytes.Contains(text, []byte(spelling)) {
				s.names = append(s.names, name)
			}
		}
	}
}

func (s *search) read(text io.Reader) error {
	if s.block == nil {
		s.block = make([]byte, searchBlock)
	}
	for kept := 0; ; kept = copy(s.block, s.block[searchBlock-blockOverlap:]) {
		n, err := io.ReadFull(text, s.block[kept:])
		if s.add(s.block[:kept+n]); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// mentions returns the variables that a job's own text or its artifacts name, each with the first that does.
func (c Cache) mentions(ctx context.Context, text []byte, artifacts []steps.Artifact) (map[string]string, error) {
	named, err := c.searchAll(ctx, artifacts, false)
	found := map[string]string{}
	for i, names := range slices.Backward(named) {
		for _, name := range names {
			found[name] = artifacts[i].Name
		}
	}
	var own search
	own.add(text)
	for _, name := range own.names {
		found[name] = "the step"
	}
	return found, err
}

// NoteMentions stores what each large artifact names, so that it is searched only once.
func (c Cache) NoteMentions(ctx context.Context, artifacts []steps.Artifact) error {
	_, err := c.searchAll(ctx, slices.DeleteFunc(slices.Clone(artifacts), isSmall), true)
	return err
}

func isSmall(artifact steps.Artifact) bool { return artifact.Size < largeArtifact }

func (c Cache) searchAll(ctx context.Context, artifacts []steps.Artifact, keep bool) ([][]string, error) {
	named := make([][]string, len(artifacts))
	var group errgroup.Group
	group.SetLimit(width / 4)
	for i, artifact := range artifacts {
		group.Go(func() (err error) {
			named[i], err = c.search(ctx, artifact, keep)
			return err
		})
	}
	return named, group.Wait()
}

func (c Cache) search(ctx context.Context, artifact steps.Artifact, keep bool) ([]string, error) {
	note := c.locate("mentions/" + digest(fmt.Append(nil, revision, artifact.Role, artifact.SHA256)))
	if !isSmall(artifact) {
		if names, _, err := task.Read[[]string](ctx, c.Store, note); err == nil {
			return names, nil
		}
	}
	s := search{names: []string{}}
	if err := staging.Read(ctx, c.Store, artifact, s.read); err != nil {
		return nil, fmt.Errorf("read %s for the cache's key: %w", artifact.Source, err)
	}
	if keep {
		// Without the note, the artifact is only searched again.
		_, _ = task.Write(ctx, c.Store, note, s.names, infra.Write{Volatile: true})
	}
	return s.names, nil
}
