package faultproxy

import (
	"bytes"
	"cmp"
	"crypto/md5" //nolint:gosec // SQS acknowledges a message with its MD5.
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/jobflow/jobflow/infra"
)

func (f Faults) touchMessages() bool { return f.Duplicate+f.Delay+f.Drop > 0 || f.Reorder }

// lateEntry is a message that arrives after its sender has had the reply.
type lateEntry struct {
	entry
	after time.Duration
}

// schedule says when each message of a batch arrives.
func (p *Proxy) schedule(entries []entry, f Faults) (now []entry, later []lateEntry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range entries {
		late := lateEntry{e, time.Duration(p.random.Float64() * float64(cmp.Or(f.MaxDelay, 200*time.Millisecond)))}
		switch roll := p.random.Float64(); {
		case roll < f.Drop:
		case roll < f.Drop+f.Delay:
			later = append(later, late)
		case roll < f.Drop+f.Delay+f.Duplicate:
			now, later = append(now, e), append(later, late)
		default:
			now = append(now, e)
		}
	}
	if f.Reorder {
		p.random.Shuffle(len(now), func(i, j int) { now[i], now[j] = now[j], now[i] })
	}
	return now, later
}

// sendWithFaults rewrites a batch, which stand-ins for SQS allow as they check no signatures.
func (p *Proxy) sendWithFaults(r *http.Request, body []byte, faults Faults) (*http.Response, error) {
	var in sqsRequest
	if err := json.Unmarshal(body, &in); err != nil {
		return nil, err
	}
	r = r.Clone(p.ctx)
	send := func(entries ...entry) (*http.Response, error) {
		body, err := json.Marshal(sqsRequest{QueueURL: in.QueueURL, Entries: entries})
		if err != nil {
			return nil, err
		}
		return p.forward(p.ctx, r, body)
	}
	now, later := p.schedule(in.Entries, faults)
	var out batchReply
	if len(now) > 0 {
		reply, err := send(now...)
		if err != nil || reply.StatusCode != http.StatusOK {
			return reply, err
		}
		defer drain(reply)
		if err := json.NewDecoder(reply.Body).Decode(&out); err != nil {
			return nil, err
		}
	}
	for _, late := range later {
		p.late.Go(func() {
			if infra.Sleep(p.ctx, late.after) != nil {
				return
			}
			if reply, err := send(late.entry); err == nil {
				drain(reply)
			}
		})
	}
	return acknowledge(in.Entries, out.Failed)
}

func drain(reply *http.Response) {
	_, _ = io.Copy(io.Discard, reply.Body)
	_ = reply.Body.Close()
}

type batchReply struct {
	Successful []map[string]string
	Failed     []failedEntry
}

type failedEntry struct {
	ID            string `json:"Id"`
	Code, Message string
	SenderFault   bool
}

// acknowledge returns SQS's reply to a batch of which it took all but the failed entries.
func acknowledge(entries []entry, failed []failedEntry) (*http.Response, error) {
	out := batchReply{Failed: failed}
	for _, e := range entries {
		if slices.ContainsFunc(failed, func(f failedEntry) bool { return f.ID == e.ID }) {
			continue
		}
		sum := fmt.Sprintf("%x", md5.Sum([]byte(e.MessageBody))) //nolint:gosec // See the import.
		out.Successful = append(out.Successful, map[string]string{"Id": e.ID, "MessageId": sum, "MD5OfMessageBody": sum})
	}
	body, err := json.Marshal(out)
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/x-amz-json-1.0"}},
		Body: io.NopCloser(bytes.NewReader(body)),
	}, err
}
