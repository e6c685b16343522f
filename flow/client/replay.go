package client

import (
	"context"
	"errors"

	"github.com/jobflow/jobflow/flow/replay"
)

type (
	// ReplayOptions says how to replay a task.
	ReplayOptions = replay.Options
	// Replayed is how a replay went.
	Replayed = replay.Result
)

// Replay runs one task of a run on this machine, with its own files, environment and
// input. It changes nothing under the root or at the output. A task that fails is no error.
func (c *Client) Replay(ctx context.Context, id, task string, options ReplayOptions) (Replayed, error) {
	head, err := c.Head(ctx, id)
	if err != nil {
		return Replayed{}, err
	}
	result, err := replay.Task(ctx, c.store, c.root, head.ID, task, options)
	if errors.Is(err, replay.ErrUnknownTask) {
		err = unknownTask(head.ID, task)
	}
	return result, err
}
