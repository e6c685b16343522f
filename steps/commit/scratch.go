package commit

import (
	"context"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// runRemoteScratch writes all the parts at once. Nobody reads the folder before the journal
// says that it is done, and a repeated or late write puts the same bytes there again.
func (c *commit) runRemoteScratch(ctx context.Context) error {
	used, gone := make([]infra.Upload, len(c.parts)), make([]bool, len(c.parts))
	place := func(i int, part task.Part) (err error) {
		used[i], err = c.placeScratch(ctx, part)
		if gone[i] = isGone(err); gone[i] {
			return nil
		}
		return err
	}
	var pending map[string]infra.Upload
	err := together(
		func() error { return each(c.parts, place) },
		func() (err error) { pending, err = listPending(ctx, c.store, c.target.Path); return err })
	if err != nil {
		return err
	}
	if err := c.missing(gone); err != nil {
		return err
	}
	if len(c.parts) == 0 {
		// A folder on S3 exists only while it holds something.
		if _, err := c.placeScratch(ctx, task.Part{Name: SuccessName}); err != nil {
			return err
		}
	}
	return abort(ctx, c.store, except(pending, used))
}

// placeScratch writes one part, and returns the upload that it took, if any.
func (c *commit) placeScratch(ctx context.Context, part task.Part) (infra.Upload, error) {
	if part.Upload == nil && part.Object == nil {
		_, err := c.store.Put(ctx, infra.Join(c.target.Path, part.Name), part.Data, infra.Write{})
		return infra.Upload{}, err
	}
	upload, err := c.uploadOf(ctx, part)
	if err == nil {
		_, err = c.store.CompleteUpload(ctx, upload, infra.Write{})
	}
	return upload, err
}
