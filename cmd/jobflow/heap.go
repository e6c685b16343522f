package main

import (
	"runtime"
	"runtime/debug"
)

const (
	// heapFloor is memory that is never touched, and so costs nothing, but spaces garbage
	// collections out. Each one stalls behind process starts, and a small heap has many.
	heapFloor = 16 << 20
	// firstGrowth, in percent, holds until the first collection, so that the floor itself starts none.
	firstGrowth = 800
)

// layHeapFloor returns the floor, for the caller to keep alive.
func layHeapFloor() []byte {
	usual := debug.SetGCPercent(firstGrowth)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
	return make([]byte, heapFloor)
}
