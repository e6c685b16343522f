package staging

import "golang.org/x/sys/unix"

// inMemory reports whether a path is on tmpfs.
func inMemory(path string) bool {
	var system unix.Statfs_t
	return unix.Statfs(path, &system) == nil && system.Type == unix.TMPFS_MAGIC
}
