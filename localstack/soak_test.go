//go:build soak

package localstack

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/infra"
)

// Parts here are too large to travel in messages, so every commit completes uploads.
const soakFlow = `
steps:
  - name: count
    input: s3://BUCKET/in
    split: {max: 100KB}
    mapper: sleep 0.2; awk '{ print $1 % 20011 "\t" $1 } END { print "reporter:counter:soak,lines," NR > "/dev/stderr" }'
    reducer: sum
    reducers: 3
  - {name: rounds, loop: {max: 2}, mapper: cat, reducer: sleep 0.2; cat, reducers: 2}
  - {name: copy, fleet: default, output: s3://BUCKET/out, if_exists: overwrite, run: 'cp "$JOBFLOW_INPUT"/* "$JOBFLOW_OUTPUT"'}
`

// TestSoak kills workers and coordinators at random, in run after run, and then looks for leaks.
func TestSoak(t *testing.T) {
	s := newSite(t)
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK_TIME"), "2m"))
	s.check(err)
	var numbers strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&numbers, i)
	}
	s.write("s3://BUCKET/in/numbers", numbers.String())
	s.write("flow.yaml", soakFlow)
	want := s.answerIn("s3://BUCKET/out", s.local().run("flow.yaml"))

	// The workers share one host, so that each must clear what a killed one left there.
	host := t.TempDir()
	s = s.with("JOBFLOW_CACHE=" + host)
	workerArgs := []string{"--slots", "2", "--lease", "2s"}
	workers := s.workers(3, workerArgs...)
	random, runs, kills := rand.New(rand.NewPCG(1, 0)), 0, 0
	for deadline := time.Now().Add(length); time.Now().Before(deadline); runs++ {
		detached := runs%2 == 1
		submitter := s.start("run", "flow.yaml", "--lease", "2s", fmt.Sprintf("--detach=%t", detached))
		submitter.says(map[bool]string{true: "submitted", false: "started"}[detached])
		for range 1 + random.IntN(4) {
			time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
			if kills++; !detached && random.IntN(2) == 0 {
				submitter.kill()
				submitter = s.start("resume", "last", "--lease", "2s")
			} else {
				victim := random.IntN(len(workers))
				workers[victim].kill()
				workers[victim] = s.worker(workerArgs...)
			}
		}
		submitter.exits(0)
		s.same(want, s.answerIn("s3://BUCKET/out", s.exits(0, "status", "last", "--watch", "--json").run()))
	}
	t.Logf("%d runs, %d kills", runs, kills)

	s.await("every run's head says that it has succeeded", func() bool {
		heads := decode[[]client.Head](s.exits(0, "list", "--json", "--limit", "0", "--state", string(flow.Succeeded)))
		return len(heads) == runs
	})
	for _, worker := range workers {
		worker.stop()
	}
	s.worker().stop()
	// A coordinator that is killed between a run's end and its tidying up leaves that to gc.
	t.Log(s.exits(0, "gc").stdout())
	s.wantNoLeaks(host)
}

func (s *site) wantNoLeaks(host string) {
	queues, err := s.queues.List(s.Context(), s.root.ResultQueuePrefix())
	s.check(err)
	uploads, err := infra.Gather(s.store.Uploads(s.Context(), s.bucket))
	s.check(err)
	folders, _ := filepath.Glob(filepath.Join(host, "work", "*"))
	if scratch := s.objects(s.root.Join("scratch")); len(queues)+len(uploads)+len(scratch)+len(folders) > 0 {
		s.Errorf("left behind: queues %v, uploads %v, scratch data %v, folders %v", queues, uploads, scratch, folders)
	}
	s.await("no process of the test is left", func() bool {
		environments, _ := filepath.Glob("/proc/[0-9]*/environ")
		for _, file := range environments {
			if data, _ := os.ReadFile(file); strings.Contains(string(data), "\x00SITE="+s.dir+"\x00") {
				return false
			}
		}
		return true
	})
}

// mount puts a small file system of its own at a folder of the site. It needs root.
func (s *site) mount(name, options string) string {
	dir := filepath.Join(s.dir, name)
	s.check(os.MkdirAll(dir, 0o755))
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", options, "tmpfs", dir).CombinedOutput(); err != nil {
		s.Fatalf("cannot mount a test file system: %s", output)
	}
	s.Cleanup(func() { _ = exec.Command("umount", "--lazy", dir).Run() })
	return dir
}

func (s *site) remount(dir, options string) {
	s.check(exec.Command("mount", "-o", "remount,"+options, dir).Run())
}

func TestSoakFullAndReadOnlyDisks(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, disk, before, cause string }{
		{"full output", "disk", "size=1m", "is full"},
		{"full root", "root", "size=1m", "is full"},
		{"read-only output", "disk", "ro", "read-only"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t)
			s = s.with("JOBFLOW_ROOT="+filepath.Join(s.dir, "root"), "JOBFLOW_CACHE=")
			disk := s.mount(c.disk, "size=100m")
			s.write("flow.yaml", "params: {lines: 3}\nsteps: [{name: sort, input: flow.yaml, output: disk/out, if_exists: overwrite,\n"+
				"  mapper: seq $JOBFLOW_PARAM_LINES, reducer: identity}]")
			s.run("flow.yaml")
			s.remount(disk, c.before)
			failed := s.start("run", "flow.yaml", "--param", "lines=1000000")
			failed.says(c.cause)
			<-failed.done
			if files := s.tree("disk"); failed.command.ProcessState.Success() || len(files) != 2 || files["out/part-00000"] != "1\n2\n3\n" {
				t.Fatalf("after %v the disk holds %.200q", failed.command.ProcessState, files)
			}
			s.remount(disk, "rw,size=100m")
			if failed.command.ProcessState.ExitCode() == 1 {
				s.exits(0, "resume", "last")
			} else {
				s.run("flow.yaml", "--param", "lines=1000000")
			}
			if lines := strings.Count(s.read("disk/out/part-00000"), "\n"); lines != 1_000_000 {
				t.Errorf("the output has %d lines", lines)
			}
		})
	}
}
