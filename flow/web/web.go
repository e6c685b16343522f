// Package web serves the page, the JSON API behind it, and metrics.
package web

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"
	"time"

	"github.com/jobflow/jobflow/flow/catalog"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/serve"
	"github.com/jobflow/jobflow/infra"
)

//go:embed page
var page embed.FS

// stalledAfter is how long a healthy server may go without finishing a pass.
const stalledAfter = 2 * time.Minute

// Server is what fires the schedules and coordinates the runs that the page asks for.
type Server interface {
	Status() serve.Status
	RunNow(name string, steps []string, params map[string]string) (id string, err error)
	Resume(ctx context.Context, head journal.Head) error
}

// Runs is what acts on any run of the root.
type Runs interface {
	Cancel(ctx context.Context, id string) (*history.Run, error)
	ReadLog(ctx context.Context, run, attempt string, from int64) (text []byte, end int64, err error)
}

// Config is what the handler works with.
type Config struct {
	Store   infra.Store
	Root    layout.Root
	Catalog *catalog.Catalog
	Server  Server
	Runs    Runs
	// Token, if set, must come with every request but those for /healthz.
	Token string
}

type site struct {
	Config
	pictures *pictures
}

// Handler returns the handler of every path.
func Handler(config Config) http.Handler {
	s := &site{Config: config, pictures: newPictures(config.Store, config.Root, mostRecords)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/index.html") })
	mux.Handle("GET /page/{file}", http.FileServerFS(page))
	mux.HandleFunc("GET /healthz", s.health)
	mux.HandleFunc("GET /metrics", s.metrics)
	route := func(pattern string, handler http.Handler, parameters ...string) {
		mux.Handle(pattern, taking(handler, parameters...))
	}
	route("GET /api/runs", api(s.listRuns), "flow", "state", "user", "q", "offset", "limit")
	route("GET /api/runs/{run}", ofRun(s, s.describeRun))
	route("GET /api/runs/{run}/step", ofRun(s, s.describeStep), "path", "state", "offset", "limit")
	route("GET /api/runs/{run}/attempts", ofRun(s, listAttempts), "path", "state", "offset", "limit")
	route("GET /api/runs/{run}/timeline", ofRun(s, drawTimeline), "path")
	route("GET /api/runs/{run}/logs/{attempt}", api(s.readLog), "from")
	route("GET /api/workers", api(s.listWorkers))
	route("GET /api/schedules", api(func(*http.Request) (serve.Status, error) { return s.Server.Status(), nil }))
	route("POST /api/runs/{run}/cancel", api(s.cancel))
	route("POST /api/runs/{run}/resume", api(s.resume))
	route("POST /api/flows/{flow}/run", api(s.runNow))
	return guard(config.Token, mux)
}

// health says nothing of the flows, for it needs no token.
func (s *site) health(w http.ResponseWriter, _ *http.Request) {
	status := s.Server.Status()
	healthy := time.Since(status.Passed) < stalledAfter
	for _, f := range status.Flows {
		healthy = healthy && f.Error == ""
	}
	if !healthy {
		http.Error(w, "schedules are not being fired: see the server's log", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// statusError is an error with its HTTP status.
type statusError struct {
	status int
	error
}

func refuse(status int, message string) error { return statusError{status, errors.New(message)} }

func api[T any](answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if value, err := answer(r); err != nil {
			writeError(w, err)
		} else {
			writeJSON(w, http.StatusOK, value)
		}
	}
}

// ofRun answers from the picture of the run in the path.
func ofRun[T any](s *site, answer func(*http.Request, *picture) (T, error)) http.HandlerFunc {
	return api(func(r *http.Request) (encoded json.RawMessage, err error) {
		id, err := s.runID(r)
		if err != nil {
			return nil, err
		}
		// The answer shares maps with the picture, so it is encoded while that is held.
		err = s.pictures.with(r.Context(), id, func(p *picture) error {
			value, err := answer(r, p)
			if err == nil {
				encoded, err = json.Marshal(value)
			}
			return err
		})
		return encoded, err
	})
}

func (s *site) runID(r *http.Request) (string, error) {
	id := r.PathValue("run")
	if !layout.IsName(id) {
		return "", &journal.UnknownRunError{Run: id, Root: s.Root}
	}
	return id, nil
}

func writeError(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	if known, ok := errors.AsType[statusError](err); ok {
		status = known.status
	} else if errors.Is(err, fs.ErrNotExist) {
		status = http.StatusNotFound
	}
	writeJSON(w, status, map[string]string{"error": err.Error()})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only if the client has gone.
}

// number reads a query parameter that is a whole number.
func number(r *http.Request, name string, fallback int) (int, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, refuse(http.StatusBadRequest, fmt.Sprintf("%s=%s: give a whole number, 0 or more", name, text))
	}
	return n, nil
}

// The sizes of a page of a list.
const (
	defaultLimit = 50
	maxLimit     = 1000
)

// paging says which part of a list an answer holds.
type paging struct {
	Offset int `json:"offset"`
	Limit  int `json:"limit"`
	Total  int `json:"total"`
}

func pagingOf(r *http.Request) (p paging, err error) {
	if p.Offset, err = number(r, "offset", 0); err != nil {
		return p, err
	}
	p.Limit, err = number(r, "limit", defaultLimit)
	p.Limit = min(p.Limit, maxLimit)
	return p, err
}

// next counts one more entry of the list, and reports whether it is on the page.
func (p *paging) next() bool {
	p.Total++
	return p.Total > p.Offset && p.Total-p.Offset <= p.Limit
}
