package main

import (
	"runtime"
	"runtime/debug"
)

const (
	// heapFloor is memory that is never touched, and so costs nothing, but spaces garbage
	// collections out. Each one stalls behind process starts, and a small heap has many.
	heapFloor = 16 << 20
	// firstGrowth, in percent, keeps the floor itself from starting a collection.
	firstGrowth = 800
	// A task's threads wait in the kernel: for its two pipes, and for its process.
	waitsPerTask = 3
	maxWaits     = 32
)

// tuneRuntime suits Go's scheduler and collector to a program that mostly waits for
// other programs. The caller must keep the result alive.
func tuneRuntime() (floor []byte) {
	// A waiting thread keeps its processor for up to 10 ms. Without spare ones, the
	// goroutine that would end the wait cannot run, and every core idles.
	cores := runtime.GOMAXPROCS(0)
	runtime.GOMAXPROCS(cores + min(waitsPerTask*cores, maxWaits))

	usual := debug.SetGCPercent(firstGrowth)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
	return make([]byte, heapFloor)
}
