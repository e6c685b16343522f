package localstack

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/localstack/faultproxy"
)

// moment is a point in a process's life, known by a request that it makes.
type moment struct {
	operation, inKey string
	// inMessage, if set, is text in one of the messages that the request sends.
	inMessage string
	// nth counts from 1, which is the default.
	nth int64
	// fate is what becomes of that request. By default it is never passed on.
	fate faultproxy.Fate
}

// when does something at a moment, while the request waits. The site should be apart.
func (s *site) when(m moment, act func()) (reached func() bool) {
	var matches atomic.Int64
	var done atomic.Bool
	s.proxy.SetHook(func(_ context.Context, r faultproxy.Request) faultproxy.Fate {
		if !r.Matches(m.operation, m.inKey) || !strings.Contains(strings.Join(r.Messages, ""), m.inMessage) || matches.Add(1) != max(m.nth, 1) {
			return faultproxy.Chance
		}
		act()
		done.Store(true)
		return cmp.Or(m.fate, faultproxy.Cut)
	})
	return done.Load
}

// at starts a process, and does something to it at a moment.
func (s *site) at(m moment, act func(*process), args ...string) (p *process, reached func() bool) {
	s.Helper()
	started := make(chan *process, 1)
	reached = s.when(m, func() { act(<-started) })
	p = s.start(args...)
	started <- p
	return p, reached
}

// isTidy waits until there is no scratch data, result queue or pending upload. A worker
// whose attempt has lost may clear up after the run has ended.
func (s *site) isTidy() {
	s.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			s.Logf("left behind: %q", left)
		}
	}()
	s.await("nothing is left behind", func() bool {
		var err error
		left, err = s.queues.List(s.Context(), s.root.ResultQueuePrefix())
		s.check(err)
		for _, object := range s.objects(s.root.Join("scratch")) {
			left = append(left, object.Path)
		}
		for upload, err := range s.store.Uploads(s.Context(), s.bucket) {
			s.check(err)
			left = append(left, "an upload to "+upload.Path)
		}
		return len(left) == 0
	})
}

// lines returns the lines of a file in the site's folder.
func (s *site) lines(name string) []string {
	return strings.FieldsFunc(s.read(name), func(r rune) bool { return r == '\n' })
}

func (s *site) awaitLines(name string, count int) {
	s.Helper()
	s.await(fmt.Sprintf("%s has %d lines", name, count), func() bool { return len(s.lines(name)) >= count })
}

// untilGo is a shell command that waits until the test writes the file go, or has ended.
const untilGo = `while [ -d "$SITE" ] && [ ! -e "$SITE/go" ]; do sleep 0.2; done`

// runIDs returns the ids of the root's runs, newest first.
func (s *site) runIDs() (ids []string) {
	s.Helper()
	for _, head := range decode[[]journal.Head](s.exits(0, "list", "--json")) {
		ids = append(ids, head.ID)
	}
	return ids
}

// attempts returns the attempts of a run that are in a state.
func attempts(run *history.Run, state flow.State) (found []*history.Attempt) {
	for step := range run.All() {
		if step.Job != nil {
			found = append(found, step.Job.Attempts...)
		}
	}
	return slices.DeleteFunc(found, func(a *history.Attempt) bool { return a.State != state })
}

// awaitDetached returns a detached run once it has ended. kumo brings a hidden message back
// only when a poll wakes, so this wakes the fleet's now and then with a run that is not there.
func (s *site) awaitDetached(id, fleet string) *history.Run {
	s.Helper()
	nudge, err := task.Encode(task.Handover{Run: "none"})
	s.check(err)
	nudged, kumo := time.Now(), os.Getenv("AWS_ENDPOINT_URL")+os.Getenv("AWS_ENDPOINT_URL_SQS") == ""
	s.await("the run has ended", func() bool {
		if kumo && time.Since(nudged) > time.Second {
			nudged = time.Now()
			s.check(s.queues.Queue(s.root.DetachedQueue(fleet)).Send(s.Context(), nudge))
		}
		head, err := journal.ReadHead(s.Context(), s.store, s.root, id)
		s.check(err)
		return head.State.Ended()
	})
	return s.history(id)
}

// contains checks that a text has each of some parts.
func (s *site) contains(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, s.expand(part)) {
			s.Errorf("%q is not in:\n%.2000s", part, text)
		}
	}
}

// fill writes files of numbers into a folder. Together they have each key ten times.
func (s *site) fill(folder string, files, keys int) {
	s.Helper()
	texts := make([]strings.Builder, files)
	for line := range 10 * keys {
		fmt.Fprintf(&texts[line*files/(10*keys)], "%x\t%d\n", uint64(line%keys)*0x9e3779b97f4a7c15, line)
	}
	for i := range texts {
		s.write(infra.Join(s.expand(folder), fmt.Sprintf("%03d.tsv", i)), texts[i].String())
	}
}

// awaitDeath waits until a task's process has ended, whether or not anything has reaped it.
func (s *site) awaitDeath(pid string) {
	s.Helper()
	s.await("process "+pid+" has ended", func() bool {
		number, err := strconv.Atoi(pid)
		s.check(err)
		stat, _ := os.ReadFile("/proc/" + pid + "/stat")
		return syscall.Kill(number, 0) != nil || strings.Contains(string(stat), ") Z ")
	})
}
