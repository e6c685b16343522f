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

// Digest sets the Digest of the files that the run itself has made. Their paths and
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
