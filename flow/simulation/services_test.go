package simulation

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// arrived is the context of a request that has reached its service: nothing stops it now.
var arrived = context.Background()

// store is the world's store as one process reaches it.
type store struct{ p *process }

func ask[T any](ctx context.Context, p *process, what, path string, do func() (T, error)) (answer T, err error) {
	err = p.request(ctx, what, path, func(bool) (err error) {
		answer, err = do()
		return err
	})
	return answer, err
}

func listing[T infra.Object | infra.Upload](ctx context.Context, p *process, what, folder string, list iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		all, err := ask(ctx, p, what, folder, func() ([]T, error) { return infra.Gather(list) })
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, item := range all {
			if !yield(item, nil) {
				return
			}
		}
	}
}

func (s store) Now() (now time.Time) {
	if now = time.Now(); s.p.stormy() {
		s.p.locked(func() { now = now.Add(s.p.skew) })
	}
	return now
}

func (s store) Open(ctx context.Context, path string, r infra.Range) (body io.ReadCloser, object infra.Object, err error) {
	err = s.p.request(ctx, "get", path, func(bool) (err error) {
		body, object, err = s.p.store.Open(arrived, path, r)
		return err
	})
	return body, object, err
}

func (s store) Stat(ctx context.Context, path string) (infra.Object, error) {
	return ask(ctx, s.p, "stat", path, func() (infra.Object, error) { return s.p.store.Stat(arrived, path) })
}

func (s store) List(ctx context.Context, folder string, l infra.Listing) iter.Seq2[infra.Object, error] {
	return listing(ctx, s.p, "list", folder, s.p.store.List(arrived, folder, l))
}

func (s store) Uploads(ctx context.Context, folder string) iter.Seq2[infra.Upload, error] {
	return listing(ctx, s.p, "list uploads", folder, s.p.store.Uploads(arrived, folder))
}

func (s store) Put(ctx context.Context, path string, body []byte, w infra.Write) (object infra.Object, err error) {
	if s.p.unfenced && (strings.Contains(path, "/journal/") || strings.HasSuffix(path, "/head")) {
		w = infra.Write{}
	}
	err = s.p.request(ctx, "put", path, func(again bool) (err error) {
		if object, err = s.p.store.Put(arrived, path, body, w); err == nil {
			s.p.changed(path)
		} else if again {
			// The S3 adapter recognises its own write by its bytes.
			if stored, found, _ := infra.ReadAll(arrived, s.p.store, path); bytes.Equal(stored, body) {
				object, err = found, nil
			}
		}
		return err
	})
	return object, err
}

func (s store) Create(context.Context, string, infra.Write) (infra.Draft, error) {
	return nil, errors.New("simulated runs have no local outputs and no artifacts, so they stream no object")
}

func (s store) Delete(ctx context.Context, objects ...infra.Object) error {
	for _, object := range objects {
		if err := s.p.request(ctx, "delete", object.Path, func(bool) error {
			defer s.p.changed(object.Path)
			return s.p.store.Delete(arrived, object)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (s store) DeleteFolder(ctx context.Context, folder string) error {
	return s.p.request(ctx, "delete folder", folder, func(bool) error { return s.p.store.DeleteFolder(arrived, folder) })
}

func (s store) BeginUpload(ctx context.Context, path string) (infra.PendingDraft, error) {
	draft, err := ask(ctx, s.p, "begin upload", path, func() (infra.PendingDraft, error) { return s.p.store.BeginUpload(arrived, path) })
	if err != nil {
		s.p.count("orphaned upload")
		return nil, err
	}
	return &pendingDraft{PendingDraft: draft, ctx: ctx, p: s.p, path: path}, nil
}

type pendingDraft struct {
	infra.PendingDraft
	ctx  context.Context
	p    *process
	path string
	held bool
}

func (d *pendingDraft) Hold() (infra.Upload, error) {
	upload, err := ask(d.ctx, d.p, "upload", d.path, d.PendingDraft.Hold)
	if isMissing(err) {
		// The attempt fails through no fault of its own, and it may be the task's last.
		d.p.setBack("upload aborted")
	}
	if d.held = true; err != nil && upload.ID != "" {
		_ = store{d.p}.AbortUpload(arrived, upload)
	} else if err != nil {
		d.held = false
	}
	return upload, err
}

func (d *pendingDraft) Discard() {
	if !d.held {
		_ = d.p.request(arrived, "discard upload", d.path, func(bool) error {
			d.PendingDraft.Discard()
			return nil
		})
	}
}

func (s store) CopyUpload(ctx context.Context, path string, from infra.Object) (infra.Upload, error) {
	return ask(ctx, s.p, "copy", path, func() (infra.Upload, error) { return s.p.store.CopyUpload(arrived, path, from) })
}

func (s store) CompleteUpload(ctx context.Context, u infra.Upload, w infra.Write) (infra.Object, error) {
	return ask(ctx, s.p, "complete upload", u.Path, func() (infra.Object, error) {
		defer s.p.changed(u.Path)
		return s.p.store.CompleteUpload(arrived, u, w)
	})
}

func (s store) AbortUpload(ctx context.Context, u infra.Upload) error {
	return s.p.request(ctx, "abort upload", u.Path+" "+u.ID, func(bool) error { return s.p.store.AbortUpload(arrived, u) })
}

// queues is the world's queues as one process reaches them.
type queues struct {
	infra.Queues
	p *process
}

func (q queues) Create(ctx context.Context, name string) error {
	return q.p.request(ctx, "create queue", name, func(bool) error { return q.Queues.Create(arrived, name) })
}

func (q queues) Remove(ctx context.Context, name string) error {
	return q.p.request(ctx, "remove queue", name, func(bool) error { return q.Queues.Remove(arrived, name) })
}

func (q queues) Queue(name string) infra.Queue { return queue{q.Queues.Queue(name), q.p, name} }

type queue struct {
	shared infra.Queue
	p      *process
	name   string
}

func (q queue) Send(ctx context.Context, bodies ...[]byte) error {
	return q.p.request(ctx, "send", q.name, func(bool) error {
		if err := q.shared.Send(arrived); err != nil {
			return err
		}
		for _, body := range bodies {
			q.carry(body)
		}
		return nil
	})
}

// carry delivers a message late, twice or never.
func (q queue) carry(body []byte) {
	p, d := q.p, q.p.roll(string(body))
	if assignment, _ := task.Decode[task.Assignment](body); len(assignment.Then) > 0 {
		p.count("convoy")
	}
	copies := 1
	// A detached run's message is the only thing that asks for its coordinator, so it is not a mere hint.
	if q.name != root.DetachedQueue(fleetName) && p.strikes(&d, p.drops, "dropped message") {
		copies = 0
	} else if p.strikes(&d, p.duplicates, "duplicate message") {
		copies = 2
	}
	for range copies {
		delay := d.between(0, 5*time.Millisecond)
		if p.strikes(&d, p.delays, "late message") {
			delay = d.between(0, 3*time.Second)
		}
		time.AfterFunc(delay, func() { _ = q.shared.Send(arrived, body) })
	}
}

func (q queue) Receive(ctx context.Context, limit int, wait, lease time.Duration) ([]infra.Message, error) {
	var messages []infra.Message
	err := q.p.request(ctx, "receive", q.name, func(bool) error {
		// Each message is hidden for a time of its own, so that no two come back at one instant.
		d := q.p.roll(q.p.name, q.name)
		messages = nil
		for wait := wait; len(messages) < limit; wait = 0 {
			one, err := q.shared.Receive(ctx, 1, wait, lease+d.between(0, time.Millisecond))
			if len(one) == 0 {
				return err
			}
			messages = append(messages, one...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return messages, nil
}

func (q queue) Delete(ctx context.Context, receipts ...string) error {
	return q.p.request(ctx, "delete messages", q.name+" "+strings.Join(receipts, ","), func(bool) error { return q.shared.Delete(arrived, receipts...) })
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }
