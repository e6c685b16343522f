package awsconfig

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// stallLimit is how long a request may move no bytes. There is no limit on its whole time.
	stallLimit = 20 * time.Second
	// firstStallLimit applies until the service has answered once.
	firstStallLimit = 8 * time.Second
	// smallBody fits in a connection's write buffer along with the headers.
	smallBody = 28 << 10
)

var errStalled = errors.New("the server stopped answering")

type waitKey struct{}

// Slow returns a context for a request to which the server may rightly say nothing for that long.
func Slow(ctx context.Context, silence time.Duration) context.Context {
	return context.WithValue(ctx, waitKey{}, silence)
}

// sendError is a request that got no whole reply.
type sendError struct {
	host string
	err  error
}

func (e *sendError) Error() string { return e.err.Error() }
func (e *sendError) Unwrap() error { return e.err }

// Do sends one HTTP request, and breaks it off if it stalls.
func (s *Service) Do(request *http.Request) (*http.Response, error) {
	limit := stallLimit
	if _, reached := s.Server(); !reached {
		limit = firstStallLimit
	}
	silence, _ := request.Context().Value(waitKey{}).(time.Duration)
	ctx, cancel := context.WithCancelCause(request.Context())
	w := &watch{ctx: ctx, cancel: cancel, limit: limit + silence, host: request.URL.Scheme + "://" + request.URL.Host}
	w.timer = time.AfterFunc(w.limit, func() { cancel(errStalled) })

	sent := time.Now()
	response, err := s.send(request.WithContext(ctx), w)
	w.answered.Store(true)
	w.timer.Stop()
	if err != nil {
		defer cancel(nil)
		return nil, w.failure(err)
	}
	s.observe(response, sent)
	response.Body = &receivedBody{response.Body, w}
	return response, nil
}

func (s *Service) send(request *http.Request, w *watch) (*http.Response, error) {
	switch {
	case request.Body == nil || request.Body == http.NoBody:
	case request.ContentLength > 0 && request.ContentLength <= smallBody:
		// net/http sends the headers in a packet of their own, unless it can see that the body is in memory.
		body := make([]byte, request.ContentLength)
		_, err := io.ReadFull(request.Body, body)
		if err := errors.Join(err, request.Body.Close()); err != nil {
			return nil, err
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	default:
		request.Body = &sentBody{request.Body, w}
	}
	return s.http.Do(request)
}

// watch ends a request whose timer runs out.
type watch struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	limit    time.Duration
	host     string
	answered atomic.Bool
}

func (w *watch) failure(err error) error {
	if errors.Is(context.Cause(w.ctx), errStalled) {
		err = errStalled
	}
	return &sendError{w.host, err}
}

type sentBody struct {
	io.ReadCloser
	*watch
}

func (b *sentBody) Read(p []byte) (int, error) {
	if !b.answered.Load() {
		b.timer.Reset(b.limit)
	}
	return b.ReadCloser.Read(p)
}

// receivedBody runs the timer only during a read, so a slow consumer is no stall.
type receivedBody struct {
	io.ReadCloser
	*watch
}

func (b *receivedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.limit)
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.failure(err)
	}
	return n, err
}

func (b *receivedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
