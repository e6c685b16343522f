package client

import (
	"context"

	"github.com/jobflow/jobflow/flow/gc"
)

type (
	// GCOptions says what is old enough to remove. The zero value takes the defaults.
	GCOptions = gc.Options
	// GCReport lists what was removed.
	GCReport = gc.Report
)

// GC makes one pass over the root and removes what no run needs any more. It is safe
// while runs go on. The report holds what was done even if there is an error.
func (c *Client) GC(ctx context.Context, options GCOptions) (GCReport, error) {
	return gc.Collect(ctx, c.store, c.queues, c.root, options)
}
