package localstack

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/localstack/faultproxy"
)

func TestTasksThatOutlastTheLeaseRunOnce(t *testing.T) {
	s := newSite(t)
	s.write("flow.yaml", `steps: [{name: long, each: {range: 5}, fleet: default, run: 'echo $JOBFLOW_ITEM >> $SITE/ran; sleep $((JOBFLOW_ITEM < 5 ? 20 : 0))'}]`)
	// A busy machine can stall for seconds, which a shorter lease would rightly take for a loss.
	s.workers(2, "--slots", "2", "--lease", "8s")
	s.run("flow.yaml")
	if ran := s.lines("ran"); len(ran) != 5 {
		t.Errorf("these ran: %q", ran)
	}
}

func TestDeliveringEveryMessageTwiceChangesNothing(t *testing.T) {
	c := newCrash(t)
	c.proxy.SetFaults(faultproxy.Faults{Duplicate: 1, MaxDelay: 20 * time.Millisecond})
	c.workers(3, "--slots", "2")
	run := c.run("flow.yaml")
	c.inspect(run.ID)
	c.finished(run)
}

// held is a flow whose one task notes its process, and waits the first time that it runs.
// It may fail only once, so it shows that a lost worker is no failure.
const held = `
steps:
  - name: held
    fleet: default
    attempts: 1
    output: s3://BUCKET/out
    run: |
      echo $$ >> $SITE/pids
      seq 10000 | sed "s/$/ $WORKER/" > $JOBFLOW_OUTPUT/part-00000
      if [ $WORKER = first ]; then ` + untilGo + `; fi
`

// interrupt runs held, does something to the worker that has the task, and checks that another finishes it.
func (s *site) interrupt(lease string, act func(*process)) (first *process) {
	s.write("flow.yaml", held)
	first = s.with("WORKER=first").worker("--lease", lease, "--slots", "1")
	coordinator := s.start("run", "flow.yaml")
	s.awaitLines("pids", 1)
	id := s.runIDs()[0]
	s.await("the journal has the attempt", func() bool { return len(attempts(s.history(id), flow.Running)) == 1 })
	act(first)
	s.with("WORKER=second").worker()
	coordinator.exits(0)
	s.contains(s.tree("s3://BUCKET/out")["part-00000"], "10000 second")
	return first
}

func TestAStoppedWorkerHandsItsTaskBackWithoutWaitingForTheLease(t *testing.T) {
	s := newSite(t)
	s.interrupt("10m", (*process).stop)
	s.awaitDeath(s.lines("pids")[0])
	s.isTidy()
}

func TestAKilledWorkersTaskEndsAndRunsElsewhere(t *testing.T) {
	s := newSite(t)
	s.interrupt("2s", (*process).kill)
	s.awaitDeath(s.lines("pids")[0])
	if lost := attempts(s.history(s.runIDs()[0]), flow.Failed); len(lost) == 0 || lost[0].Failure.Class != task.Lost {
		t.Errorf("the attempts that failed are %+v", lost)
	}
	s.isTidy()
}

func TestAFrozenWorkerThatWakesCannotReplaceTheWinner(t *testing.T) {
	s := newSite(t)
	first := s.interrupt("2s", (*process).freeze)
	s.write("go", "")
	s.awaitDeath(s.lines("pids")[0])
	first.thaw()
	first.says("task handed back")
	s.contains(s.tree("s3://BUCKET/out")["part-00000"], "10000 second")
	s.isTidy()
}

func TestAStragglerIsOvertaken(t *testing.T) {
	s := newSite(t)
	s.fill("in", 3, 10)
	s.write("map.sh", `case $mapreduce_task_attempt_id in *_m_000002_0) echo $$ >> $SITE/pids; `+untilGo+"; esac; cat")
	s.write("flow.yaml", "steps: [{name: a, input: in, files: [map.sh], mapper: sh map.sh, reducer: count, output: out}]")
	s.workers(2, "--slots", "1")
	got := s.takeAnswer(s.run("flow.yaml"))
	s.awaitDeath(s.lines("pids")[0])
	s.isTidy()
	s.write("go", "")
	s.same(s.takeAnswer(s.local().run("flow.yaml")), got)
}

func TestOneBadSplitStopsAfterItsAttemptsAndIsNamed(t *testing.T) {
	s := newSite(t)
	s.fill("in", 100, 10)
	s.write("map.sh", `case $mapreduce_map_input_file in */057.tsv) echo >> $SITE/failed; echo bad record >&2; exit 3; esac`)
	s.write("flow.yaml", `
properties: {mapreduce.map.speculative: false}
steps: [{name: a, input: in, files: [map.sh], mapper: '. ./map.sh', reducer: sum, attempts: 3, output: out}]`)
	s.workers(3, "--slots", "1")
	failed := s.exits(1, "run", "flow.yaml")
	s.contains(failed.stderr(), "in/057.tsv", "exited with code 3", "after 3 attempts", "bad record")
	if times := len(s.read("failed")); times != 3 {
		t.Errorf("it was tried %d times", times)
	}
}

func TestMalformedMessagesAreSetAside(t *testing.T) {
	s := newSite(t)
	s.write("flow.yaml", "steps: [{name: a, fleet: default, run: 'true'}]")
	worker := s.worker()
	const attempt = `"attempt":{"job":"j","kind":"c"}`
	malformed := []string{
		"not JSON", `{"body":{}}`, `{"format":1,"body":{"run":"../up"}}`,
		`{"format":1,"body":{"run":"r","user":"u",` + attempt + `,"claim":"../head"}}`,
		`{"format":1,"body":{"run":"r","user":"u",` + attempt + `,"then":[{` + attempt + `,"crate":"../up"}]}}`,
	}
	for _, text := range append(malformed, `{"format":99}`) {
		s.check(s.queues.Queue(s.root.TaskQueue("default")).Send(s.Context(), []byte(text)))
	}
	worker.says("upgrade jobflow")
	s.run("flow.yaml")
	var dead []string
	s.await("all are set aside", func() bool {
		messages, err := s.queues.Queue(s.root.DeadLetterQueue()).Receive(s.Context(), 10, 0, time.Hour)
		s.check(err)
		for _, message := range messages {
			dead = append(dead, string(message.Body))
		}
		slices.Sort(dead)
		dead = slices.Compact(dead)
		return len(dead) >= len(malformed)
	})
	if !slices.Equal(dead, malformed) {
		t.Errorf("these were set aside: %q", dead)
	}
}

func bootstrapped(line2 string) string {
	return `
bootstrap:
  actions:
    - name: packages
      run: |
        echo "1 $WORKER" >> $SITE/lines
        ` + line2 + `
        echo "3 $WORKER" >> $SITE/lines
steps: [{name: a, each: {range: 6}, fleet: default, run: 'echo $WORKER >> $SITE/ran'}]`
}

func TestAFailedBootstrapKeepsAFlowOffAWorker(t *testing.T) {
	s := newSite(t)
	s.with("WORKER=bad").worker()
	s.write("flow.yaml", bootstrapped(`[ $WORKER = good ] || (echo no such package >&2; exit 7)`))
	name := decode[[]fleet.Worker](s.exits(0, "workers", "--json"))[0].ID
	s.contains(s.exits(1, "run", "flow.yaml").stderr(), name, "packages", "code 7", "no such package")
	if s.read("lines") != "1 bad\n" || s.read("ran") != "" {
		t.Fatalf("these lines ran: %q, and these tasks: %q", s.read("lines"), s.read("ran"))
	}

	s.with("WORKER=good").worker()
	s.run("flow.yaml")
	if s.read("ran") != strings.Repeat("good\n", 6) {
		t.Errorf("the tasks ran on %q", s.lines("ran"))
	}
}

func TestABootstrapRunsOnceUntilItChanges(t *testing.T) {
	s := newSite(t)
	s.with("WORKER=warm").worker("--slots", "4")
	for _, version := range []string{"a", "a", "b"} {
		s.write("flow.yaml", bootstrapped("echo "+version+" >> $SITE/versions"))
		s.run("flow.yaml")
	}
	if versions := s.read("versions"); versions != "a\nb\n" {
		t.Errorf("these ran: %q", versions)
	}
}

func TestLogsAndCausesOutliveTheWorkers(t *testing.T) {
	s := newSite(t)
	s.write("script", "#!/usr/bin/no-such-python\n")
	s.write("flow.yaml", `
files: [script]
steps:
  - {name: talk, fleet: default, run: 'echo said; echo muttered >&2'}
  - {name: timeout, fleet: default, needs: [talk], on_failure: continue, timeout: 1s, run: sleep 600}
  - {name: signal, fleet: default, needs: [talk], on_failure: continue, run: 'echo last words; kill -USR1 $$'}
  - {name: memory, fleet: default, needs: [talk], on_failure: continue, run: 'kill -KILL $$'}
  - {name: interpreter, fleet: default, needs: [talk], on_failure: continue, run: ./script}`)
	worker := s.worker("--slots", "4")
	s.exits(1, "run", "flow.yaml")
	worker.stop()
	s.contains(s.exits(0, "logs", "last").stdout(), "said", "muttered", "last words")
	causes := map[string]string{"timeout": "timed out after 1s", "signal": "SIGUSR1", "memory": "out of memory", "interpreter": "no-such-python"}
	status := s.start("status", "last", "--json")
	<-status.done
	for _, step := range status.run().Steps[1:] {
		for name, cause := range causes {
			if strings.Contains(step.Error.Message, cause) != (name == step.Name) {
				t.Errorf("%s: %s", step.Name, step.Error.Message)
			}
		}
	}
}

func TestARunWaitsForTheFleetThatItNames(t *testing.T) {
	s := newSite(t)
	s.write("flow.yaml", `steps: [{name: a, fleet: gpu, run: 'echo worker=$WORKER > $JOBFLOW_VALUES'}]`)
	s.with("WORKER=plain").worker("--slots", "3")
	coordinator := s.start("run", "flow.yaml", "--json")
	coordinator.says("Start one: jobflow worker --root " + string(s.root) + " --fleet gpu")
	gpu := s.with("WORKER=gpu").start("worker", "--fleet", "gpu", "--idle-exit", "3s")
	if ran := coordinator.exits(0).run().Steps[0].Values["worker"].String(); ran != "gpu" {
		t.Errorf("it ran on %s", ran)
	}
	gpu.exits(0)
	if live := decode[[]fleet.Worker](s.exits(0, "workers", "--json")); len(live) != 1 || live[0].Fleet != "default" || live[0].Slots != 3 {
		t.Errorf("the live workers are %+v", live)
	}
}

func TestARunSaysWhenItsListedWorkersAreDead(t *testing.T) {
	s := newSite(t)
	s.write("flow.yaml", oneTask)
	s.worker().kill()
	s.start("run", "flow.yaml").says("If they are gone, start one: jobflow worker")
}

func TestAFleetThatIdlesOutLosesNoTask(t *testing.T) {
	s := newSite(t)
	s.write("flow.yaml", `steps: [{name: a, loop: {max: 6}, fleet: default, run: 'echo $JOBFLOW_LOOP_INDEX >> $SITE/ran'}]`)
	coordinator := s.start("run", "flow.yaml")
	coordinator.says("no live worker")
	for range 5 {
		s.exits(0, "worker", "--idle-exit", "10ms", "--lease", "1s")
	}
	s.worker("--lease", "2s")
	coordinator.exits(0)
	if ran := slices.Compact(s.lines("ran")); strings.Join(ran, "") != "123456" {
		t.Errorf("these rounds ran: %q", ran)
	}
}

func TestARunWithSlotsNeedsNoWorker(t *testing.T) {
	c := newCrash(t)
	c.finished(c.run("flow.yaml", "--slots", "2"))
}
