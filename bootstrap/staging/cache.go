package staging

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/bootstrap/hostlock"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

const (
	// DefaultCacheLimit is the size of a cache that is given no limit.
	DefaultCacheLimit = 10 << 30
	// copyLimit is the size up to which a file is copied into a task's folder, not
	// linked. Python and Node look for a script's modules beside the file that a link
	// leads to, so scripts that import each other must really be side by side.
	copyLimit = 256 << 10
)

// Cache holds the artifacts that one host's tasks use. Several processes may share its folder.
type Cache struct {
	store infra.Reader
	dir   string
	limit int64

	mu sync.Mutex
	// headroom is how many bytes may be added before the next sweep.
	headroom int64
	// inspected says when each large entry was last found intact.
	inspected map[string]time.Time
}

// NewCache returns the cache in dir, which it keeps under limit bytes as far as its entries are not in use.
func NewCache(store infra.Reader, dir string, limit int64) *Cache {
	if limit <= 0 {
		limit = DefaultCacheLimit
	}
	return &Cache{store: store, dir: dir, limit: limit, inspected: map[string]time.Time{}}
}

// Link makes the artifacts appear in workDir, which exists. They stay there until release is called.
func (c *Cache) Link(ctx context.Context, artifacts []steps.Artifact, workDir string) (release func(), err error) {
	held := make([]*hostlock.Lock, len(artifacts))
	release = sync.OnceFunc(func() {
		for _, lock := range held {
			if lock != nil {
				lock.Release()
			}
		}
	})
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, artifact := range artifacts {
		group.Go(func() (err error) {
			held[i], err = c.place(ctx, artifact, filepath.Join(workDir, artifact.Name))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// place returns the lock that keeps a linked artifact in the cache, or nil for a copied one.
func (c *Cache) place(ctx context.Context, artifact steps.Artifact, to string) (*hostlock.Lock, error) {
	entry, lock, err := c.acquire(ctx, artifact)
	if err != nil {
		return nil, err
	}
	if artifact.Unpacked() || artifact.Size > copyLimit {
		return &lock, os.Symlink(entry.data(), to)
	}
	defer lock.Release()
	return nil, copyFile(entry.data(), to)
}

func copyFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	// A child forked while the file is open would keep it busy, and so not runnable.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(to, data, info.Mode()|0o200)
}

// acquire returns an intact entry for an artifact, under a shared lock.
func (c *Cache) acquire(ctx context.Context, artifact steps.Artifact) (entry cacheEntry, lock hostlock.Lock, err error) {
	generation, added := 0, int64(-1)
	err = hostlock.Retry(ctx, func() error {
		for {
			entry = c.entryFor(artifact, generation)
			if lock, err = hostlock.Try(entry.dir, hostlock.Shared); err != nil {
				return err
			}
			found := c.inspect(entry)
			if found == nil {
				entry.touch()
				return nil
			}
			lock.Release()
			added, err = c.refill(ctx, entry, artifact)
			if errors.Is(err, hostlock.ErrBusy) && !errors.Is(found, fs.ErrNotExist) {
				// Tasks still run in the spoiled entry, so another is made beside it.
				generation++
			} else if err != nil {
				return err
			}
		}
	})
	if err == nil && added >= 0 {
		c.charge(added)
	}
	return entry, lock, err
}

func (c *Cache) entryFor(artifact steps.Artifact, generation int) cacheEntry {
	form := "file"
	switch {
	case artifact.Unpacked():
		form = "folder"
	case artifact.Executable:
		form = "program"
	}
	return cacheEntry{filepath.Join(c.dir, fmt.Sprintf("%s-%s-%d", artifact.SHA256, form, generation))}
}

// refill makes an entry anew, unless somebody else just has, and returns its size.
func (c *Cache) refill(ctx context.Context, entry cacheEntry, artifact steps.Artifact) (int64, error) {
	lock, err := hostlock.Try(entry.dir, hostlock.Exclusive)
	if err != nil {
		return 0, err
	}
	defer lock.Release()
	if c.inspect(entry) == nil {
		return 0, nil
	}
	size, err := entry.fill(ctx, c.store, artifact)
	if err != nil {
		return 0, errors.Join(err, entry.remove())
	}
	return size, nil
}
