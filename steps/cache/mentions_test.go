package cache

import (
	"slices"
	"strings"
	"testing"
)

func TestANameIsFoundWhereverABlockEnds(t *testing.T) {
	for _, names := range spellings() {
		for spelling, name := range names {
			for _, end := range []int{searchBlock, 2*searchBlock - blockOverlap} {
				for at := end - len(spelling); at <= end; at++ {
					var s search
					if err := s.read(strings.NewReader(strings.Repeat(" ", at) + spelling)); err != nil || !slices.Contains(s.names, name) {
						t.Fatalf("%s at %d: found %v, %v", spelling, at, s.names, err)
					}
				}
			}
		}
	}
}
