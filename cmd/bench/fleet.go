package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/localstack/faultproxy"
	"github.com/jobflow/jobflow/localstack/standin"
)

// A fleet is a number of worker processes, and the time added to each request.
type fleet struct {
	workers, slots int
	latency        time.Duration
}

// onFleet moves a contender to one worker that has all the cores.
func onFleet(c contender, latency time.Duration) contender {
	c.name, c.fleet = "fleet-"+c.name, fleet{workers: 1, slots: cores(), latency: latency}
	return c
}

// A site is a fresh bucket and a warm fleet, for one turn. A nil one is a local turn's.
type site struct {
	store   infra.Store
	bucket  string
	proxy   *faultproxy.Proxy
	workers []*exec.Cmd
	dismiss context.CancelFunc
}

// open uploads the input, starts the workers, and returns a shell that uses them.
func (s *site) open(sh *shell, c contender, in string) (*shell, error) {
	// Never fill a server that the user's environment names.
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_SQS"} {
		os.Unsetenv(name)
	}
	server := standin.New()
	bucket, err := server.NewBucket(sh.ctx)
	if err != nil {
		return nil, err
	}
	s.store, s.bucket = server.Store(), "s3://"+bucket
	if c.input.lines != nil {
		if err := s.upload(sh.ctx, in); err != nil {
			return nil, err
		}
	}
	if c.fleet.latency > 0 {
		if s.proxy, err = faultproxy.New(server.URL, server.SQSURL, 1, faultproxy.Faults{Latency: c.fleet.latency}); err != nil {
			return nil, err
		}
		server = server.Via(s.proxy.URL)
	}
	sh = sh.with(server.Env()...).with("JOBFLOW_ROOT="+s.bucket+"/root", "IN="+s.bucket+"/data/in", "OUT="+s.bucket+"/data/out")
	return sh, s.hire(sh, c.fleet)
}

func (s *site) hire(sh *shell, f fleet) error {
	crew := *sh
	crew.ctx, s.dismiss = context.WithCancel(sh.ctx)
	for range f.workers {
		worker := crew.command(fmt.Sprintf(`exec "$JOBFLOW" worker --slots %d --idle-exit 1h 2>> state/workers.log`, f.slots))
		if err := worker.Start(); err != nil {
			return err
		}
		s.workers = append(s.workers, worker)
	}
	_, err := sh.run(fmt.Sprintf(`until (( $("$JOBFLOW" workers | wc -l) > %d )); do
	(( SECONDS < 60 )) || { echo "the workers did not start" | cat state/workers.log - >&2; exit 1; }
	sleep 0.05
done
echo 'steps: [{name: warm, run: "true", fleet: default}]' > state/warm.yaml
"$JOBFLOW" run state/warm.yaml`, f.workers))
	return err
}

func (s *site) upload(ctx context.Context, folder string) error {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		if err != nil {
			return err
		} else if _, err := s.store.Put(ctx, s.bucket+"/data/in/"+entry.Name(), content, infra.Write{}); err != nil {
			return err
		}
	}
	return err
}

// download copies the result to a local folder.
func (s *site) download(ctx context.Context, folder string) error {
	if s == nil {
		return nil
	} else if err := os.Mkdir(folder, 0o777); err != nil {
		return err
	}
	for object, err := range s.store.List(ctx, s.bucket+"/data/out", infra.Listing{}) {
		if err != nil {
			return err
		} else if err := s.fetch(ctx, object.Path, filepath.Join(folder, path.Base(object.Path))); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) fetch(ctx context.Context, from, to string) error {
	body, _, err := s.store.Open(ctx, from, infra.Range{})
	if err != nil {
		return err
	}
	defer body.Close()
	file, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, body)
	return errors.Join(err, file.Close())
}

// peakMemory is that of the largest worker.
func (s *site) peakMemory() (peak uint64) {
	if s == nil {
		return 0
	}
	for _, worker := range s.workers {
		peak = max(peak, peakMemory(worker.Process.Pid))
	}
	return peak
}

// close ends the workers and empties the bucket, which lives in this process's memory.
func (s *site) close() error {
	if s == nil || s.store == nil {
		return nil
	}
	if s.dismiss != nil {
		s.dismiss()
	}
	for _, worker := range s.workers {
		// Having been told to end, it reports that as an error.
		_ = worker.Wait()
	}
	if s.proxy != nil {
		s.proxy.Close()
	}
	defer debug.FreeOSMemory()
	ctx := context.Background()
	return errors.Join(s.store.DeleteFolder(ctx, s.bucket+"/data"), s.store.DeleteFolder(ctx, s.bucket+"/root"))
}
