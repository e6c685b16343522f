package prepare

import (
	"context"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/input"
)

// Fresh is a store through which one folder on S3 is written from nothing. It can then
// list that folder without a request.
type Fresh struct {
	infra.Store
	Folder string

	mu      sync.Mutex
	objects []infra.Object
}

// Put notes what it has written.
func (f *Fresh) Put(ctx context.Context, path string, body []byte, w infra.Write) (infra.Object, error) {
	return f.note(f.Store.Put(ctx, path, body, w))
}

// CompleteUpload notes what it has written.
func (f *Fresh) CompleteUpload(ctx context.Context, u infra.Upload, w infra.Write) (infra.Object, error) {
	return f.note(f.Store.CompleteUpload(ctx, u, w))
}

func (f *Fresh) note(object infra.Object, err error) (infra.Object, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		f.objects = append(f.objects, object)
	}
	return object, err
}

// List answers from the notes, unless the folder has others inside it. The writing must have ended.
func (f *Fresh) List(ctx context.Context, folder string, l infra.Listing) iter.Seq2[infra.Object, error] {
	nested := func(object infra.Object) bool {
		return strings.Contains(strings.TrimPrefix(object.Path, f.Folder+"/"), "/")
	}
	if folder != f.Folder || slices.ContainsFunc(f.objects, nested) {
		return f.Store.List(ctx, folder, l)
	}
	return func(yield func(infra.Object, error) bool) {
		for _, object := range slices.SortedFunc(slices.Values(f.objects), infra.CompareObjects) {
			if l.Admits(object) && !yield(object, nil) {
				return
			}
		}
	}
}

// inputOf finds the input of a step that reads only this folder, which saves its
// preparation a round trip. Any fault is left for a real listing to meet. f may be nil.
func (f *Fresh) inputOf(ctx context.Context, step *flow.Step, query input.Query) (files []task.File, known bool) {
	if f == nil || len(step.Input) != 1 || step.Input[0].Path != f.Folder {
		return nil, false
	}
	files, err := input.List(ctx, f, query)
	return files, err == nil
}
