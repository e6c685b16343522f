package infra_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/jobflow/jobflow/infra"
)

// replacedOnce is a store whose object changes under the first read of it.
type replacedOnce struct {
	infra.Reader
	opened bool
}

func (s *replacedOnce) Open(context.Context, string, infra.Range) (io.ReadCloser, infra.Object, error) {
	if s.opened {
		return io.NopCloser(strings.NewReader("new")), infra.Object{Version: "2"}, nil
	}
	s.opened = true
	return io.NopCloser(io.MultiReader(strings.NewReader("ol"), iotest.ErrReader(infra.ErrChanged))), infra.Object{Version: "1"}, nil
}

func TestReadAllStartsOverWhenTheObjectIsReplaced(t *testing.T) {
	data, object, err := infra.ReadAll(t.Context(), &replacedOnce{}, "s3://bucket/head")
	if string(data) != "new" || object.Version != "2" || err != nil {
		t.Errorf("got %q at version %s, %v", data, object.Version, err)
	}
}
