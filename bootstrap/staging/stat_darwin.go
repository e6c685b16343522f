package staging

import (
	"io/fs"
	"syscall"
	"time"
)

// changeTime is when a file last changed in any way. Unlike ModTime, no tool sets it back.
func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctimespec.Unix())
}

func inMemory(string) bool { return false }
