package faultproxy_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/s3store"
	"github.com/jobflow/jobflow/infra/sqsqueue"
	"github.com/jobflow/jobflow/localstack/faultproxy"
	"github.com/jobflow/jobflow/localstack/standin"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMessageFaults(t *testing.T) {
	for name, c := range map[string]struct {
		faults faultproxy.Faults
		copies int
	}{
		"drop":      {faultproxy.Faults{Drop: 1}, 0},
		"delay":     {faultproxy.Faults{Delay: 1, MaxDelay: 20 * time.Millisecond}, 1},
		"duplicate": {faultproxy.Faults{Duplicate: 1, MaxDelay: 20 * time.Millisecond}, 2},
		"reorder":   {faultproxy.Faults{Reorder: true}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			proxy, via := standin.Start(t).Proxy(t, 2, c.faults)
			queues, queueName := sqsqueue.New(via.Config()), "test-"+rand.Text()
			must(t, queues.Create(t.Context(), queueName))
			queue, sent := queues.Queue(queueName), []string{"a", "b", "c", "d", "e"}
			must(t, queue.Send(t.Context(), []byte("a"), []byte("b"), []byte("c"), []byte("d"), []byte("e")))
			var got []string
			for polls := 0; polls == 0 || len(got) < 5*c.copies && polls < 20; polls++ {
				messages, err := queue.Receive(t.Context(), 10, time.Duration(c.copies)*time.Second, time.Minute)
				must(t, err)
				for _, message := range messages {
					got = append(got, string(message.Body))
				}
			}
			if want := slices.Sorted(slices.Values(slices.Repeat(sent, c.copies))); !slices.Equal(slices.Sorted(slices.Values(got)), want) ||
				c.faults.Reorder && slices.Equal(got, sent) {
				t.Errorf("received %q", got)
			}
			if logged := proxy.Log()[1]; !logged.Matches("SendMessageBatch", queueName) || !slices.Equal(logged.Messages, sent) {
				t.Errorf("logged %+v", logged)
			}
			must(t, queues.Remove(t.Context(), queueName))
		})
	}
}

func TestSeedFixesTheFaults(t *testing.T) {
	server := standin.Start(t)
	root := "s3://" + server.Bucket(t)
	fates := func(seed uint64) (all []faultproxy.Fate) {
		proxy, via := server.Proxy(t, seed, faultproxy.Faults{Error: 0.15, Throttle: 0.15, LoseReply: 0.15})
		store := s3store.New(via.Config())
		for i := range 15 {
			_, err := store.Put(t.Context(), root+"/"+strconv.Itoa(i), []byte("x"), infra.Write{})
			must(t, err)
		}
		for _, request := range proxy.Log() {
			all = append(all, request.Fate)
		}
		return all
	}
	if one, again, other := fates(1), fates(1), fates(2); !slices.Equal(one, again) || slices.Equal(one, other) {
		t.Errorf("seed 1: %q and %q; seed 2: %q", one, again, other)
	}
}

func TestHeldRequestArrivesAfterItsSenderHasGone(t *testing.T) {
	server := standin.Start(t)
	path, direct := "s3://"+server.Bucket(t)+"/key", s3store.New(server.Config())
	proxy, via := server.Proxy(t, 1, faultproxy.Faults{})
	sender, kill := context.WithCancel(t.Context())
	release := make(chan struct{})
	proxy.SetHook(func(context.Context, faultproxy.Request) faultproxy.Fate {
		kill()
		<-release
		return faultproxy.Pass
	})
	_, putErr := s3store.New(via.Config()).Put(sender, path, []byte("x"), infra.Write{})
	_, err := direct.Stat(t.Context(), path)
	close(release)
	if putErr == nil || !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("while it was held: put %v, stat %v", putErr, err)
	}
	for tries := 0; err != nil && tries < 5000; tries++ {
		_, err = direct.Stat(t.Context(), path)
	}
	must(t, err)
}
