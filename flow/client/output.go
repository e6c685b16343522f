package client

import (
	"context"
	"errors"
	"io/fs"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/infra"
)

// OutputExists reports whether anything, even an empty folder, is where a step's
// output goes. The output may not depend on the run.
func (c *Client) OutputExists(ctx context.Context, f *flow.Flow, step *flow.Step) (bool, error) {
	written, err := expr.Fill(step.Output, &expr.Scope{})
	if err != nil {
		return false, err
	}
	output, err := infra.Locate(f.Dir, written)
	if err != nil {
		return false, err
	}
	if _, err := c.store.Stat(ctx, output); !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	for _, err := range c.store.List(ctx, output, infra.Listing{Shallow: true}) {
		return err == nil, err
	}
	return false, nil
}
