// Package heap spaces the command's garbage collections out, and is imported for that effect.
//
// The AWS SDK's initialisers together allocate enough to start a collection. Go takes packages
// in order of name once their imports are ready, so this one imports little, to act before the last of them.
package heap

import (
	"runtime"
	"runtime/debug"
)

const (
	// firstGrowth, in percent, puts off the next garbage collection beyond the end of a short command.
	firstGrowth = 800
	floorSize   = 16 << 20
)

// floor is never used, but spaces later collections out. Each one stalls behind
// process starts, and a small heap has many.
var floor []byte

func init() {
	usual := debug.SetGCPercent(firstGrowth)
	runtime.AddCleanup(new([64]byte), func(percent int) {
		floor = make([]byte, floorSize)
		runtime.KeepAlive(floor)
		debug.SetGCPercent(percent)
	}, usual)
}
