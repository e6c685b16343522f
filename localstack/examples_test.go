package localstack

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/localstack/faultproxy"
)

// forEachExample runs a test once per example, on a site whose folder holds a copy of it.
func forEachExample(t *testing.T, test func(s *site)) {
	t.Parallel()
	files, _ := filepath.Glob("../examples/*/flow.yaml")
	if len(files) == 0 {
		t.Fatal("no examples were found")
	}
	for _, file := range files {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			s := newSite(t)
			s.check(os.CopyFS(s.dir, os.DirFS(filepath.Dir(file))))
			s.check(os.RemoveAll(filepath.Join(s.dir, "out")))
			test(s)
		})
	}
}

// exampleArgs runs an example at a time when all of its schedules have something to do.
var exampleArgs = []string{"flow.yaml", "--at", "2027-01-02T00:00:00Z"}

// answer is what must not depend on the engine, or on what went wrong on the way.
type answer struct {
	Files    map[string]string
	Counters map[string]flow.Counters
}

// takeAnswer reads a run's answer from the local folder out, and removes that.
func (s *site) takeAnswer(run *history.Run) answer {
	s.Helper()
	a := s.answerIn("out", run)
	s.check(os.RemoveAll(filepath.Join(s.dir, "out")))
	return a
}

func (s *site) answerIn(folder string, run *history.Run) answer {
	s.Helper()
	a := answer{Files: s.tree(folder), Counters: map[string]flow.Counters{}}
	for step := range run.All() {
		a.Counters[step.Path] = step.Counters
	}
	if len(a.Files) == 0 {
		s.Fatalf("the run wrote nothing to %s", folder)
	}
	return a
}

func (s *site) same(want, got answer) {
	s.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("the answers differ (-want +got):\n%.3000s", diff)
	}
}

func TestExamplesGiveTheLocalAnswerOnAFleet(t *testing.T) {
	forEachExample(t, func(s *site) {
		want := s.takeAnswer(s.local().run(exampleArgs...))
		s.workers(3, "--slots", "2")
		s.same(want, s.takeAnswer(s.run(exampleArgs...)))
		s.isTidy()
	})
}

// storm is every fault that the proxy knows.
var storm = faultproxy.Faults{
	Error: 0.03, Throttle: 0.03, LoseReply: 0.03, CutBody: 0.03, Duplicate: 0.2, Delay: 0.2, Drop: 0.02, Reorder: true,
}

// In the storm, the first worker to claim a task is killed, the next is frozen, and the
// coordinator is killed at its next write of the journal.
func TestExamplesSurviveEverythingAtOnce(t *testing.T) {
	forEachExample(t, func(s *site) {
		want := s.takeAnswer(s.local().run(exampleArgs...))
		killed, frozen, desk := s.apart(), s.apart(), s.apart()
		for _, through := range []*site{s, killed, frozen, desk} {
			through.proxy.SetFaults(storm)
		}
		claim := moment{operation: "PutObject", inKey: "/claims/", fate: faultproxy.Pass}
		victim, _ := killed.at(claim, (*process).kill, "worker", "--lease", "1s", "--slots", "1")
		sleeper, asleep := frozen.at(claim, (*process).freeze, "worker", "--lease", "1s", "--slots", "1")
		sleeper.says("waiting for tasks")
		coordinator := desk.start(append([]string{"run"}, exampleArgs...)...)
		s.await("both workers are lost, or the flow needed neither", func() bool { return victim.ended() && asleep() || coordinator.ended() })
		desk.when(moment{operation: "PutObject", inKey: "/journal/"}, coordinator.kill)
		s.workers(3, "--lease", "1s", "--slots", "1")
		s.await("the coordinator has ended", coordinator.ended)
		s.same(want, s.takeAnswer(s.exits(0, "resume", "last", "--json").run()))

		frozen.proxy.SetFaults(faultproxy.Faults{})
		sleeper.thaw()
		sleeper.stop()
		s.isTidy()
	})
}
