package memory

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/infra"
)

type pending struct {
	infra.Upload
	body []byte
}

type pendingDraft struct {
	bytes.Buffer
	ctx    context.Context
	store  *store
	upload infra.Upload
	held   bool
}

func abortedError(u infra.Upload) error {
	return fmt.Errorf("the upload to %s was aborted: %w", u.Path, fs.ErrNotExist)
}

func (s *store) BeginUpload(ctx context.Context, path string) (infra.PendingDraft, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uploaded++
	id := fmt.Sprintf("%08d", s.uploaded)
	upload := infra.Upload{Path: path, ID: id, Token: id, Started: s.Now()}
	s.uploads[upload.ID] = pending{Upload: upload}
	return &pendingDraft{ctx: ctx, store: s, upload: upload}, nil
}

func (d *pendingDraft) Hold() (infra.Upload, error) {
	if err := d.ctx.Err(); err != nil {
		d.Discard()
		return infra.Upload{}, err
	}
	d.store.mu.Lock()
	defer d.store.mu.Unlock()
	if _, ok := d.store.uploads[d.upload.ID]; !ok {
		return infra.Upload{}, abortedError(d.upload)
	}
	d.store.uploads[d.upload.ID] = pending{d.upload, d.Bytes()}
	d.held, d.upload.Size = true, int64(d.Len())
	return d.upload, nil
}

func (d *pendingDraft) Discard() {
	if !d.held {
		_ = d.store.AbortUpload(context.WithoutCancel(d.ctx), d.upload)
	}
}

func (s *store) CopyUpload(ctx context.Context, path string, from infra.Object) (infra.Upload, error) {
	source, err := s.get(ctx, from.Path, from.Version)
	if err != nil {
		return infra.Upload{}, err
	}
	d, err := s.BeginUpload(ctx, path)
	if err != nil {
		return infra.Upload{}, err
	}
	_, _ = d.Write(source.body) // A buffer takes everything.
	return d.Hold()
}

func (s *store) CompleteUpload(ctx context.Context, u infra.Upload, w infra.Write) (infra.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if object, ok := s.objects[u.Path]; ok && object.Token == u.ID {
		return object.Object, nil
	}
	upload, ok := s.uploads[u.ID]
	if !ok {
		return infra.Object{}, abortedError(u)
	}
	object, err := s.put(ctx, u.Path, stored{infra.Object{Token: u.ID}, upload.body}, w)
	if err == nil {
		delete(s.uploads, u.ID)
	}
	return object, err
}

func (s *store) AbortUpload(ctx context.Context, u infra.Upload) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.uploads, u.ID)
	return nil
}

func (s *store) Uploads(ctx context.Context, folder string) iter.Seq2[infra.Upload, error] {
	return func(yield func(infra.Upload, error) bool) {
		if err := ctx.Err(); err != nil {
			yield(infra.Upload{}, err)
			return
		}
		s.mu.Lock()
		all := slices.SortedFunc(maps.Values(s.uploads), func(a, b pending) int { return strings.Compare(a.ID, b.ID) })
		s.mu.Unlock()
		for _, upload := range all {
			if strings.HasPrefix(upload.Path, folder+"/") && !yield(upload.Upload, nil) {
				return
			}
		}
	}
}
