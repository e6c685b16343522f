// Package fakeemr is an EMR server for tests. Its clusters really run their bootstrap
// actions and their steps' arguments on this machine, with `jobflow streaming` in
// Hadoop's place. It needs bash and curl.
package fakeemr

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jobflow/jobflow/infra"
)

// Config says what a server's clusters can reach.
type Config struct {
	// Store is S3.
	Store infra.Store
	// Env is added to this process's environment for actions and steps. It leads jobflow to
	// the same S3. Its PATH, if any, is where jobflow, hadoop and spark-submit are found.
	Env []string
}

// Server is one region of EMR. Its methods are safe for concurrent use.
type Server struct {
	// URL is the value for AWS_ENDPOINT_URL_EMR.
	URL string

	config  Config
	dir     string
	ctx     context.Context
	running sync.WaitGroup

	mu       sync.Mutex
	clusters []*cluster
	calls    map[string]int
	// throttled and lost count the coming calls of each operation that are to go wrong.
	throttled, lost map[string]int
	failBootstrap   bool
}

// Start starts a server on loopback, which ends its clusters when the test ends.
func Start(tb testing.TB, config Config) *Server {
	tb.Helper()
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{config: config, dir: tb.TempDir(), ctx: ctx, calls: map[string]int{}, throttled: map[string]int{}, lost: map[string]int{}}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /{$}", s.serveCall)
	routes.HandleFunc("GET /object", s.serveDownload)
	routes.HandleFunc("PUT /object", s.serveUpload)
	server := httptest.NewServer(routes)
	s.URL = server.URL
	tb.Cleanup(func() {
		stop()
		s.running.Wait()
		server.Close()
	})
	if err := s.installTools(); err != nil {
		tb.Fatal(err)
	}
	return s
}

// Throttle turns away the next calls of an operation, such as "ListSteps".
func (s *Server) Throttle(operation string, calls int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.throttled[operation] = calls
}

// LoseReply carries out the next call of an operation, and then cuts the connection.
func (s *Server) LoseReply(operation string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lost[operation]++
}

// FailBootstrap makes the next cluster fail before any of its actions can say why.
func (s *Server) FailBootstrap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failBootstrap = true
}

// Kill makes every live cluster lose its primary machine.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clusters {
		c.end("TERMINATED_WITH_ERRORS", "INSTANCE_FAILURE", "The primary node was terminated.")
	}
}

// AddCluster starts a cluster for a run to join, and returns its id.
func (s *Server) AddCluster() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.launch(request{Name: "shared", StepConcurrencyLevel: 4}).ID
}

// Calls returns how often an operation has been called.
func (s *Server) Calls(operation string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[operation]
}

// Cluster is a cluster as it was at one moment.
type Cluster struct {
	ID, State string
	// Request is the body of the call that started it.
	Request json.RawMessage
	// Allocations is the fair scheduler's file, as its bootstrap actions left it.
	Allocations string
	Steps       []Step
}

// Step is a step as it was at one moment.
type Step struct {
	ID, Name, State string
	Args            []string
}

// Clusters returns every cluster that was ever started, oldest first.
func (s *Server) Clusters() []Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]Cluster, len(s.clusters))
	for i, c := range s.clusters {
		all[i] = c.Cluster
		for _, step := range c.steps {
			all[i].Steps = append(all[i].Steps, step.Step)
		}
	}
	return all
}

var errThrottled = errors.New("rate exceeded")

func (s *Server) serveCall(w http.ResponseWriter, r *http.Request) {
	operation := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "ElasticMapReduce.")
	var in request
	err := json.NewDecoder(r.Body).Decode(&in.raw)
	if err == nil {
		err = json.Unmarshal(in.raw, &in)
	}
	var out reply
	if err == nil {
		out, err = s.call(operation, in)
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		if out = (reply{Type: "ValidationException", Message: err.Error()}); errors.Is(err, errThrottled) {
			out.Type = "ThrottlingException"
		}
	}
	_ = json.NewEncoder(w).Encode(out) // A client that has gone is the test's own doing.
}

func (s *Server) call(operation string, in request) (reply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[operation]++
	if s.throttled[operation] > 0 {
		s.throttled[operation]--
		return reply{}, errThrottled
	}
	out, err := s.operate(operation, in)
	if s.lost[operation] > 0 {
		s.lost[operation]--
		panic(http.ErrAbortHandler)
	}
	return out, err
}

func (s *Server) find(id string) (*cluster, error) {
	if i := slices.IndexFunc(s.clusters, func(c *cluster) bool { return c.ID == id }); i >= 0 {
		return s.clusters[i], nil
	}
	return nil, fmt.Errorf("cluster id %q is not valid", id)
}
