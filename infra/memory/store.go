// Package memory keeps queues and objects in one process, for tests and simulations.
// Both work under testing/synctest.
package memory

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jobflow/jobflow/infra"
)

// NewStore returns a store that behaves as S3 does: folders are only prefixes, equal
// bodies have equal versions, and uploads can be left pending. Every bucket exists.
func NewStore() infra.Store {
	return &store{objects: map[string]stored{}, uploads: map[string]pending{}}
}

type store struct {
	mu      sync.Mutex
	objects map[string]stored
	// uploads is keyed by id.
	uploads  map[string]pending
	uploaded int
}

type stored struct {
	infra.Object
	body []byte
}

func (s *store) Now() time.Time { return time.Now() }

func (s *store) get(ctx context.Context, path, version string) (stored, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	object, ok := s.objects[path]
	switch {
	case ctx.Err() != nil:
		return stored{}, ctx.Err()
	case !ok:
		return stored{}, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	case version != "" && version != object.Version:
		return stored{}, fmt.Errorf("%s: %w", path, infra.ErrChanged)
	}
	return object, nil
}

func (s *store) Open(ctx context.Context, path string, r infra.Range) (io.ReadCloser, infra.Object, error) {
	object, err := s.get(ctx, path, r.Version)
	if err != nil {
		return nil, infra.Object{}, err
	}
	body := object.body[min(r.Offset, object.Size):][:r.Span(object.Size)]
	return io.NopCloser(bytes.NewReader(body)), object.Object, nil
}

func (s *store) Stat(ctx context.Context, path string) (infra.Object, error) {
	object, err := s.get(ctx, path, "")
	return object.Object, err
}

func (s *store) List(ctx context.Context, folder string, l infra.Listing) iter.Seq2[infra.Object, error] {
	return func(yield func(infra.Object, error) bool) {
		if err := ctx.Err(); err != nil {
			yield(infra.Object{}, err)
			return
		}
		for _, object := range s.inside(folder+"/", l.Shallow) {
			if l.Admits(object) && !yield(object, nil) {
				return
			}
		}
	}
}

func (s *store) inside(prefix string, shallow bool) []infra.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := map[string]infra.Object{}
	for path, object := range s.objects {
		name, ok := strings.CutPrefix(path, prefix)
		if !ok {
			continue
		}
		if child, _, nested := strings.Cut(name, "/"); nested && shallow {
			found[child+"/"] = infra.Object{Path: prefix + child, Folder: true}
		} else {
			found[name] = object.Object
		}
	}
	return slices.SortedFunc(maps.Values(found), infra.CompareObjects)
}

func (s *store) Put(ctx context.Context, path string, body []byte, w infra.Write) (infra.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.put(ctx, path, stored{body: bytes.Clone(body)}, w)
}

// put needs the lock.
func (s *store) put(ctx context.Context, path string, object stored, w infra.Write) (infra.Object, error) {
	old, exists := s.objects[path]
	switch {
	case ctx.Err() != nil:
		return infra.Object{}, ctx.Err()
	case w.IfAbsent && exists:
		return infra.Object{}, fmt.Errorf("%s: %w", path, fs.ErrExist)
	case w.IfVersion != "" && w.IfVersion != old.Version:
		return infra.Object{}, fmt.Errorf("%s: %w", path, infra.ErrChanged)
	}
	sum := sha256.Sum256(object.body)
	object.Object = infra.Object{Path: path, Size: int64(len(object.body)), Version: hex.EncodeToString(sum[:16]), Modified: s.Now(), Token: object.Token}
	s.objects[path] = object
	return object.Object, nil
}

func (s *store) Create(ctx context.Context, path string, w infra.Write) (infra.Draft, error) {
	return &draft{ctx: ctx, store: s, path: path, options: w}, nil
}

type draft struct {
	bytes.Buffer
	ctx     context.Context
	store   *store
	path    string
	options infra.Write
}

func (d *draft) Commit() (infra.Object, error) {
	return d.store.Put(d.ctx, d.path, d.Bytes(), d.options)
}

func (d *draft) Discard() { d.Reset() }

func (s *store) Delete(ctx context.Context, objects ...infra.Object) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, object := range objects {
		if old, ok := s.objects[object.Path]; ok && object.Version != "" && object.Version != old.Version {
			return fmt.Errorf("%s: %w", object.Path, infra.ErrChanged)
		}
		delete(s.objects, object.Path)
	}
	return nil
}

func (s *store) DeleteFolder(ctx context.Context, folder string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	prefix := folder + "/"
	maps.DeleteFunc(s.objects, func(path string, _ stored) bool { return strings.HasPrefix(path, prefix) })
	return nil
}
