package expr

import (
	"regexp"
	"sync"
)

// maxCached bounds each cache in a server that sees edited flows for months.
const maxCached = 4096

// The items of a fan-out and the rounds of a loop evaluate the same sources.
var (
	programs  cache[*program]
	templates cache[[]segment]
	patterns  cache[*regexp.Regexp]
)

// cache remembers what sources compiled to.
type cache[T any] struct {
	mu       sync.Mutex
	compiled map[string]T
}

func (c *cache[T]) get(source string, compile func(string) (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.compiled[source]; ok {
		return known, nil
	}
	fresh, err := compile(source)
	if err != nil {
		return fresh, err
	}
	if c.compiled == nil || len(c.compiled) >= maxCached {
		c.compiled = map[string]T{}
	}
	c.compiled[source] = fresh
	return fresh, nil
}
