package staging

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// An entry of more than quickFiles files is inspected once in inspectEvery, not for each task.
const (
	quickFiles   = 200
	inspectEvery = 10 * time.Second
)

var errSpoiled = errors.New("a task changed it")

// cacheEntry is a folder of the cache: an artifact, and a manifest that is written
// last and removed first. The manifest's time is that of the last use.
type cacheEntry struct{ dir string }

// manifest describes an entry's data as it was made.
type manifest struct {
	Bytes int64 `json:"bytes"`
	Files int   `json:"files"`
	// Shape is a hash of the names, modes, sizes and times of the files.
	Shape uint64 `json:"shape"`
}

func (e cacheEntry) data() string         { return filepath.Join(e.dir, "data") }
func (e cacheEntry) download() string     { return filepath.Join(e.dir, "download") }
func (e cacheEntry) manifestPath() string { return filepath.Join(e.dir, "manifest") }

func (e cacheEntry) manifest() (manifest, error) {
	data, err := os.ReadFile(e.manifestPath())
	if err != nil {
		return manifest{}, err
	}
	return task.Decode[manifest](data)
}

// touch notes a use. If it fails, the entry is only an earlier choice for eviction.
func (e cacheEntry) touch() { _ = os.Chtimes(e.manifestPath(), time.Time{}, time.Now()) }

func (e cacheEntry) clear() error {
	return errors.Join(os.RemoveAll(e.manifestPath()), os.RemoveAll(e.data()), os.RemoveAll(e.download()))
}

func (e cacheEntry) remove() error { return errors.Join(e.clear(), os.RemoveAll(e.dir)) }

func (e cacheEntry) fill(ctx context.Context, store infra.Reader, artifact steps.Artifact) (size int64, err error) {
	if err = e.clear(); err == nil {
		err = e.fetch(ctx, store, artifact)
	}
	if err != nil {
		return 0, err
	}
	made, err := e.measure()
	if err != nil {
		return 0, err
	}
	encoded, err := task.Encode(made)
	if err != nil {
		return 0, err
	}
	return made.Bytes, os.WriteFile(e.manifestPath(), encoded, 0o600)
}

func (e cacheEntry) fetch(ctx context.Context, store infra.Reader, artifact steps.Artifact) error {
	if !artifact.Unpacked() {
		if err := Fetch(ctx, store, artifact, e.data()); err != nil {
			return err
		}
		// With a time in the past, even a write in the same instant shows.
		return os.Chtimes(e.data(), time.Time{}, time.Unix(fixedTime, 0))
	}
	if err := Fetch(ctx, store, artifact, e.download()); err != nil {
		return err
	}
	archive, err := os.Open(e.download())
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := unpack(ctx, archive, artifact.Size, e.data()); err != nil {
		return fmt.Errorf("%s cannot be unpacked: %w", artifact.Source, err)
	}
	return os.Remove(e.download())
}

func (e cacheEntry) measure() (manifest, error) {
	var m manifest
	shape, top := fnv.New64a(), e.data()
	err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			// Python adds to these by itself, and checks them against their sources.
			if entry.Name() == "__pycache__" {
				return fs.SkipDir
			}
			return nil
		}
		info, err := entry.Info()
		if err == nil {
			m.Files, m.Bytes = m.Files+1, m.Bytes+info.Size()
			_, err = fmt.Fprintln(shape, path[len(top):], uint32(info.Mode()), info.Size(), info.ModTime().UnixNano())
		}
		return err
	})
	m.Shape = shape.Sum64()
	return m, err
}

// inspect returns nil for an intact entry, and an fs.ErrNotExist for one that was never finished.
func (c *Cache) inspect(entry cacheEntry) error {
	made, err := entry.manifest()
	if err != nil {
		return err
	}
	c.mu.Lock()
	last := c.inspected[entry.dir]
	c.mu.Unlock()
	if time.Since(last) < inspectEvery {
		return nil
	}
	if now, err := entry.measure(); err != nil || now != made {
		return errSpoiled
	}
	if made.Files > quickFiles {
		c.mu.Lock()
		c.inspected[entry.dir] = time.Now()
		c.mu.Unlock()
	}
	return nil
}
