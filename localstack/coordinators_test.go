package localstack

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/localstack/faultproxy"
)

// twoJobs has a shuffle, a scratch output, and parts too large for a message that replace an older output.
const twoJobs = `
bootstrap: {properties: {mapreduce.map.speculative: false}}
files: [note.sh]
steps:
  - {name: first, input: in, mapper: sh note.sh, reducer: sum, reducers: 2, fleet: default}
  - {name: second, mapper: sh note.sh, reducer: cat, reducers: 2, output: s3://BUCKET/out, if_exists: overwrite, fleet: default}
`

// stages are the moments at which a coordinator of twoJobs is killed.
var stages = map[string]moment{
	"staging":             {operation: "PutObject", inKey: "job.json", fate: faultproxy.Pass},
	"sending":             {operation: "SendMessageBatch", inKey: "tasks-", fate: faultproxy.Pass},
	"mapping":             {operation: "SendMessageBatch", inMessage: `"index":3,"kind":"m"`},
	"reducing":            {operation: "SendMessageBatch", inMessage: `"kind":"r"`},
	"between jobs":        {operation: "CompleteMultipartUpload", inKey: "/scratch/", fate: faultproxy.Pass},
	"claiming":            {operation: "PutObject", inKey: "/out/_jobflow_claim", fate: faultproxy.Pass},
	"removing _SUCCESS":   {operation: "DeleteObject", inKey: "/out/_SUCCESS", fate: faultproxy.Pass},
	"between parts":       {operation: "CompleteMultipartUpload", inKey: "/out/part-00001"},
	"before _SUCCESS":     {operation: "CompleteMultipartUpload", inKey: "/out/_SUCCESS", nth: 2},
	"releasing the claim": {operation: "DeleteObject", inKey: "/out/_jobflow_claim"},
}

// crash is a site with twoJobs ready to run over an older output.
type crash struct {
	*site
	old  map[string]string
	want answer
	// won holds the tasks that the journal had as finished when the coordinator was lost.
	won []string
}

func newCrash(t *testing.T) *crash {
	c := &crash{site: newSite(t), old: map[string]string{"_SUCCESS": "", "part-00000": "old\n", "part-00002": "old\n"}}
	c.write("flow.yaml", twoJobs)
	c.write("local.yaml", strings.ReplaceAll(twoJobs, "s3://BUCKET/", ""))
	c.write("note.sh", `echo "$mapreduce_task_id" >> "$SITE/ran"; echo reporter:counter:notes,mappers,1 >&2; cat`)
	c.fill("in", 4, 2000)
	c.want = c.takeAnswer(c.local().run("local.yaml"))
	for name, text := range c.old {
		c.write("s3://BUCKET/out/"+name, text)
	}
	return c
}

// inspect looks at what a lost coordinator has left.
func (c *crash) inspect(id string) {
	c.Helper()
	files := c.tree("s3://BUCKET/out")
	_, marked := files["_SUCCESS"]
	delete(files, "_jobflow_claim")
	// On its way out, the old _SUCCESS holds a tombstone.
	if files["_SUCCESS"] = ""; marked && !maps.Equal(files, c.old) && !maps.Equal(files, c.want.Files) {
		c.Errorf("_SUCCESS stands over a mixture: %q", slices.Collect(maps.Keys(files)))
	}
	for _, attempt := range attempts(c.history(id), flow.Succeeded) {
		c.won = append(c.won, attempt.ID.TaskID())
	}
}

func (c *crash) finished(run *history.Run) {
	c.Helper()
	c.same(c.want, c.answerIn("s3://BUCKET/out", run))
	for _, task := range c.won {
		if times := strings.Count(c.read("ran"), task); times > 1 {
			c.Errorf("%s had finished, and ran %d times", task, times)
		}
	}
	c.isTidy()
}

func TestResumeFinishesARunKilledAtAnyStage(t *testing.T) {
	t.Parallel()
	stages := maps.Clone(stages)
	stages["submitting"] = moment{operation: "PutObject", inKey: "/head"}
	for name, stage := range stages {
		t.Run(name, func(t *testing.T) {
			c := newCrash(t)
			c.worker("--slots", "2")
			coordinator, _ := c.apart().at(stage, (*process).kill, "run", "flow.yaml")
			coordinator.exits(-1)
			c.inspect(c.runIDs()[0])
			c.finished(c.exits(0, "resume", "last", "--json").run())
		})
	}
}

// The fleet desk only coordinates, so its worker's requests are all the coordinator's.
func TestADetachedRunOutlivesItsCoordinatorAtAnyStage(t *testing.T) {
	t.Parallel()
	for name, stage := range stages {
		t.Run(name, func(t *testing.T) {
			c := newCrash(t)
			c.worker("--slots", "2")
			id := c.run("flow.yaml", "--detach", "--fleet", "desk").ID
			c.write("note.sh", "exit 1 # the submitter's files are no longer needed")
			coordinator, _ := c.apart().at(stage, (*process).kill, "worker", "--fleet", "desk", "--lease", "1s")
			coordinator.exits(-1)
			c.inspect(id)
			c.worker("--fleet", "desk")
			c.finished(c.awaitDetached(id, "desk"))
		})
	}
}

func TestAFrozenCoordinatorThatWakesHarmsNothing(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"reducing", "between parts"} {
		t.Run(name, func(t *testing.T) {
			c := newCrash(t)
			c.worker("--slots", "2")
			sleeper, frozen := c.apart().at(stages[name], (*process).freeze, "run", "flow.yaml", "--lease", "1s")
			c.await("the coordinator is frozen", frozen)
			c.await("its lease has expired", func() bool { return strings.Contains(c.exits(0, "list", "--json").stdout(), "abandoned") })
			run := c.exits(0, "resume", "last", "--json").run()
			sleeper.thaw()
			c.contains(sleeper.exits(1).stderr(), "another coordinator has taken this run over")
			c.finished(run)
		})
	}
}

func TestAStoppedWorkerHandsADetachedRunOn(t *testing.T) {
	s := newSite(t)
	s.write("flow.yaml", "steps:\n  - {name: once, run: 'echo once >> $SITE/ran'}\n  - name: long\n    run: echo long >> $SITE/ran; "+untilGo)
	first := s.worker("--lease", "10m")
	id := s.run("flow.yaml", "--detach").ID
	s.awaitLines("ran", 2)
	s.worker("--lease", "10m")
	first.stop()
	s.write("go", "")
	if run := s.awaitDetached(id, "default"); run.State != flow.Succeeded || s.read("ran") != "once\nlong\nlong\n" {
		t.Errorf("the run %s, after %q", run.State, s.read("ran"))
	}
}

func TestResultsThatNoCoordinatorHeardStillCount(t *testing.T) {
	s := newSite(t)
	s.write("flow.yaml", "steps:\n  - name: long\n    fleet: default\n    run: echo long >> $SITE/ran; "+untilGo)
	worker := s.worker("--verbose")
	coordinator := s.start("run", "flow.yaml")
	s.awaitLines("ran", 1)
	id := s.runIDs()[0]
	s.await("the journal has the attempt", func() bool { return len(attempts(s.history(id), flow.Running)) == 1 })
	coordinator.kill()
	s.write("go", "")
	worker.says("task done")
	worker.stop()
	s.exits(0, "resume", id)
	s.isTidy()
}

func TestADetachedRunUploadsWhatALaterStepsGlobFinds(t *testing.T) {
	s := newSite(t)
	s.write("in/a", "a\n")
	s.write("flow.yaml", `steps: [{name: first, run: 'true'}, {name: copy, each: {glob: in/*}, input: '${{ item }}', mapper: cat, output: 's3://BUCKET/out/${{ each.index }}'}]`)
	s.start("run", "flow.yaml", "--detach").exits(0)
	s.start("worker")
	s.start("status", "--watch", "last").exits(0)
	if got := s.tree("s3://BUCKET/out")["1/part-00000"]; got != "a\n" {
		t.Errorf("the output is %q", got)
	}
}

func TestADetachedRunRefusesALocalOutput(t *testing.T) {
	s := newSite(t)
	s.write("flow.yaml", "steps: [{name: a, input: flow.yaml, mapper: cat, output: out}]")
	s.contains(s.exits(2, "run", "flow.yaml", "--detach").stderr(), "write it to S3")
	if objects := s.objects(s.bucket); len(objects) > 0 {
		t.Errorf("it wrote %v", objects)
	}
}

func TestCancelStopsTasksAndLeavesTheRunResumable(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"attended", "detached", "abandoned"} {
		t.Run(how, func(t *testing.T) {
			s := newSite(t)
			s.write("flow.yaml", "steps:\n  - name: long\n    fleet: default\n    run: echo $$ >> $SITE/pids; "+untilGo)
			s.worker()
			coordinator := s.start("run", "flow.yaml", "--detach="+strconv.FormatBool(how == "detached"))
			s.awaitLines("pids", 1)
			if how == "abandoned" {
				coordinator.kill()
			}
			if run := s.exits(0, "cancel", "last", "--json").run(); run.State != flow.Cancelled {
				t.Errorf("the run %s", run.State)
			}
			s.awaitDeath(s.lines("pids")[0])
			coordinator.exits(map[string]int{"attended": 1, "detached": 0, "abandoned": -1}[how])
			s.write("go", "")
			s.exits(0, "resume", "last")
			s.isTidy()
		})
	}
}
