// Package faultproxy stands between a process and its S3 and SQS, to slow, break, block
// and count its requests. It leaves S3 requests as they were signed.
package faultproxy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jobflow/jobflow/infra"
)

// Faults says what goes wrong. Each float is a probability.
type Faults struct {
	// Latency is added to every request.
	Latency time.Duration
	// Error and Throttle answer 500 and 503 without passing the request on.
	Error, Throttle float64
	// LoseReply passes the request on, then cuts the connection.
	LoseReply float64
	// CutBody cuts the connection half way through the body of the reply.
	CutBody float64

	// Duplicate, Delay and Drop befall single SQS messages, whose sender is told that all is well.
	Duplicate, Delay, Drop float64
	// MaxDelay bounds how late a delayed or duplicated message arrives. It defaults to 200 ms.
	MaxDelay time.Duration
	// Reorder shuffles the messages of each batch. Delay reorders them between batches.
	Reorder bool
}

// Fate is what becomes of one request.
type Fate string

// The fates of a request. A hook that returns Chance leaves it to the Faults.
const (
	Chance    Fate = ""
	Pass      Fate = "pass"
	Error     Fate = "error"
	Throttle  Fate = "throttle"
	LoseReply Fate = "lose-reply"
	CutBody   Fate = "cut-body"
	// Cut cuts the connection without passing the request on.
	Cut Fate = "cut"
)

// Hook sees each request before it is passed on, from many goroutines at once. It may
// block, until ctx ends with the proxy. What it then lets through reaches the server even
// if the sender has died, as a request under way would.
type Hook func(ctx context.Context, request Request) Fate

// Proxy is a running proxy on loopback.
type Proxy struct {
	// URL is the endpoint of both services.
	URL string

	s3, sqs   *url.URL
	server    *httptest.Server
	transport *http.Transport
	ctx       context.Context
	stop      context.CancelFunc
	late      sync.WaitGroup

	mu     sync.Mutex
	random *rand.Rand
	faults Faults
	hook   Hook
	log    []Request
}

// New starts a proxy in front of the endpoints of S3 and SQS. The seed fixes the series
// of faults; which request meets which depends on the order in which they arrive.
func New(s3URL, sqsURL string, seed uint64, faults Faults) (*Proxy, error) {
	p := &Proxy{random: rand.New(rand.NewPCG(seed, 0)), faults: faults}
	var err error
	if p.s3, err = url.Parse(s3URL); err != nil {
		return nil, err
	}
	if p.sqs, err = url.Parse(sqsURL); err != nil {
		return nil, err
	}
	p.transport = &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.server = httptest.NewServer(http.HandlerFunc(p.serve))
	p.URL = p.server.URL
	return p, nil
}

// Close ends every request and stops the proxy.
func (p *Proxy) Close() {
	p.stop()
	p.server.CloseClientConnections()
	p.server.Close()
	p.late.Wait()
	p.transport.CloseIdleConnections()
}

// SetFaults changes what goes wrong from now on.
func (p *Proxy) SetFaults(faults Faults) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = faults
}

// SetHook replaces the hook; nil removes it.
func (p *Proxy) SetHook(hook Hook) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hook = hook
}

// Log returns the requests since the last Reset, in the order in which their fates were decided.
func (p *Proxy) Log() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.log)
}

// Reset empties the log.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log = nil
}

// Count returns how many logged requests match.
func (p *Proxy) Count(operation, inKey string) int {
	return len(slices.DeleteFunc(p.Log(), func(r Request) bool { return !r.Matches(operation, inKey) }))
}

// Counts returns the number of logged requests of each operation.
func (p *Proxy) Counts() map[string]int {
	counts := map[string]int{}
	for _, request := range p.Log() {
		counts[request.Operation]++
	}
	return counts
}

// decide picks and logs a request's fate.
func (p *Proxy) decide(request Request) (Fate, Faults) {
	p.mu.Lock()
	hook := p.hook
	p.mu.Unlock()
	if hook != nil {
		request.Fate = hook(p.ctx, request)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	faults := p.faults
	if request.Fate == Chance {
		request.Fate = faults.fateOf(p.random.Float64())
	} else {
		faults = Faults{Latency: faults.Latency}
	}
	p.log = append(p.log, request)
	return request.Fate, faults
}

func (f Faults) fateOf(roll float64) Fate {
	switch {
	case roll < f.Error:
		return Error
	case roll < f.Error+f.Throttle:
		return Throttle
	case roll < f.Error+f.Throttle+f.LoseReply:
		return LoseReply
	case roll < f.Error+f.Throttle+f.LoseReply+f.CutBody:
		return CutBody
	}
	return Pass
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		cut()
	}
	request := describe(r, body)
	fate, faults := p.decide(request)
	if infra.Sleep(p.ctx, faults.Latency) != nil || fate == Cut {
		cut()
	}
	if fate == Error || fate == Throttle {
		refuse(w, request, fate)
		return
	}
	ctx := p.ctx
	if request.Operation == "ReceiveMessage" {
		// A long poll must end with its sender, or it would swallow a message.
		ctx = r.Context()
	}
	var reply *http.Response
	if request.Operation == sendBatch && faults.touchMessages() {
		reply, err = p.sendWithFaults(r, body, faults)
	} else {
		reply, err = p.forward(ctx, r, body)
	}
	if err != nil {
		cut()
	}
	defer reply.Body.Close()
	relay(w, reply, fate)
}

// cut ends the handler and breaks its connection.
func cut() { panic(http.ErrAbortHandler) }

// forward keeps the Host header, which the signature covers.
func (p *Proxy) forward(ctx context.Context, r *http.Request, body []byte) (*http.Response, error) {
	target := p.s3
	if isSQS(r) {
		target = p.sqs
	}
	out := r.Clone(ctx)
	out.URL.Scheme, out.URL.Host, out.RequestURI, out.TransferEncoding = target.Scheme, target.Host, "", nil
	out.Body, out.ContentLength = http.NoBody, int64(len(body))
	if len(body) > 0 {
		out.Body = io.NopCloser(bytes.NewReader(body))
	}
	return p.transport.RoundTrip(out)
}

func relay(w http.ResponseWriter, reply *http.Response, fate Fate) {
	if fate == LoseReply {
		cut()
	}
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(reply.StatusCode)
	if fate != CutBody {
		if _, err := io.Copy(w, reply.Body); err != nil {
			cut()
		}
		return
	}
	body, _ := io.ReadAll(reply.Body)
	_, _ = w.Write(body[:len(body)/2])
	_ = http.NewResponseController(w).Flush()
	cut()
}

func refuse(w http.ResponseWriter, request Request, fate Fate) {
	status, code := http.StatusInternalServerError, "InternalError"
	if fate == Throttle {
		status, code = http.StatusServiceUnavailable, "SlowDown"
	}
	w.WriteHeader(status)
	if strings.HasPrefix(request.Key, "s3://") {
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>injected</Message></Error>", code)
	} else {
		_, _ = fmt.Fprintf(w, `{"__type":%q,"message":"injected"}`, code)
	}
}
