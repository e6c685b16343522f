package staging

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/bootstrap/hostlock"
)

// maxCached bounds the number of entries, and so the time of a sweep.
const maxCached = 4096

// cost is what an entry counts for against the limit.
func (c *Cache) cost(size int64) int64 { return max(size, c.limit/maxCached) }

// charge notes a new entry, and sweeps when the cache may have passed its limit.
func (c *Cache) charge(size int64) {
	c.mu.Lock()
	c.headroom -= c.cost(size)
	due := c.headroom < 0
	c.mu.Unlock()
	if !due {
		return
	}
	used := c.sweep()
	c.mu.Lock()
	// Other processes add entries too, so this one takes only a part of the room.
	c.headroom = min(c.limit-used, c.limit/16)
	c.mu.Unlock()
}

// usage is what a sweep knows of an entry. One that is unfinished has no time.
type usage struct {
	cacheEntry
	cost int64
	used time.Time
}

// sweep removes unfinished entries and, past the limit, the least recently used ones,
// and returns what remains. What it cannot remove is left to the next sweep.
func (c *Cache) sweep() (total int64) {
	entries := c.usages()
	for _, entry := range entries {
		total += entry.cost
	}
	target := c.limit
	if total > c.limit {
		target -= c.limit / 16
	}
	for _, entry := range entries {
		if total <= target && !entry.used.IsZero() {
			break
		}
		lock, err := hostlock.Try(entry.dir, hostlock.Exclusive)
		if err != nil {
			continue
		}
		if c.usageOf(entry.cacheEntry).used.Equal(entry.used) && entry.remove() == nil {
			total -= entry.cost
		}
		lock.Release()
	}
	return total
}

func (c *Cache) usages() []usage {
	names, _ := os.ReadDir(c.dir)
	var entries []usage
	for _, name := range names {
		// Only what the cache itself made is its to remove.
		if hash, _, _ := strings.Cut(name.Name(), "-"); len(hash) == 64 && name.IsDir() {
			entries = append(entries, c.usageOf(cacheEntry{filepath.Join(c.dir, name.Name())}))
		}
	}
	slices.SortFunc(entries, func(a, b usage) int { return a.used.Compare(b.used) })
	return entries
}

func (c *Cache) usageOf(entry cacheEntry) usage {
	made, err := entry.manifest()
	info, statErr := os.Stat(entry.manifestPath())
	if err != nil || statErr != nil {
		return usage{cacheEntry: entry}
	}
	return usage{entry, c.cost(made.Bytes), info.ModTime()}
}
