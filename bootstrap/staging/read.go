package staging

import (
	"archive/zip"
	"bufio"
	"cmp"
	"context"
	"io"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// Read visits all that a task could run of an artifact: the entries of an archive, or else its
// bytes, and its entries too if it has any. It need not have been stored yet.
func Read(ctx context.Context, store infra.Store, artifact steps.Artifact, visit func(io.Reader) error) error {
	bytes, err := load(ctx, store, artifact)
	if err != nil {
		return err
	}
	defer bytes.close()
	size, visitItem := bytes.digest.size, func(it item) error { return visit(it.body) }
	if artifact.Role == steps.RoleArchive && !artifact.Folder {
		return walkArchive(ctx, bytes, size, visitItem)
	}
	if !artifact.Folder {
		visitIfPacked(ctx, bytes, visitItem)
	}
	return cmp.Or(context.Cause(ctx), visit(io.NewSectionReader(bytes, 0, size)))
}

// visitIfPacked visits those entries of a zip or tar that can be read. Most files are neither.
func visitIfPacked(ctx context.Context, bytes *content, visit func(item) error) {
	size := bytes.digest.size
	visit = checked(ctx, size, visit)
	zipped, err := zip.NewReader(bytes, size)
	if err != nil {
		_ = walkTar(bufio.NewReader(io.NewSectionReader(bytes, 0, size)), visit)
		return
	}
	for _, file := range zipped.File {
		_ = visitZipped(file, visit)
	}
}

// load takes an artifact from its first sound copy, or else from its source.
func load(ctx context.Context, store infra.Store, artifact steps.Artifact) (*content, error) {
	for _, location := range artifact.Copies {
		if bytes, err := loadCopy(ctx, store, infra.Object{Path: location, Size: artifact.Size}); err == nil {
			if bytes.digest.sha256 == artifact.SHA256 {
				return bytes, nil
			}
			bytes.close()
		}
	}
	from, err := sourceAt(ctx, store, artifact.Source)
	if err != nil {
		return nil, err
	}
	bytes, err := from.load(ctx)
	if err == nil && bytes.digest.sha256 != artifact.SHA256 {
		bytes.close()
		return nil, infra.ErrChanged
	}
	return bytes, err
}

func loadCopy(ctx context.Context, store infra.Store, stored infra.Object) (*content, error) {
	if infra.IsRemote(stored.Path) {
		return remoteMember(store, "", stored).load(ctx)
	}
	return loadLocal(stored.Path)
}
