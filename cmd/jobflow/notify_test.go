package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFailedRunIsPostedAndItsURLKeptSecret(t *testing.T) {
	t.Parallel()
	posts := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- string(body)
	}))
	defer server.Close()
	dir := t.TempDir()
	text := "name: nightly\nnotify: {webhook_secret: HOOK}\nsteps: [{name: leak, run: 'echo \"to $HOOK\" >&2; exit 1'}]\n"
	if err := os.WriteFile(filepath.Join(dir, "flow.yaml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	run := func(hook string) string {
		command := exec.Command("bash", "-c", "jobflow run flow.yaml --root root; grep -r T0KEN root")
		command.Dir, command.Env = dir, append(os.Environ(), "HOOK="+hook)
		output, _ := command.CombinedOutput()
		return string(output)
	}
	if output := run(""); !strings.HasPrefix(output, "no notification will be sent: HOOK is not set") {
		t.Errorf("without the variable:\n%s", output)
	}
	if output := run(server.URL + "/T0KEN"); strings.Contains(output, "T0KEN") || !strings.Contains(output, "to ***") {
		t.Errorf("the URL is not masked:\n%s", output)
	}
	if len(posts) != 1 {
		t.Fatalf("%d posts, want 1", len(posts))
	} else if post := <-posts; !strings.Contains(post, `"text":"jobflow: nightly failed`) {
		t.Errorf("posted %s", post)
	}
}
