package main

import (
	"cmp"
	"runtime/debug"
)

// release is set by the linker in release archives.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(release, info.Main.Version)
	}
	return release
}
