package infratest

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/infra"
)

// TestQueues checks a set of queues, under names of its own. Its sub-tests run in parallel.
func TestQueues(t *testing.T, queues infra.Queues) {
	t.Helper()
	for name, run := range map[string]func(line){
		"Delivery": testDelivery, "Bodies": testBodies, "Lease": testLease, "Wait": testWait, "Lifecycle": testLifecycle,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := line{T: t, ctx: t.Context(), queues: queues, name: "test-" + rand.Text()}
			l.queue = queues.Queue(l.name)
			must(t, queues.Create(l.ctx, l.name))
			run(l)
			must(t, queues.Remove(l.ctx, l.name))
		})
	}
}

// line is one test's queue.
type line struct {
	*testing.T
	ctx    context.Context
	queues infra.Queues
	name   string
	queue  infra.Queue
}

// receive returns the next messages, or fails the test after many empty polls.
func (l line) receive(limit int, lease time.Duration) []infra.Message {
	l.Helper()
	for range 20 {
		messages, err := l.queue.Receive(l.ctx, limit, time.Second, lease)
		must(l.T, err)
		if len(messages) > limit {
			l.Fatalf("asked for %d messages and got %d", limit, len(messages))
		}
		if len(messages) > 0 {
			return messages
		}
	}
	l.Fatal("no message came")
	return nil
}

// exchange sends distinct bodies and takes them all out again.
func (l line) exchange(bodies []string) {
	l.Helper()
	awaited := map[string]bool{}
	var raw [][]byte
	for _, body := range bodies {
		awaited[body], raw = true, append(raw, []byte(body))
	}
	must(l.T, l.queue.Send(l.ctx, raw...))
	var receipts []string
	for len(awaited) > 0 {
		for _, message := range l.receive(7, time.Minute) {
			if !slices.Contains(bodies, string(message.Body)) {
				l.Fatalf("got %.40q while waiting for %.40q", message.Body, slices.Collect(maps.Keys(awaited)))
			}
			delete(awaited, string(message.Body))
			receipts = append(receipts, message.Receipt)
		}
	}
	must(l.T, l.queue.Delete(l.ctx, receipts...))
}

func testDelivery(l line) {
	var bodies []string
	for i := range 35 {
		bodies = append(bodies, fmt.Sprint("message ", i))
	}
	l.exchange(bodies)
	must(l.T, l.queue.Send(l.ctx))
	must(l.T, l.queue.Delete(l.ctx))
}

func testBodies(l line) {
	l.exchange([]string{
		"", `{"a":"<é世界&>"}`, "tab\tand\r\nbreak", "\x00\uffff", `quoted:"x"`,
		strings.Repeat("a", infra.MaxMessage), strings.Repeat("b", 200<<10), strings.Repeat("c", 200<<10),
	})
	if err := l.queue.Send(l.ctx, make([]byte, infra.MaxMessage+1)); err == nil {
		l.Error("a message over the limit was taken")
	}
}

func testLease(l line) {
	must(l.T, l.queue.Send(l.ctx, []byte("deleted")))
	deleted := l.receive(1, time.Second)[0]
	must(l.T, l.queue.Delete(l.ctx, deleted.Receipt))
	must(l.T, l.queue.Send(l.ctx, []byte("held")))
	l.receive(1, time.Minute)
	must(l.T, l.queue.Send(l.ctx, []byte("dropped")))
	l.receive(1, time.Second)
	if again := l.receive(10, time.Minute); len(again) != 1 || string(again[0].Body) != "dropped" {
		l.Errorf("got %q again, want only the message whose lease ran out", again)
	}
	must(l.T, l.queue.Delete(l.ctx, deleted.Receipt))
}

func testWait(l line) {
	if messages, err := l.queue.Receive(l.ctx, 1, 0, time.Minute); err != nil || len(messages) > 0 {
		l.Errorf("an empty queue gave %q, %v", messages, err)
	}
	sent := make(chan error, 1)
	time.AfterFunc(50*time.Millisecond, func() { sent <- l.queue.Send(l.ctx, []byte("late")) })
	if messages, err := l.queue.Receive(l.ctx, 1, time.Minute, time.Minute); err != nil || len(messages) != 1 {
		l.Errorf("a waiting receiver got %q, %v", messages, err)
	}
	must(l.T, <-sent)
	ctx, cancel := context.WithTimeout(l.ctx, 50*time.Millisecond)
	defer cancel()
	_, err := l.queue.Receive(ctx, 1, time.Minute, time.Minute)
	wantError(l.T, "a wait that was broken off", err, context.DeadlineExceeded)
}

func testLifecycle(l line) {
	must(l.T, l.queue.Send(l.ctx, []byte("kept")))
	must(l.T, l.queues.Create(l.ctx, l.name))
	l.receive(1, time.Minute)
	other := l.name + "-other"
	must(l.T, l.queues.Create(l.ctx, other))
	if names, err := l.queues.List(l.ctx, l.name); err != nil || !slices.Equal(names, []string{l.name, other}) {
		l.Errorf("listed %q, %v", names, err)
	}
	for range 2 {
		must(l.T, l.queues.Remove(l.ctx, other))
	}
	gone := l.queues.Queue(other)
	wantError(l.T, "send", gone.Send(l.ctx, []byte("x")), fs.ErrNotExist)
	_, err := gone.Receive(l.ctx, 1, 0, time.Minute)
	wantError(l.T, "receive", err, fs.ErrNotExist)
}
