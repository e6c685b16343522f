package process

import (
	"runtime"
	"sync"
)

const (
	// A busy command has threads waiting in the kernel: for its two bulk pipes, and for its end.
	waitsPerCommand = 3
	maxSpares       = 32
)

var cores = runtime.GOMAXPROCS(0)

// Cores returns how many cores the program may use. Unlike runtime.NumCPU it heeds
// a container's limit, and unlike runtime.GOMAXPROCS it counts no spares.
func Cores() int { return cores }

// addSpares gives Go more processors than cores. A thread that waits in the kernel keeps its
// own for up to 10 ms, in which the goroutine that would end the wait may find none.
// Spares slow the starting of short commands, so only bulk pipes ask for them.
var addSpares = sync.OnceFunc(func() {
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), cores+min(waitsPerCommand*cores, maxSpares)))
})
