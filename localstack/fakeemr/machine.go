package fakeemr

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/process"
)

// awsTool is `aws s3 cp` between one object and a file or "-". This server does the work.
const awsTool = `#!/usr/bin/env bash
[ "$1 $2" = 's3 cp' ] || { echo "aws $*: only s3 cp is here" >&2; exit 2; }
from=${*: -2:1} to=${*: -1}
case $from in
  s3://*) exec curl -qsSf --noproxy '*' -H "X-Location: $from" -o "$to" "$FAKE_EMR_URL/object" ;;
  *) exec curl -qsSf --noproxy '*' -H "X-Location: $to" -H Expect: -T "$from" "$FAKE_EMR_URL/object" ;;
esac
`

func (s *Server) tools() string { return filepath.Join(s.dir, "bin") }

func (s *Server) installTools() error {
	if err := os.Mkdir(s.tools(), 0o700); err != nil {
		return err
	}
	for name, script := range map[string]string{"aws": awsTool, "hadoop-streaming": "#!/bin/sh\nexec jobflow streaming \"$@\"\n"} {
		if err := os.WriteFile(filepath.Join(s.tools(), name), []byte(script), 0o700); err != nil {
			return err
		}
	}
	return nil
}

// run runs a command on a cluster's one machine, whose folder holds all that it writes.
func (s *Server) run(ctx context.Context, c *cluster, args []string) error {
	env := slices.Concat(os.Environ(), s.config.Env)
	env = append(env, "PATH="+s.tools()+":"+process.Getenv(env, "PATH"), "FAKE_EMR_URL="+s.URL,
		"JOBFLOW_ROOT="+filepath.Join(c.dir, "root"), "XDG_CACHE_HOME="+c.dir, "XDG_STATE_HOME="+c.dir, "TMPDIR="+c.dir)
	_, err := process.Run(ctx, process.Spec{Name: args[0], Command: flow.Command{Args: args}, Dir: c.dir, Env: env, Stdout: io.Discard})
	return err
}

// locationOf refuses local paths, which a store would serve too.
func locationOf(w http.ResponseWriter, r *http.Request) (string, bool) {
	location := r.Header.Get("X-Location")
	if !infra.IsRemote(location) {
		http.Error(w, "not on S3", http.StatusBadRequest)
	}
	return location, infra.IsRemote(location)
}

func (s *Server) serveDownload(w http.ResponseWriter, r *http.Request) {
	location, ok := locationOf(w, r)
	if !ok {
		return
	}
	data, _, err := infra.ReadAll(r.Context(), s.config.Store, location)
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	_, _ = w.Write(data) // curl notices a short body.
}

func (s *Server) serveUpload(w http.ResponseWriter, r *http.Request) {
	location, ok := locationOf(w, r)
	if !ok {
		return
	}
	data, err := io.ReadAll(r.Body)
	if err == nil {
		_, err = s.config.Store.Put(r.Context(), location, data, infra.Write{})
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}
