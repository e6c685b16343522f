package journal

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// Request is something asked of a run's coordinator, from any machine. One field is set.
type Request struct {
	// Cancel says who cancels the run.
	Cancel string            `json:"cancel,omitempty"`
	Add    *history.Addition `json:"add,omitempty"`
	// Path is where the request is stored.
	Path string `json:"-"`
}

// Post leaves a request in a run's inbox.
func Post(ctx context.Context, store infra.Store, root layout.Root, run string, request Request) error {
	_, err := task.Write(ctx, store, infra.Join(root.Inbox(run), layout.NewRunID(time.Now())), request, infra.Write{})
	return err
}

// Requests returns what is in a run's inbox, oldest first.
func Requests(ctx context.Context, store infra.Store, root layout.Root, run string) ([]Request, error) {
	var requests []Request
	for object, err := range store.List(ctx, root.Inbox(run), infra.Listing{NamesOnly: true}) {
		if err != nil {
			return nil, err
		}
		request, _, err := task.Read[Request](ctx, store, object.Path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		request.Path = object.Path
		requests = append(requests, request)
	}
	return requests, nil
}
