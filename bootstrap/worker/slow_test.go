package worker_test

import (
	"context"
	"io"
	"iter"
	"sync/atomic"
	"time"

	"github.com/jobflow/jobflow/infra"
)

// roundTrip is what each request costs on the fake clock.
const roundTrip = 20 * time.Millisecond

// network counts and delays requests.
type network struct{ requests atomic.Int64 }

func (n *network) trip() {
	n.requests.Add(1)
	time.Sleep(roundTrip)
}

// slowStore makes as many round trips as the S3 adapter does for small objects.
type slowStore struct {
	infra.Store
	*network
}

func (s slowStore) Open(ctx context.Context, path string, r infra.Range) (io.ReadCloser, infra.Object, error) {
	s.trip()
	return s.Store.Open(ctx, path, r)
}

func (s slowStore) Stat(ctx context.Context, path string) (infra.Object, error) {
	s.trip()
	return s.Store.Stat(ctx, path)
}

func (s slowStore) List(ctx context.Context, folder string, l infra.Listing) iter.Seq2[infra.Object, error] {
	s.trip()
	return s.Store.List(ctx, folder, l)
}

func (s slowStore) Put(ctx context.Context, path string, body []byte, w infra.Write) (infra.Object, error) {
	s.trip()
	return s.Store.Put(ctx, path, body, w)
}

func (s slowStore) Delete(ctx context.Context, objects ...infra.Object) error {
	s.trip()
	return s.Store.Delete(ctx, objects...)
}

func (s slowStore) DeleteFolder(ctx context.Context, folder string) error {
	s.trip()
	s.trip()
	return s.Store.DeleteFolder(ctx, folder)
}

func (s slowStore) BeginUpload(ctx context.Context, path string) (infra.PendingDraft, error) {
	s.trip()
	s.trip()
	return s.Store.BeginUpload(ctx, path)
}

func (s slowStore) CompleteUpload(ctx context.Context, u infra.Upload, w infra.Write) (infra.Object, error) {
	s.trip()
	return s.Store.CompleteUpload(ctx, u, w)
}

func (s slowStore) Uploads(ctx context.Context, folder string) iter.Seq2[infra.Upload, error] {
	s.trip()
	return s.Store.Uploads(ctx, folder)
}

type slowQueues struct {
	infra.Queues
	*network
}

func (q slowQueues) Queue(name string) infra.Queue { return slowQueue{q.Queues.Queue(name), q.network} }

func (q slowQueues) Create(ctx context.Context, name string) error {
	q.trip()
	return q.Queues.Create(ctx, name)
}

func (q slowQueues) Remove(ctx context.Context, name string) error {
	q.trip()
	return q.Queues.Remove(ctx, name)
}

type slowQueue struct {
	infra.Queue
	*network
}

func (q slowQueue) Send(ctx context.Context, bodies ...[]byte) error {
	q.trip()
	return q.Queue.Send(ctx, bodies...)
}

// Receive gives at most ten messages, as SQS does.
func (q slowQueue) Receive(ctx context.Context, limit int, wait, lease time.Duration) ([]infra.Message, error) {
	q.trip()
	return q.Queue.Receive(ctx, min(limit, 10), wait, lease)
}

func (q slowQueue) Delete(ctx context.Context, receipts ...string) error {
	q.trip()
	return q.Queue.Delete(ctx, receipts...)
}
