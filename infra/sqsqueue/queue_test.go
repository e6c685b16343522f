package sqsqueue_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/infratest"
	"github.com/jobflow/jobflow/infra/sqsqueue"
	"github.com/jobflow/jobflow/localstack/faultproxy"
	"github.com/jobflow/jobflow/localstack/standin"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	infratest.TestQueues(t, sqsqueue.New(standin.Start(t).Config()))
}

func TestConformanceThroughFaults(t *testing.T) {
	t.Parallel()
	_, via := standin.Start(t).Proxy(t, 1, faultproxy.Faults{Error: 0.15, Throttle: 0.15, Reorder: true})
	infratest.TestQueues(t, sqsqueue.New(via.Config()))
}

func TestRequestsAreFew(t *testing.T) {
	server, name := standin.Start(t), "test-"+rand.Text()
	maker := sqsqueue.New(server.Config())
	must(t, maker.Create(t.Context(), name+"-a"), maker.Create(t.Context(), name+"-b"))
	proxy, via := server.Proxy(t, 1, faultproxy.Faults{})
	queues := sqsqueue.New(via.Config())
	must(t, queues.Queue(name+"-a").Send(t.Context(), slices.Repeat([][]byte{[]byte("x")}, 95)...),
		queues.Queue(name+"-b").Send(t.Context(), []byte("x")))
	if got, want := proxy.Counts(), map[string]int{"GetQueueUrl": 1, "SendMessageBatch": 11}; !maps.Equal(got, want) {
		t.Errorf("requests: %v, want %v", got, want)
	}
	must(t, maker.Remove(t.Context(), name+"-a"), maker.Remove(t.Context(), name+"-b"))
}

// scripted returns queues on a server that gives these replies in turn, and the bodies that each request sent.
func scripted(t *testing.T, replies ...string) (infra.Queues, func() []string) {
	var mu sync.Mutex
	var sent []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var in struct {
			Entries []struct{ MessageBody string }
		}
		if json.NewDecoder(r.Body).Decode(&in) != nil || len(sent) == len(replies) {
			w.WriteHeader(http.StatusTeapot)
			return
		}
		reply := replies[len(sent)]
		sent = append(sent, fmt.Sprint(in.Entries))
		if strings.Contains(reply, "__type") {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprint(w, reply)
	}))
	t.Cleanup(server.Close)
	return sqsqueue.New(standin.Start(t).Via(server.URL).Config()), func() []string {
		mu.Lock()
		defer mu.Unlock()
		return sent
	}
}

// elsewhere names a host that is not the endpoint, as emulators in containers do.
const elsewhere = `{"QueueUrl": "http://sqs.invalid:4566/000000000000/q"}`

func TestSendRidesOutANewQueueAndFailedEntries(t *testing.T) {
	queues, sent := scripted(t, `{"__type": "QueueDeletedRecently"}`, elsewhere, `{"__type": "QueueDoesNotExist"}`, `{"__type": "RequestThrottled"}`,
		`{"Failed": [{"Id": "1", "Code": "InternalError", "SenderFault": false}]}`, `{}`)
	must(t, queues.Create(t.Context(), "q"), queues.Queue("q").Send(t.Context(), []byte("a"), []byte("b")))
	if got, want := sent()[2:], []string{"[{a} {b}]", "[{a} {b}]", "[{a} {b}]", "[{b}]"}; !slices.Equal(got, want) {
		t.Errorf("sent %q, want %q", got, want)
	}
}

func TestRefusalsAreReported(t *testing.T) {
	queues, _ := scripted(t, elsewhere, `{"Failed": [{"Id": "0", "Code": "InvalidMessageContents", "SenderFault": true}]}`, `{"__type": "AccessDenied"}`)
	if err := queues.Queue("q").Send(t.Context(), []byte("a")); err == nil || !strings.Contains(err.Error(), "InvalidMessageContents") {
		t.Errorf("a refused entry: %v", err)
	}
	if err := queues.Queue("q").Send(t.Context(), []byte("a")); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "allow sqs:SendMessage") {
		t.Errorf("a missing permission: %v", err)
	}
}

func TestListIsPaged(t *testing.T) {
	queues, _ := scripted(t, `{"QueueUrls": ["http://sqs.invalid/0/b"], "NextToken": "more"}`, `{"QueueUrls": ["http://sqs.invalid/0/a"]}`)
	if names, err := queues.List(t.Context(), ""); !slices.Equal(names, []string{"a", "b"}) {
		t.Errorf("listed %q, %v", names, err)
	}
}
