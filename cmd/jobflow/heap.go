package main

import (
	"runtime"
	"runtime/debug"
)

const (
	// firstGrowth, in percent, puts off the next garbage collection beyond the end of a short command.
	firstGrowth = 800
	floorSize   = 16 << 20
)

// heapFloor is never used, but spaces later collections out. Each one stalls behind
// process starts, and a small heap has many.
var heapFloor []byte

func spaceCollectionsOut() {
	usual := debug.SetGCPercent(firstGrowth)
	runtime.AddCleanup(new([64]byte), func(percent int) {
		heapFloor = make([]byte, floorSize)
		runtime.KeepAlive(heapFloor)
		debug.SetGCPercent(percent)
	}, usual)
}
