package split

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// stretchSize bounds the neighbouring splits that share a request.
const stretchSize = 1 << 20

// stretch is a store that reads a range of one file once, for all the small splits in it.
type stretch struct {
	infra.Reader
	offset, end int64
	read        func() ([]byte, error)
}

// storesOf returns the store from which to read each of the splits in turn.
func storesOf(ctx context.Context, store infra.Reader, splits []task.Split) func(position int) infra.Reader {
	var current infra.Reader
	next := 0
	return func(position int) infra.Reader {
		if position == next {
			shared := leadingNeighbours(splits[position:])
			if current, next = store, position+len(shared); len(shared) > 1 {
				current = newStretch(ctx, store, shared)
			}
		}
		return current
	}
}

// leadingNeighbours returns the first split, and the small ones that follow it in an object.
func leadingNeighbours(splits []task.Split) []task.Split {
	first, n := splits[0], 1
	for ; n < len(splits) && infra.IsRemote(first.File.Path); n++ {
		s, before := splits[n], splits[n-1]
		if s.File.Object != first.File.Object || s.Offset != before.Offset+before.Length || s.Offset+s.Length-first.Offset > stretchSize {
			break
		}
	}
	return splits[:n]
}

func newStretch(ctx context.Context, store infra.Reader, splits []task.Split) *stretch {
	file, last := splits[0].File, splits[len(splits)-1]
	s := &stretch{Reader: store, offset: splits[0].Offset, end: min(last.Offset+last.Length+overrun, file.Size)}
	s.read = sync.OnceValues(func() ([]byte, error) {
		whole := &body{ctx: ctx, store: store, file: file, offset: s.offset, end: s.end}
		defer whole.close()
		if err := whole.open(s.end); err != nil {
			return nil, err
		}
		data := make([]byte, s.end-s.offset)
		_, err := io.ReadFull(whole, data)
		return data, err
	})
	return s
}

// Open takes only ranges of the stretch's own file, and does not describe that.
func (s *stretch) Open(ctx context.Context, path string, r infra.Range) (io.ReadCloser, infra.Object, error) {
	if r.Offset < s.offset || r.Offset+r.Length > s.end {
		return s.Reader.Open(ctx, path, r)
	}
	data, err := s.read()
	if err != nil {
		return nil, infra.Object{}, err
	}
	return io.NopCloser(bytes.NewReader(data[r.Offset-s.offset:][:r.Length])), infra.Object{}, nil
}
