package tasklog

import (
	"bytes"
	"context"
	"fmt"
	"math"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// Read returns a stored log from an offset in what was printed, and the offset of
// its end. An attempt that printed nothing has no log: that is an fs.ErrNotExist.
func Read(ctx context.Context, store infra.Reader, path string, from int64) (text []byte, end int64, err error) {
	data, _, err := infra.ReadAll(ctx, store, path)
	if err != nil {
		return nil, from, err
	}
	var format int
	var omitted int64
	_, err = fmt.Fscanf(bytes.NewReader(data), header, &format, &omitted)
	if format > task.Format {
		return nil, from, fmt.Errorf("%s: %w", path, &task.NewerFormatError{Format: format})
	} else if err != nil || omitted < 0 || omitted > math.MaxInt64/2 {
		return nil, from, fmt.Errorf("%s is not a log", path)
	}
	_, body, _ := bytes.Cut(data, []byte("\n"))
	first := int64(min(keepFirst, len(body)))
	end = int64(len(body)) + omitted
	from = min(max(from, 0), end)
	text = append(text, body[min(from, first):first]...)
	if missed := first + omitted - max(from, first); missed > 0 {
		text = fmt.Appendf(text, "\n[%d bytes left out]\n", missed)
	}
	return append(text, body[max(from-omitted, first):]...), end, nil
}
