package cache

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// Stamp sets the Digest of local files to what no tool can set back. A file that is replaced
// by cp -p or tar may keep its size, its time and its inode, and so its version.
func Stamp(files []task.File) {
	for i := range files {
		if file := &files[i]; file.Changed != 0 {
			file.Digest = fmt.Sprint(file.Version, "-", file.Changed)
		}
	}
}

// Digest sets the Digest of the files that the run itself has made. Their
// versions are new in every run, even when their bytes are not.
func Digest(ctx context.Context, store infra.Reader, files []task.File, made func(location string) bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(width)
	for i := range files {
		switch file := &files[i]; {
		case !made(file.Path):
		case infra.IsRemote(file.Path):
			// Objects with one ETag have the same bytes, whatever their keys.
			file.Digest = file.Version
		default:
			group.Go(func() (err error) {
				file.Digest, err = hash(ctx, store, file.Object)
				return err
			})
		}
	}
	return group.Wait()
}

func hash(ctx context.Context, store infra.Reader, file infra.Object) (string, error) {
	body, _, err := store.Open(ctx, file.Path, infra.Range{Version: file.Version})
	if err != nil {
		return "", err
	}
	defer body.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, body)
	return fmt.Sprintf("%x", sum.Sum(nil)[:16]), err
}
