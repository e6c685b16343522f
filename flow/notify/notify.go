// Package notify posts the end of a run to a webhook. The URL is a secret: no error holds any of it.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/infra"
)

const (
	tries        = 5
	firstPause   = time.Second
	longestPause = 30 * time.Second
	tryTime      = 10 * time.Second
	// longestError keeps a message far below what Slack cuts off.
	longestError = 1000
)

// Webhook is where the end of a flow's runs is posted.
type Webhook struct {
	url    string
	on     []flow.State
	client *http.Client
}

// New reads a webhook's URL from the environment.
func New(settings flow.Notify) (*Webhook, error) {
	address := strings.TrimSpace(os.Getenv(settings.WebhookSecret))
	if address == "" {
		return nil, fmt.Errorf("%s is not set: export the webhook's URL in it", settings.WebhookSecret)
	} else if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return nil, fmt.Errorf("%s does not hold a URL that starts with https:// or http://", settings.WebhookSecret)
	}
	if len(settings.On) == 0 {
		settings.On = []flow.State{flow.Failed}
	}
	// Following a redirect would turn the post into a GET that seems to succeed.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Webhook{url: address, on: settings.On, client: &http.Client{Timeout: tryTime, CheckRedirect: stay}}, nil
}

// Post reports a run, if it has ended in one of the webhook's states.
func (w *Webhook) Post(ctx context.Context, run *history.Run) error {
	if !slices.Contains(w.on, run.State) {
		return nil
	}
	body, err := json.Marshal(messageOf(run))
	if err != nil {
		return err
	}
	for try, pause := 1, firstPause; ; try, pause = try+1, 2*pause {
		again, asked, err := w.send(ctx, body)
		if !again {
			return err
		} else if try == tries || infra.Sleep(ctx, min(max(pause, asked), longestPause)) != nil {
			return fmt.Errorf("%w, after %d tries", err, try)
		}
	}
}

// send posts once. It says whether another try might do better, and how long the server asked to wait.
func (w *Webhook) send(ctx context.Context, body []byte) (again bool, asked time.Duration, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return false, 0, withoutAddress(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := w.client.Do(request)
	if err != nil {
		return true, 0, withoutAddress(err)
	}
	defer response.Body.Close()
	status := response.StatusCode
	if status/100 == 2 {
		return false, 0, nil
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	again = status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	return again, time.Duration(seconds) * time.Second, fmt.Errorf("the webhook answered %d %s", status, http.StatusText(status))
}

// withoutAddress keeps only what is known not to name the URL or its host.
func withoutAddress(err error) error {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the webhook's host was not found")
	} else if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return fmt.Errorf("cannot reach the webhook: %w", call.Err)
	} else if os.IsTimeout(err) {
		return errors.New("the webhook did not answer in time")
	}
	return errors.New("the connection to the webhook failed: check its URL and certificate")
}

// message is what Slack's incoming webhooks take. Run is for other receivers.
type message struct {
	Text     string `json:"text"`
	Markdown bool   `json:"mrkdwn"`
	Run      brief  `json:"run"`
}

type brief struct {
	ID      string     `json:"id"`
	Name    string     `json:"name"`
	State   flow.State `json:"state"`
	Started time.Time  `json:"started"`
	Ended   time.Time  `json:"ended"`
	Error   string     `json:"error,omitempty"`
}

// slackText keeps users' text from becoming a link or a mention.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func messageOf(run *history.Run) message {
	head := run.Head()
	b := brief{ID: run.ID, Name: run.Name, State: run.State, Started: run.Started, Ended: run.Ended}
	text := fmt.Sprintf("jobflow: %s %s after %s (run %s)", b.Name, b.State, b.Ended.Sub(b.Started).Round(time.Second), b.ID)
	if head.Error != "" {
		b.Error = fmt.Sprintf("%.*s", longestError, strings.TrimPrefix(head.Error, ": "))
		text += "\n" + b.Error + "\nfor the whole report: jobflow status " + b.ID
	}
	return message{Text: slackText.Replace(text), Run: b}
}
