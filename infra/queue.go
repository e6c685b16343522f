package infra

import (
	"context"
	"fmt"
	"time"
)

// MaxMessage is the largest message body, in bytes.
const MaxMessage = 1000 << 10

// Message is one delivery. Messages may arrive late, twice or out of order.
type Message struct {
	// Body is UTF-8 text.
	Body    []byte
	Receipt string
}

// Queue is one named queue. Using a missing one is an fs.ErrNotExist. It is safe
// for concurrent use, batches what it is given and retries passing faults.
type Queue interface {
	Send(ctx context.Context, bodies ...[]byte) error
	// Receive waits up to wait for at least one message and returns at most limit.
	// A message that is not deleted within lease is delivered again.
	Receive(ctx context.Context, limit int, wait, lease time.Duration) ([]Message, error)
	Delete(ctx context.Context, receipts ...string) error
}

// Queues holds queues by name.
type Queues interface {
	// Queue returns a handle without making a request.
	Queue(name string) Queue
	// Create makes a queue that keeps messages for 14 days; an existing one is no error.
	Create(ctx context.Context, name string) error
	// Remove deletes a queue; a missing one is no error.
	Remove(ctx context.Context, name string) error
	List(ctx context.Context, prefix string) ([]string, error)
}

// CheckMessages refuses bodies that no queue takes.
func CheckMessages(bodies [][]byte) error {
	for _, body := range bodies {
		if len(body) > MaxMessage {
			return fmt.Errorf("a message of %d bytes is over the limit of %d", len(body), MaxMessage)
		}
	}
	return nil
}
