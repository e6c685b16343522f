package gc

import (
	"context"
	"errors"
	"path"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/infra"
)

// leftovers are the things that name their run, and so are found without reading its journal.
type leftovers struct {
	queues  []string
	scratch []infra.Object
	uploads []infra.Upload
}

func (p *pass) findLeftovers(ctx context.Context) (left leftovers, err error) {
	folder := p.root.Scratch("")
	if left.scratch, err = infra.Gather(p.store.List(ctx, folder, infra.Listing{Shallow: true, NamesOnly: true})); err != nil || !p.root.Remote() {
		return left, err
	} else if left.uploads, err = infra.Gather(p.store.Uploads(ctx, folder)); err != nil {
		return left, err
	}
	left.queues, err = p.queues.List(ctx, p.root.ResultQueuePrefix())
	return left, err
}

func (p *pass) removeLeftovers(ctx context.Context, left leftovers) error {
	return errors.Join(
		each(left.scratch, func(folder infra.Object) error { return p.removeScratch(ctx, path.Base(folder.Path)) }),
		each(left.uploads, func(upload infra.Upload) error { return p.abortUpload(ctx, upload) }),
		each(left.queues, func(name string) error { return p.removeQueue(ctx, name) }))
}

func (p *pass) removeScratch(ctx context.Context, id string) error {
	r, folder := p.runs[id], p.root.Scratch(id)
	if r != nil && !r.over() {
		return nil
	}
	item := Item{Kind: Scratch, Name: folder}
	for object, err := range p.store.List(ctx, folder, infra.Listing{}) {
		// A detached run uploads its inputs before it has a journal.
		if err != nil || r == nil && p.now.Sub(object.Modified) < max(p.Resumable, day) {
			return err
		}
		item.Bytes += object.Size
	}
	if r == nil && item.Bytes == 0 {
		return nil
	}
	return p.remove(func() error { return p.store.DeleteFolder(ctx, folder) }, item)
}

func (p *pass) abortUpload(ctx context.Context, upload infra.Upload) error {
	id, _, _ := strings.Cut(strings.TrimPrefix(upload.Path, p.root.Scratch("")+"/"), "/")
	if r := p.runs[id]; r != nil && !r.over() || r == nil && p.now.Sub(upload.Started) < max(p.Resumable, day) {
		return nil
	}
	return p.remove(func() error { return p.store.AbortUpload(ctx, upload) }, Item{Kind: Upload, Name: upload.Path})
}

// removeQueue spares the queues of a run that has not ended: a new coordinator reads the last one's.
func (p *pass) removeQueue(ctx context.Context, name string) error {
	suffix := strings.TrimPrefix(name, p.root.ResultQueuePrefix())
	cut := strings.LastIndexByte(suffix, '_')
	epoch, err := strconv.Atoi(suffix[cut+1:])
	if cut < 0 || err != nil {
		return nil
	} else if r := p.runs[suffix[:cut]]; r != nil && (!r.State.Ended() || epoch > r.Epoch) {
		return nil
	}
	return p.remove(func() error { return p.queues.Remove(ctx, name) }, Item{Kind: Queue, Name: name})
}
