package infra

import (
	"context"
	"io"
	"iter"
	"sync"
	"sync/atomic"
	"time"
)

// Route returns a store that serves file paths from local and s3:// locations from
// the store that remote makes. That is made on first use, so local work needs no AWS
// settings, and from then on Now is its clock.
func Route(local Store, remote func() (Store, error)) Store {
	return &router{local: local, connect: remote}
}

type router struct {
	local      Store
	connect    func() (Store, error)
	connecting sync.Mutex
	remote     atomic.Pointer[Store]
}

func (r *router) storeOf(location string) (Store, error) {
	if !IsRemote(location) {
		return r.local, nil
	}
	r.connecting.Lock()
	defer r.connecting.Unlock()
	if remote := r.remote.Load(); remote != nil {
		return *remote, nil
	}
	// A failure is not remembered: a server outlives a login that had expired.
	remote, err := r.connect()
	if err != nil {
		return nil, err
	}
	r.remote.Store(&remote)
	return remote, nil
}

func (r *router) Now() time.Time {
	if remote := r.remote.Load(); remote != nil {
		return (*remote).Now()
	}
	return r.local.Now()
}

func (r *router) Open(ctx context.Context, path string, span Range) (io.ReadCloser, Object, error) {
	store, err := r.storeOf(path)
	if err != nil {
		return nil, Object{}, err
	}
	return store.Open(ctx, path, span)
}

func (r *router) Stat(ctx context.Context, path string) (Object, error) {
	store, err := r.storeOf(path)
	if err != nil {
		return Object{}, err
	}
	return store.Stat(ctx, path)
}

func (r *router) List(ctx context.Context, folder string, l Listing) iter.Seq2[Object, error] {
	store, err := r.storeOf(folder)
	if err != nil {
		return func(yield func(Object, error) bool) { yield(Object{}, err) }
	}
	return store.List(ctx, folder, l)
}

func (r *router) Put(ctx context.Context, path string, body []byte, w Write) (Object, error) {
	store, err := r.storeOf(path)
	if err != nil {
		return Object{}, err
	}
	return store.Put(ctx, path, body, w)
}

func (r *router) Create(ctx context.Context, path string, w Write) (Draft, error) {
	store, err := r.storeOf(path)
	if err != nil {
		return nil, err
	}
	return store.Create(ctx, path, w)
}

func (r *router) Delete(ctx context.Context, objects ...Object) error {
	var local, remote []Object
	for _, object := range objects {
		if IsRemote(object.Path) {
			remote = append(remote, object)
		} else {
			local = append(local, object)
		}
	}
	if err := r.local.Delete(ctx, local...); err != nil || len(remote) == 0 {
		return err
	}
	store, err := r.storeOf(remote[0].Path)
	if err != nil {
		return err
	}
	return store.Delete(ctx, remote...)
}

func (r *router) DeleteFolder(ctx context.Context, folder string) error {
	store, err := r.storeOf(folder)
	if err != nil {
		return err
	}
	return store.DeleteFolder(ctx, folder)
}

func (r *router) BeginUpload(ctx context.Context, path string) (PendingDraft, error) {
	store, err := r.storeOf(path)
	if err != nil {
		return nil, err
	}
	return store.BeginUpload(ctx, path)
}

func (r *router) CopyUpload(ctx context.Context, path string, from Object) (Upload, error) {
	store, err := r.storeOf(path)
	if err != nil {
		return Upload{}, err
	}
	return store.CopyUpload(ctx, path, from)
}

func (r *router) CompleteUpload(ctx context.Context, u Upload, w Write) (Object, error) {
	store, err := r.storeOf(u.Path)
	if err != nil {
		return Object{}, err
	}
	return store.CompleteUpload(ctx, u, w)
}

func (r *router) AbortUpload(ctx context.Context, u Upload) error {
	store, err := r.storeOf(u.Path)
	if err != nil {
		return err
	}
	return store.AbortUpload(ctx, u)
}

func (r *router) Uploads(ctx context.Context, folder string) iter.Seq2[Upload, error] {
	store, err := r.storeOf(folder)
	if err != nil {
		return func(yield func(Upload, error) bool) { yield(Upload{}, err) }
	}
	return store.Uploads(ctx, folder)
}
