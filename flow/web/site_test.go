package web_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow/client"
)

// site is a real server on loopback, over a copy of the flows in testdata.
type site struct {
	*testing.T
	url, dir string
}

func startSite(t *testing.T) *site {
	s := &site{T: t, dir: t.TempDir()}
	s.check(os.CopyFS(s.dir, os.DirFS("testdata/flows")))
	root, err := client.Open(t.Context(), client.Options{Root: t.TempDir(), Slots: 4})
	s.check(err)
	logged, log := io.Pipe()
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() {
		stopped <- root.Serve(ctx, client.Serving{
			Paths: []string{s.dir}, Listen: "127.0.0.1:0", Scheduling: client.Scheduling{Log: slog.New(slog.NewJSONHandler(log, nil))},
		})
		log.Close()
	}()
	t.Cleanup(func() {
		stop()
		s.check(<-stopped)
		root.Close()
	})
	for lines := bufio.NewScanner(logged); s.url == "" && lines.Scan(); {
		var line struct{ URL string }
		s.check(json.Unmarshal(lines.Bytes(), &line))
		s.url = line.URL
	}
	go func() { _, _ = io.Copy(io.Discard, logged) }()
	return s
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) touch(name string) { s.check(os.WriteFile(filepath.Join(s.dir, name), nil, 0o600)) }

func (s *site) call(method, path, body string) (status int, text string) {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	s.check(err)
	response, err := http.DefaultClient.Do(request)
	s.check(err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	s.check(err)
	return response.StatusCode, string(data)
}

func (s *site) runNow(flow string) (id string) {
	s.Helper()
	status, text := s.call(http.MethodPost, "/api/flows/"+flow+"/run", "")
	var started struct{ ID string }
	if s.check(json.Unmarshal([]byte(text), &started)); status != http.StatusOK {
		s.Fatalf("%s did not start: %s", flow, text)
	}
	return started.ID
}

// await asks until the answer holds every one of some texts.
func (s *site) await(path string, wanted ...string) string {
	s.Helper()
	return s.awaitCall(http.MethodGet, path, wanted...)
}

func (s *site) awaitCall(method, path string, wanted ...string) string {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		_, text := s.call(method, path, "")
		if missing := firstMissing(text, wanted); missing == "" {
			return text
		} else if time.Now().After(deadline) {
			s.Fatalf("%s still lacks %s:\n%s", path, missing, text)
		}
	}
}

func firstMissing(text string, wanted []string) string {
	for _, part := range wanted {
		if !strings.Contains(text, part) {
			return part
		}
	}
	return ""
}
