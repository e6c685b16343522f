package client

import (
	"context"
	"sync"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/infra/s3store"
	"github.com/jobflow/jobflow/infra/sqsqueue"
	"github.com/jobflow/jobflow/infra/stack"
)

// services are the adapters behind a client.
type services struct {
	store infra.Store
	// queues and scaler are nil under a local root.
	queues infra.Queues
	scaler *stack.Scaler
}

// connect reads AWS settings only once something on S3 is wanted.
func connect(ctx context.Context, remoteRoot bool) (*services, error) {
	ctx = context.WithoutCancel(ctx)
	load := sync.OnceValues(func() (*services, error) {
		config, err := awsconfig.Load(ctx)
		if err != nil {
			return nil, err
		}
		store := s3store.New(config)
		return &services{store: store, queues: sqsqueue.New(config), scaler: stack.NewScaler(config, store)}, nil
	})
	s := &services{store: infra.Route(local.NewStore(), func() (infra.Store, error) {
		remote, err := load()
		if err != nil {
			return nil, err
		}
		return remote.store, nil
	})}
	if remoteRoot {
		remote, err := load()
		if err != nil {
			return nil, err
		}
		s.queues, s.scaler = remote.queues, remote.scaler
	}
	return s, nil
}
