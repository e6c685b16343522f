package s3store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/jobflow/jobflow/infra"
)

const (
	// firstPiece is the size of an upload's first pieces; S3 wants at least 5 MiB.
	firstPiece = 8 << 20
	// sendBudget bounds the bytes of the pieces being sent, unless one alone is larger.
	sendBudget = 32 << 20
	// discardTime is how long an abort may hold up a writer that has given up.
	discardTime = 5 * time.Second
)

// pieceSize doubles every 1,000 pieces, so that 10,000 of them hold nearly 8 TiB.
func pieceSize(index int) int { return firstPiece << (index / 1000) }

// draft sends an object in pieces while it is being written.
type draft struct {
	ctx     context.Context
	cancel  context.CancelFunc
	store   *store
	path    string
	options infra.Write
	// upload waits for the multipart upload to have begun. It is nil until one is needed.
	upload func() (infra.Upload, error)
	buffer []byte
	size   int64
	// sending holds the pieces under way, oldest first, and tags those of the pieces before them.
	sending []*piece
	tags    []string
	failed  error
	ended   bool
}

type piece struct {
	body []byte
	done chan struct{}
	tag  string
	err  error
}

func (s *store) newDraft(ctx context.Context, path string, w infra.Write) *draft {
	ctx, cancel := context.WithCancel(ctx)
	return &draft{ctx: ctx, cancel: cancel, store: s, path: path, options: w}
}

func (s *store) Create(ctx context.Context, path string, w infra.Write) (infra.Draft, error) {
	return s.newDraft(ctx, path, w), nil
}

func (s *store) BeginUpload(ctx context.Context, path string) (infra.PendingDraft, error) {
	d := s.newDraft(ctx, path, infra.Write{})
	d.begin()
	return d, nil
}

// begin starts the multipart upload in the background.
func (d *draft) begin() {
	d.upload = sync.OnceValues(func() (infra.Upload, error) {
		// The request outlives a cancellation by a little, as only its reply says what to abort.
		ctx, cancel := context.WithCancel(context.WithoutCancel(d.ctx))
		defer cancel()
		stop := context.AfterFunc(d.ctx, func() {
			_ = infra.Sleep(ctx, time.Second)
			cancel()
		})
		defer stop()
		return d.store.begin(ctx, d.path, d.options.Class)
	})
	go func() { _, _ = d.upload() }()
}

func (d *draft) Write(p []byte) (int, error) {
	written := 0
	for d.failed == nil && written < len(p) {
		limit := pieceSize(len(d.tags) + len(d.sending))
		if len(d.buffer) == limit {
			d.send()
			continue
		}
		n := min(limit-len(d.buffer), len(p)-written)
		if need := len(d.buffer) + n; need > cap(d.buffer) {
			d.buffer = append(make([]byte, 0, min(limit, max(need, 4*cap(d.buffer), int(d.size)))), d.buffer...)
		}
		d.buffer = append(d.buffer, p[written:written+n]...)
		written += n
		d.size += int64(n)
	}
	return written, d.failed
}

// send starts the buffer on its way, and waits for an earlier piece if too much is under way.
func (d *draft) send() {
	if d.upload == nil {
		d.begin()
	}
	number := len(d.tags) + len(d.sending) + 1
	if number > maxPieces {
		d.failed = fmt.Errorf("%s is over the limit of %d GiB for one object: use more reducers", d.path, (d.size-int64(len(d.buffer)))>>30)
		return
	}
	p := &piece{body: d.buffer, done: make(chan struct{})}
	d.sending, d.buffer = append(d.sending, p), nil
	go func() {
		defer close(p.done)
		p.tag, p.err = d.sendPiece(number, p.body)
	}()
	for len(d.sending) > 0 && len(d.sending)*len(p.body) >= sendBudget {
		d.buffer = d.awaitOldest()
	}
}

// awaitOldest waits for a piece, and returns its buffer for reuse.
func (d *draft) awaitOldest() []byte {
	p := d.sending[0]
	<-p.done
	d.sending, d.tags = slices.Delete(d.sending, 0, 1), append(d.tags, p.tag)
	d.failed = cmp.Or(d.failed, p.err)
	return p.body[:0]
}

func (d *draft) sendPiece(number int, body []byte) (tag string, err error) {
	u, err := d.upload()
	if err != nil {
		return "", err
	}
	err = d.store.callUpload(d.ctx, u, func(t try) error {
		out, err := d.store.client.UploadPart(d.ctx, &s3.UploadPartInput{
			Bucket: t.bucket, Key: t.key, UploadId: &u.ID, PartNumber: new(int32(number)), Body: bytes.NewReader(body),
		}, t.region)
		if err == nil {
			tag = versionOf(out.ETag)
		}
		return err
	})
	return tag, err
}

// flush sends the last piece, which an empty object needs too, and waits for all.
func (d *draft) flush() (infra.Upload, error) {
	if d.failed == nil {
		d.send()
	}
	for d.failed == nil && len(d.sending) > 0 {
		d.awaitOldest()
	}
	if d.failed != nil {
		return infra.Upload{}, d.failed
	}
	upload, err := d.upload()
	upload.Size, upload.Parts = d.size, d.tags
	return upload, err
}

func (d *draft) Hold() (infra.Upload, error) {
	defer d.Discard()
	upload, err := d.flush()
	d.ended = d.ended || err == nil
	return upload, err
}

func (d *draft) Commit() (infra.Object, error) {
	defer d.Discard()
	if d.upload == nil && d.failed == nil {
		return d.store.Put(d.ctx, d.path, d.buffer, d.options)
	}
	upload, err := d.flush()
	if err != nil {
		return infra.Object{}, err
	}
	object, err := d.store.CompleteUpload(d.ctx, upload, d.options)
	d.ended = err == nil
	return object, err
}

func (d *draft) Discard() {
	d.cancel()
	for len(d.sending) > 0 {
		d.awaitOldest()
	}
	if !d.ended && d.upload != nil {
		if upload, err := d.upload(); err == nil {
			d.store.discard(d.ctx, upload)
		}
	}
	d.ended, d.buffer, d.failed = true, nil, fmt.Errorf("%s: %w", d.path, fs.ErrClosed)
}
