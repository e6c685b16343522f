package task

import (
	"context"
	"fmt"

	"github.com/jobflow/jobflow/infra"
)

// Read decodes an object that holds what Encode wrote.
func Read[T any](ctx context.Context, store infra.Reader, path string) (body T, object infra.Object, err error) {
	data, object, err := infra.ReadAll(ctx, store, path)
	if err != nil {
		return body, object, err
	}
	if body, err = Decode[T](data); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return body, object, err
}

// Write stores body as an object that Read can decode.
func Write[T any](ctx context.Context, store infra.Writer, path string, body T, w infra.Write) (infra.Object, error) {
	data, err := Encode(body)
	if err != nil {
		return infra.Object{}, err
	}
	return store.Put(ctx, path, data, w)
}
