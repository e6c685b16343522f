package shuffle

import (
	"fmt"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// idleLimit is how long unused memory is kept for the next task.
const idleLimit = 10 * time.Second

// Pool lends large buffers. They are mapped outside Go's heap, so a page costs
// nothing until it is touched, and the collector does not let garbage grow to
// match them. Large pages would save 4% of a sort, but cost more than that in a virtual
// machine that hands free ones back to its host.
//
// The zero value is ready, and safe for concurrent use.
type Pool struct {
	mu    sync.Mutex
	idle  [][]byte
	timer *time.Timer
}

// Get returns a buffer of that size, with any content.
func (p *Pool) Get(size int) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.idle, func(b []byte) bool { return len(b) == size }); i >= 0 {
		buffer := p.idle[i]
		p.idle = slices.Delete(p.idle, i, i+1)
		return buffer, nil
	}
	// Buffers of another size would stay resident beside the new one.
	p.unmapIdle()
	buffer, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("reserve %d MiB of memory for sorting: %w", size>>20, err)
	}
	return buffer, nil
}

// Put takes back what Get returned. Nothing may use it afterwards.
func (p *Pool) Put(buffer []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, buffer)
	if p.timer != nil {
		p.timer.Stop()
	}
	p.timer = time.AfterFunc(idleLimit, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unmapIdle()
	})
}

func (p *Pool) unmapIdle() {
	for _, buffer := range p.idle {
		_ = unix.Munmap(buffer) // It fails only for what was never mapped.
	}
	p.idle = nil
}

// view returns memory as items, less what aligning them takes.
func view[T entry | repeat | uint64](memory []byte) []T {
	var item T
	size := int(unsafe.Sizeof(item))
	if len(memory) < 2*size {
		return nil
	}
	memory = memory[-uintptr(unsafe.Pointer(&memory[0]))&uintptr(size-1):]
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), len(memory)/size)
}
