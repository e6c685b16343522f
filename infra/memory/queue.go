package memory

import (
	"bytes"
	"container/list"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jobflow/jobflow/infra"
)

// NewQueues returns queues that deliver in order, and wake a receiver at once.
func NewQueues() infra.Queues { return &queues{byName: map[string]*mailbox{}} }

type queues struct {
	mu       sync.Mutex
	byName   map[string]*mailbox
	receipts uint64
}

type mailbox struct {
	ready [][]byte
	// leased holds, by receipt, the timers that bring received messages back.
	leased map[string]*time.Timer
	// waiters holds a channel for each waiting receiver, longest wait first.
	waiters list.List
}

// wake rouses one receiver, which passes the call on if it leaves messages behind.
func (m *mailbox) wake() {
	if m.waiters.Len() > 0 {
		close(m.waiters.Remove(m.waiters.Front()).(chan struct{}))
	}
}

func (q *queues) Queue(name string) infra.Queue { return queue{q, name} }

func (q *queues) Create(_ context.Context, name string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byName[name] == nil {
		q.byName[name] = &mailbox{leased: map[string]*time.Timer{}}
	}
	return nil
}

func (q *queues) Remove(_ context.Context, name string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if box := q.byName[name]; box != nil {
		for _, timer := range box.leased {
			timer.Stop()
		}
		for box.waiters.Len() > 0 {
			box.wake()
		}
		delete(q.byName, name)
	}
	return nil
}

func (q *queues) List(_ context.Context, prefix string) ([]string, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	names := slices.Sorted(maps.Keys(q.byName))
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), nil
}

type queue struct {
	all  *queues
	name string
}

// find needs the lock.
func (q queue) find() (*mailbox, error) {
	if box := q.all.byName[q.name]; box != nil {
		return box, nil
	}
	return nil, fmt.Errorf("queue %s: %w", q.name, fs.ErrNotExist)
}

func (q queue) Send(_ context.Context, bodies ...[]byte) error {
	if err := infra.CheckMessages(bodies); err != nil {
		return err
	}
	q.all.mu.Lock()
	defer q.all.mu.Unlock()
	box, err := q.find()
	if err != nil {
		return err
	}
	for _, body := range bodies {
		box.ready = append(box.ready, bytes.Clone(body))
	}
	box.wake()
	return nil
}

func (q queue) Receive(ctx context.Context, limit int, wait, lease time.Duration) ([]infra.Message, error) {
	deadline := time.Now().Add(wait)
	q.all.mu.Lock()
	defer q.all.mu.Unlock()
	for {
		box, err := q.find()
		if err != nil {
			return nil, err
		}
		if len(box.ready) > 0 || ctx.Err() != nil || !time.Now().Before(deadline) {
			return q.take(ctx, box, limit, lease)
		}
		woken := make(chan struct{})
		place := box.waiters.PushBack(woken)
		q.all.mu.Unlock()
		select {
		case <-woken:
		case <-ctx.Done():
		case <-time.After(time.Until(deadline)):
		}
		q.all.mu.Lock()
		box.waiters.Remove(place)
	}
}

// take needs the lock.
func (q queue) take(ctx context.Context, box *mailbox, limit int, lease time.Duration) ([]infra.Message, error) {
	var messages []infra.Message
	err := ctx.Err()
	for err == nil && len(box.ready) > 0 && len(messages) < limit {
		body := box.ready[0]
		box.ready[0], box.ready = nil, box.ready[1:]
		q.all.receipts++
		receipt := strconv.FormatUint(q.all.receipts, 10)
		box.leased[receipt] = time.AfterFunc(lease, func() { q.bringBack(box, receipt, body) })
		messages = append(messages, infra.Message{Body: body, Receipt: receipt})
	}
	if len(box.ready) > 0 {
		box.wake()
	}
	return messages, err
}

func (q queue) bringBack(box *mailbox, receipt string, body []byte) {
	q.all.mu.Lock()
	defer q.all.mu.Unlock()
	if box.leased[receipt] != nil {
		delete(box.leased, receipt)
		box.ready = append(box.ready, body)
		box.wake()
	}
}

func (q queue) Delete(_ context.Context, receipts ...string) error {
	q.all.mu.Lock()
	defer q.all.mu.Unlock()
	box, err := q.find()
	if err != nil {
		return err
	}
	for _, receipt := range receipts {
		if timer := box.leased[receipt]; timer != nil {
			timer.Stop()
			delete(box.leased, receipt)
		}
	}
	return nil
}
