package web_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jobflow/jobflow/flow/web"
)

func TestALoop(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	run := "/api/runs/" + s.runNow("pagerank")
	s.await("/api/runs?state=succeeded&flow=pagerank", `"total":1`)
	s.await(run, `"params":{"damping":"0.85"}`, `"kind":"loop","state":"succeeded","needs":["links","pages"]`, `"8 rounds"`)
	s.await(run+"/step?path=rank", `{"name":"pagerank.moving","points":[[1,2328],`, `[8,0]]`, `"name":"seconds"`)
	s.await(run+"/step?path=rank%232", `"kind":"map-reduce"`, `"map_input_records":2`)
	s.await(run+"/step?path=pages&offset=10&limit=1", `"total":12,"steps":[{"name":"[11]"`)
	s.await(run+"/step?path=index", `"path":"index/swap","kind":"command","state":"succeeded","needs":["build"]`)
	s.await(run+"/step?path=pages&state=SUCCEEDED", `"total":12`)
	s.await(run+"/attempts?path=pages&state=SUCCEEDED", `"total":12`)
	s.await(run+"/step?path=pages&state=nope", "a step is pending, running, succeeded, failed, cancelled or skipped")
	s.await(run+"/step?path=index&limit=x", "whole number")
	s.await(run+"/step?path=rank%239", "has no step")
	s.await(run+"/timeline?path=pages", `"attempts":12`, `"row":2`)
	s.await("/metrics", `jobflow_runs{flow="pagerank",state="succeeded"} 1`, `jobflow_ticks_owed{flow="orders",step=""} 0`, `jobflow_last_success_duration_seconds{flow="pagerank"}`)
	s.await("/healthz", "ok")
}

func TestAFailureIsExplainedAndResumed(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	id := s.runNow("orders")
	run := "/api/runs/" + id
	s.await(run, `"failure_count":1`, "orders/b.txt", "not an amount", `"replay":"jobflow replay `+id+" task_")
	s.await("/api/runs?q=TOTALS", id)
	attempt := regexp.MustCompile(`attempt_\w+`).FindString(s.await(run+"/attempts", `"attempts":[{"id":"attempt_`, `"failed":1`))
	s.await(run+"/logs/"+attempt+"?from=4", `"text":"an amount: `)
	s.touch("mended")
	s.awaitCall(http.MethodPost, run+"/resume", `{"id":`)
	s.await("/api/runs?state=succeeded", id)
	s.awaitCall(http.MethodPost, run+"/resume", "succeeded already")
}

func TestARunIsCancelled(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	run := "/api/runs/" + s.runNow("training")
	s.await(run, `{"name":"etl","share":3,`)
	s.awaitCall(http.MethodPost, run+"/resume", "still running")
	s.awaitCall(http.MethodPost, run+"/cancel", `{"id":`)
	s.await("/api/runs", `"states":{"cancelled":1}`)

	for _, test := range []struct {
		method, path, body string
		status             int
		want               string
	}{
		{"POST", run + "/cancel", "", 409, "ended already"},
		{"GET", run + "/cancel", "", 405, "Not Allowed"},
		{"GET", run + "/step?path=nope", "", 404, "has no step"},
		{"GET", run + "/logs/..%2Fhead", "", 404, "does not exist"},
		{"GET", "/api/runs/..%2Fticks", "", 404, "there is no run"},
		{"GET", "/api/runs/nope", "", 404, "there is no run"},
		{"GET", "/api/runs?limit=-1", "", 400, "whole number"},
		{"GET", "/api/runs?state=nope", "", 400, "state=nope: a run is pending, running, succeeded, failed or cancelled"},
		{"GET", "/api/runs?state=skipped", "", 400, "a run is pending"},
		{"GET", "/api/runs?stat=failed", "", 400, "did you mean \\\"state"},
		{"GET", "/api/runs?state=failed&state=running", "", 400, "give state once"},
		{"GET", "/api/runs?state=%zz", "", 400, "invalid URL escape"},
		{"GET", "/api/workers?fleet=a", "", 400, "has no parameter"},
		{"GET", run + "/attempts?state=pending", "", 400, "an attempt is failed, running, succeeded or cancelled"},
		{"GET", run + "/attempts?path=nope", "", 404, "has no step"},
		{"GET", run + "/timeline?path=nope", "", 404, "has no step"},
		{"POST", "/api/flows/nope/run", "", 404, "has no flow"},
		{"POST", "/api/flows/pagerank/run", `{"param": {}}`, 400, "unknown field"},
		{"POST", "/api/flows/pagerank/run", `{"params": {"dampng": "1"}}`, 409, "damping"},
	} {
		if status, text := s.call(test.method, test.path, test.body); status != test.status || !strings.Contains(text, test.want) {
			t.Errorf("%s %s gave %d %s", test.method, test.path, status, text)
		}
	}
}

func TestARefusedTickIsAFailedRunAndIsNotified(t *testing.T) {
	posts := make(chan string, 100)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct{ Text string }
		_ = json.NewDecoder(r.Body).Decode(&message)
		posts <- message.Text
	}))
	t.Cleanup(hook.Close)
	t.Setenv("HOOK", hook.URL)
	s := startSite(t)
	s.check(os.WriteFile(filepath.Join(s.dir, "late.yaml"),
		[]byte("schedule: '@every 1s'\nnotify: {webhook_secret: HOOK}\nsteps: [{name: read, input: absent.txt, mapper: cat}]"), 0o600))
	for range 2 {
		if text := <-posts; !strings.Contains(text, "absent.txt") {
			t.Errorf("the notification says %q", text)
		}
	}
	s.await("/api/runs?flow=late&state=failed", `"error":"read: `, "absent.txt")
}

func TestGuard(t *testing.T) {
	const basic = "Basic bWU6c2VzYW1l" // me:sesame
	for _, test := range []struct {
		token, method, host, path, header, value string
		want                                     int
	}{
		{"", "GET", "localhost:8780", "/", "", "", 200},
		{"", "GET", "[::1]:8780", "/page/app.js", "", "", 200},
		{"", "GET", "other.example:8780", "/api/runs", "", "", 403},
		{"", "GET", "localhost.other.example", "/", "", "", 403},
		{"", "GET", "127.0.0.1.other.example", "/metrics", "", "", 403},
		{"", "POST", "localhost", "/api/flows/f/run", "Origin", "http://other.example", 403},
		{"", "POST", "localhost:8780", "/api/flows/f/run", "Origin", "http://localhost:3000", 403},
		{"", "POST", "localhost", "/api/flows/f/run", "Sec-Fetch-Site", "cross-site", 403},
		{"", "POST", "localhost", "/api/flows/f/run", "Origin", "http://localhost", 200},
		{"sesame", "GET", "jobs.example", "/", "", "", 401},
		{"sesame", "GET", "localhost", "/metrics", "", "", 401},
		{"sesame", "GET", "jobs.example", "/api/runs", "Authorization", "Bearer sesam", 401},
		{"sesame", "GET", "jobs.example", "/api/runs", "Authorization", "Bearer sesame", 200},
		{"sesame", "GET", "jobs.example", "/", "Authorization", basic, 200},
		{"sesame", "GET", "jobs.example", "/healthz", "", "", 200},
	} {
		request, response := httptest.NewRequest(test.method, "http://"+test.host+test.path, nil), httptest.NewRecorder()
		if test.header != "" {
			request.Header.Set(test.header, test.value)
		}
		config := newArchive(t).config()
		config.Token = test.token
		web.Handler(config).ServeHTTP(response, request)
		if response.Code != test.want || !strings.HasPrefix(response.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%+v gave %d %v", test, response.Code, response.Header())
		}
	}
}

func TestOnlyLoopbackGoesWithoutAToken(t *testing.T) {
	for address, open := range map[string]bool{
		"127.0.0.1:1": true, "localhost:1": true, "[::1]:1": true, ":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "jobs.example:1": false,
	} {
		if without, with := web.CheckAddress(address, ""), web.CheckAddress(address, "sesame"); (without == nil) != open || with != nil {
			t.Errorf("%s: %v, and with a token %v", address, without, with)
		}
	}
}
