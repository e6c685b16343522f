package infra

import (
	"io/fs"
	"syscall"
	"time"
)

// ChangeTime is when a file last changed in any way. Unlike ModTime, no tool sets it back.
func ChangeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
