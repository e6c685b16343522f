package shuffle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

const (
	// maxOpen bounds the files or connections of one task. With more segments than
	// that, each is fetched in chunks, one chunk ahead of the merge.
	maxOpen  = 48
	maxChunk = 4 << 20
)

// Fetcher merges the segments that earlier tasks left.
type Fetcher struct {
	// Stream yields the merged records. Use the Fetcher's own Err.
	*Stream
	ctx      context.Context
	cancel   context.CancelFunc
	store    infra.Reader
	folder   string
	requests chan struct{}
	readers  []*segmentReader
	missing  []task.Ref
	read     int64
	progress func(read int64)
}

// Fetch starts to read segments, whose objects are in folder, all at once. It uses
// memory until Close, and tells progress how many bytes the merge has taken.
func Fetch(ctx context.Context, store infra.Reader, folder string, segments []task.Segment, memory []byte, progress func(read int64)) *Fetcher {
	f := &Fetcher{store: store, folder: folder, requests: make(chan struct{}, maxOpen), progress: progress}
	f.ctx, f.cancel = context.WithCancel(ctx)
	take := func(size int64) []byte {
		taken := memory[:size:size]
		memory = memory[size:]
		return taken
	}
	share := int64(len(memory) / max(1, len(segments)))
	block := min(share/2, blockRoom)
	chunk := min((share-block)/2, maxChunk)
	sources := make([]source, len(segments))
	for i, segment := range segments {
		r := &segmentReader{fetcher: f, segment: segment}
		if len(segments) > maxOpen && segment.Object != "" {
			r.spare, r.held = take(min(chunk, segment.Length)), take(min(chunk, segment.Length))
		}
		r.request()
		f.readers = append(f.readers, r)
		sources[i] = &blockReader{from: r, unread: segment.Length, block: take(min(block, segment.Length))[:0]}
	}
	f.Stream = newStream(sources...)
	f.explain = func(position int, err error) error {
		if errors.Is(err, errCorrupt) || errors.Is(err, fs.ErrNotExist) {
			f.missing = append(f.missing, segments[position].From)
		}
		return err
	}
	return f
}

// Err returns what ended the stream early. Missing or corrupt data is a
// *task.Failure that names the tasks to run again.
func (f *Fetcher) Err() error {
	if len(f.errs) == 0 {
		return nil
	}
	message := fmt.Sprintf("read the output of an earlier task: %v", f.errs[0])
	if _, newer := errors.AsType[*task.NewerFormatError](f.errs[0]); newer {
		return &task.Failure{Class: task.Fatal, Message: message}
	}
	if len(f.missing) == 0 {
		return &task.Failure{Class: task.Transient, Message: message}
	}
	return &task.Failure{Class: task.Lost, Message: message, Missing: f.missing}
}

// Close ends all requests.
func (f *Fetcher) Close() {
	f.cancel()
	for _, r := range f.readers {
		r.closeBody()
		if r.pending != nil {
			r.body = (<-r.pending).body
			r.closeBody()
		}
	}
}

// segmentReader reads one segment: in one request, or in chunks if it has buffers for them.
type segmentReader struct {
	fetcher *Fetcher
	segment task.Segment
	// requested counts the bytes asked for, the pending reply's included.
	requested int64
	pending   chan reply
	body      io.ReadCloser
	// The pending reply fills spare, while body reads held.
	spare, held []byte
}

type reply struct {
	body io.ReadCloser
	err  error
}

// request asks in the background for the next piece, if there is one.
func (r *segmentReader) request() {
	wanted := infra.Range{Offset: r.segment.Offset + r.requested, Length: r.segment.Length - r.requested}
	if r.pending = nil; wanted.Length == 0 {
		return
	}
	r.pending = make(chan reply, 1)
	r.spare, r.held = r.held, r.spare
	if len(r.spare) > 0 {
		wanted.Length = min(wanted.Length, int64(len(r.spare)))
	}
	r.requested += wanted.Length
	if r.segment.Object == "" {
		r.pending <- reply{body: io.NopCloser(bytes.NewReader(r.segment.Data))}
		return
	}
	go func(into []byte, pending chan<- reply) { pending <- r.fetcher.get(r.segment.Object, wanted, into) }(r.spare, r.pending)
}

func (f *Fetcher) get(object string, wanted infra.Range, into []byte) reply {
	f.requests <- struct{}{}
	defer func() { <-f.requests }()
	body, _, err := f.store.Open(f.ctx, infra.Join(f.folder, object), wanted)
	if err != nil {
		return reply{err: err}
	}
	if len(into) == 0 {
		return reply{body: body}
	}
	defer body.Close()
	chunk := into[:wanted.Length]
	if _, err = io.ReadFull(body, chunk); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCorrupt
	}
	return reply{io.NopCloser(bytes.NewReader(chunk)), err}
}

func (r *segmentReader) Read(p []byte) (int, error) {
	if err := r.fetcher.ctx.Err(); err != nil {
		return 0, err
	}
	if r.body == nil {
		if r.pending == nil {
			return 0, io.EOF
		}
		next := <-r.pending
		if r.body, r.pending = next.body, nil; next.err != nil {
			return 0, next.err
		}
		r.request()
	}
	n, err := r.body.Read(p)
	r.fetcher.read += int64(n)
	r.fetcher.progress(r.fetcher.read)
	if err == io.EOF {
		r.closeBody()
		return n, nil
	}
	return n, err
}

func (r *segmentReader) closeBody() {
	if r.body != nil {
		_ = r.body.Close()
		r.body = nil
	}
}
