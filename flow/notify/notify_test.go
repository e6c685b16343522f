package notify

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

// receiver answers posts with its statuses in turn, where 0 is a host that is not found.
type receiver struct {
	statuses []int
	at       []time.Duration
	began    time.Time
	last     message
}

func (r *receiver) RoundTrip(request *http.Request) (*http.Response, error) {
	status := r.statuses[min(len(r.at), len(r.statuses)-1)]
	r.at = append(r.at, time.Since(r.began)/time.Second)
	if status == 0 {
		return nil, &net.DNSError{Name: request.URL.Host, Err: "no such host"}
	}
	header := http.Header{"Location": {"/elsewhere"}}
	if status == http.StatusTooManyRequests {
		header.Set("Retry-After", "7")
	}
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(""))}, json.NewDecoder(request.Body).Decode(&r.last)
}

func post(t *testing.T, on []flow.State, run *history.Run, statuses ...int) (r *receiver, err error) {
	t.Setenv("HOOK", "https://secret.invalid/secret\n")
	synctest.Test(t, func(t *testing.T) {
		var webhook *Webhook
		if webhook, err = New(flow.Notify{WebhookSecret: "HOOK", On: on}); err != nil {
			t.Fatal(err)
		}
		r = &receiver{statuses: statuses, began: time.Now()}
		webhook.client.Transport = r
		err = webhook.Post(t.Context(), run)
	})
	return r, err
}

func TestRetries(t *testing.T) {
	for _, c := range []struct {
		statuses []int
		at       []time.Duration
		err      string
	}{
		{[]int{200}, []time.Duration{0}, ""},
		{[]int{500, 429, 204}, []time.Duration{0, 1, 8}, ""},
		{[]int{404}, []time.Duration{0}, "404 Not Found"},
		{[]int{302, 200}, []time.Duration{0}, "302 Found"},
		{[]int{0}, []time.Duration{0, 1, 3, 7, 15}, "host was not found, after 5 tries"},
	} {
		r, err := post(t, nil, &history.Run{State: flow.Failed}, c.statuses...)
		if !slices.Equal(r.at, c.at) || (err == nil) != (c.err == "") || err != nil && (!strings.Contains(err.Error(), c.err) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%v: posts at %d and %v, want %d and %q", c.statuses, r.at, err, c.at, c.err)
		}
	}
}

func TestOnlyListedStatesArePosted(t *testing.T) {
	run := &history.Run{State: flow.Succeeded}
	if r, _ := post(t, nil, run, 200); len(r.at) != 0 {
		t.Error("a success was posted by default")
	}
	if r, _ := post(t, []flow.State{flow.Succeeded}, run, 200); r.last.Run.State != flow.Succeeded {
		t.Errorf("got %+v", r.last)
	}
}

func TestUsersTextMentionsNobody(t *testing.T) {
	r, _ := post(t, nil, &history.Run{ID: "id", State: flow.Failed, Error: &task.Failure{Step: "s", Message: "<!channel> & <http://x|y>"}}, 200)
	if !strings.Contains(r.last.Text, "s: &lt;!channel&gt; &amp; &lt;http://x|y&gt;") {
		t.Errorf("got %q", r.last.Text)
	}
}

func TestABadVariableIsNamedButNotShown(t *testing.T) {
	for _, value := range []string{"", "secret", "ftp://secret/x", "https://secret/%zz"} {
		t.Setenv("HOOK", value)
		if _, err := New(flow.Notify{WebhookSecret: "HOOK"}); err == nil || !strings.Contains(err.Error(), "HOOK") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: %v", value, err)
		}
	}
}
