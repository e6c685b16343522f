package awsconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/jobflow/jobflow/infra"
)

const (
	// firstPatience is how long a service that has never answered is tried: its address is probably wrong.
	firstPatience = 2 * time.Second
	// outagePatience is how long one that has answered is tried. It outlasts the minute
	// for which SQS refuses the name of a deleted queue.
	outagePatience = 75 * time.Second
	longestPause   = 3 * time.Second
)

// Service is one process's line to one AWS service. Give it to the SDK's client as its
// HTTP client, turn the client's retries off, and make each request through Call.
type Service struct {
	name string
	http aws.HTTPClient

	mu      sync.Mutex
	reached bool
	server  string
	// ahead is how far the service's clock is ahead of this machine's.
	ahead time.Duration
}

// NewService returns a Service that messages call by that name.
func NewService(name string, cfg aws.Config) *Service {
	return &Service{name: name, http: cmp.Or[aws.HTTPClient](cfg.HTTPClient, newHTTPClient())}
}

// Now is the time by the service's clock, to within a second.
func (s *Service) Now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Add(s.ahead)
}

// Server returns what the service calls its software, and whether it has answered yet.
func (s *Service) Server() (name string, reached bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.server, s.reached
}

func (s *Service) observe(response *http.Response, sent time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reached = true
	s.server = cmp.Or(response.Header.Get("Server"), s.server)
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		// The date was cut to a second, at some moment of the exchange. The estimate
		// moves no more than that demands, so clocks that agree are left alone.
		s.ahead = min(max(s.ahead, time.Until(date)), date.Add(time.Second).Sub(sent))
	}
}

// Call makes a request until it succeeds, fails for good, or has failed for too long.
// request is told whether an earlier try may have taken effect.
func (s *Service) Call(ctx context.Context, request func(repeated bool) error) error {
	growStack(0)
	var firstFailure time.Time
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		start := time.Now()
		err := request(!firstFailure.IsZero())
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !isPassing(err):
			return err
		}
		_, reached := s.Server()
		patience := outagePatience
		if !reached {
			patience = firstPatience
		}
		if firstFailure.IsZero() {
			// A slow failure counts from its end, unless nothing has ever answered.
			if firstFailure = start; reached {
				firstFailure = time.Now()
			}
		}
		if time.Since(firstFailure) >= patience {
			return s.outageError(err, reached)
		}
		if err := infra.Sleep(ctx, pause/2+rand.N(pause/2)); err != nil {
			return err
		}
	}
}

// outageError keeps only the text of the last failure, so that no caller retries it again.
func (s *Service) outageError(err error, reached bool) error {
	where, cause := s.name, describe(err)
	if sendErr, ok := errors.AsType[*sendError](err); ok {
		where += " at " + sendErr.host
	}
	if reached {
		return fmt.Errorf("%s kept failing for %s (%s): try again when it is back", where, outagePatience, cause)
	}
	return fmt.Errorf("cannot reach %s (%s): check that it is up, and check AWS_ENDPOINT_URL and AWS_REGION", where, cause)
}
