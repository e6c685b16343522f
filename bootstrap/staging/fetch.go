package staging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

var errCorrupt = errors.New("its content does not match its hash")

// Fetch writes an artifact's stored bytes to a new read-only file, from the first
// copy that is there and has the right hash.
func Fetch(ctx context.Context, store infra.Reader, artifact steps.Artifact, to string) error {
	failure := &task.Failure{Class: task.Fatal, Hint: "delete any corrupt copy and run the flow again, which stages it anew"}
	var reasons []string
	for _, location := range artifact.Copies {
		err := fetchCopy(ctx, store, artifact, location, to)
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case errors.Is(err, fs.ErrNotExist):
			reasons = append(reasons, location+" is missing")
		case errors.Is(err, errCorrupt):
			reasons = append(reasons, location+" is corrupt")
		default:
			reasons = append(reasons, err.Error())
			failure.Class, failure.Hint = task.Transient, ""
		}
	}
	failure.Message = fmt.Sprintf("the staged file %s cannot be fetched: %s", artifact.Name, strings.Join(reasons, "; "))
	return failure
}

func fetchCopy(ctx context.Context, store infra.Reader, artifact steps.Artifact, location, to string) error {
	body, _, err := store.Open(ctx, location, infra.Range{})
	if err != nil {
		return err
	}
	defer body.Close()
	file, err := os.OpenFile(to, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	got, err := copyDigest(file, io.LimitReader(body, artifact.Size+1))
	if err == nil && got.sha256 != artifact.SHA256 {
		err = errCorrupt
	}
	if err = errors.Join(err, seal(file, artifact.Executable), file.Close()); err != nil {
		return errors.Join(err, os.Remove(to))
	}
	return nil
}
