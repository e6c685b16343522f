package commit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

const (
	// inlinePart is the size of the largest part that travels in a result.
	inlinePart = 16 << 10
	// inlineAttempt bounds the sum of one attempt's inline parts.
	inlineAttempt = 240 << 10
)

// PartWriter writes one part, from one goroutine. It buffers only small parts, so
// give it large writes.
type PartWriter struct {
	ctx     context.Context
	store   infra.Store
	attempt *steps.Attempt
	part    task.Part
	// stored is nil while the bytes fit in part.Data; then it is one of the two drafts.
	stored interface {
		io.Writer
		Discard()
	}
	upload infra.PendingDraft
	object infra.Draft
}

// NewPart starts the file of that name in the attempt's output. Nobody sees it before the commit.
func NewPart(ctx context.Context, store infra.Store, attempt *steps.Attempt, name string) (*PartWriter, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	return &PartWriter{ctx: ctx, store: store, attempt: attempt, part: task.Part{Name: name}}, nil
}

// Write adds to the part.
func (w *PartWriter) Write(p []byte) (int, error) {
	if w.stored == nil {
		if len(w.part.Data)+len(p) <= inlinePart {
			w.part.Data = append(w.part.Data, p...)
			return len(p), nil
		}
		if err := w.spill(); err != nil {
			return 0, err
		}
	}
	n, err := w.stored.Write(p)
	return n, w.explain(err)
}

// explain says why an upload vanishes under its writer.
func (w *PartWriter) explain(err error) error {
	if w.upload != nil && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w (a commit to %s does that: is another run writing there?)", err, w.attempt.Job.Output)
	}
	return err
}

// spill moves the part from memory to the store.
func (w *PartWriter) spill() (err error) {
	if output := w.attempt.Job.Output; infra.IsRemote(output) {
		w.upload, err = w.store.BeginUpload(w.ctx, infra.Join(output, w.part.Name))
		w.stored = w.upload
	} else {
		w.object, err = w.store.Create(w.ctx, scratchPath(w.attempt, w.part.Name), infra.Write{Deferred: true})
		w.stored = w.object
	}
	if err != nil {
		return err
	}
	_, err = w.stored.Write(w.part.Data)
	w.part.Data = nil
	return err
}

// scratchPath is where a part of a local output waits. The hash keeps any name short and flat.
func scratchPath(attempt *steps.Attempt, name string) string {
	sum := sha256.Sum256([]byte(name))
	return infra.Join(attempt.Job.Scratch, fmt.Sprintf("out-%s-%x", attempt.Token, sum[:12]))
}

// Finish ends the part and describes it for the attempt's result.
func (w *PartWriter) Finish() (task.Part, error) {
	defer w.Discard()
	if w.stored == nil {
		if size := int64(len(w.part.Data)); size == 0 || atomic.AddInt64(&w.attempt.Inlined, size) <= inlineAttempt {
			return w.part, nil
		}
		if err := w.spill(); err != nil {
			return task.Part{}, err
		}
	}
	if w.upload != nil {
		upload, err := w.upload.Hold()
		return task.Part{Name: w.part.Name, Upload: &upload}, w.explain(err)
	}
	object, err := w.object.Commit()
	return task.Part{Name: w.part.Name, Object: &object}, err
}

// Discard drops the part. After Finish it does nothing.
func (w *PartWriter) Discard() {
	if w.stored != nil {
		w.stored.Discard()
	}
}

// mayInline reports whether an attempt's result still has room for a part of that size.
func mayInline(attempt *steps.Attempt, size int64) bool {
	return size == 0 || size <= inlinePart && atomic.LoadInt64(&attempt.Inlined)+size <= inlineAttempt
}
