package localstack

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/replay"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/localstack/faultproxy"
)

func TestABadLineOnAFleetIsFoundAndFixed(t *testing.T) {
	s := newSite(t)
	for i := range 50 {
		s.write(fmt.Sprintf("s3://BUCKET/in/%02d", i), strings.Repeat("1\n", 9))
	}
	s.write("s3://BUCKET/in/31", "1\n1\noops\n1\n")
	s.write("map.awk", `/oops/ { print "not a number" > "/dev/stderr"; exit 1 } { print "n\t" $1 }`)
	s.write("flow.yaml", `
files: [map.awk]
steps:
  - {name: first, run: echo ran >> first.log}
  - {name: add, input: s3://BUCKET/in, output: s3://BUCKET/out, mapper: awk -f map.awk, reducer: sum, attempts: 1}`)
	worker := s.worker("--slots", "2")
	failed := s.exits(1, "run", "flow.yaml", "--json").run().Error.Task
	worker.stop()
	if log := s.exits(0, "logs", "last", "--task", failed).stdout(); log != "not a number\n" {
		t.Errorf("the log is %q", log)
	}

	s.proxy.Reset()
	found := decode[replay.Result](s.exits(1, "replay", "last", failed, "--bisect", "--json")).Finding
	if found.File != s.bucket+"/in/31" || found.Line != 3 || found.Offset != 4 || found.Text != "oops" {
		t.Errorf("found %+v", found)
	}
	s.write("map.awk", `!/oops/ { print "n\t" $1 }`)
	s.exits(0, "replay", "last", failed, "--current-files")
	for operation := range s.proxy.Counts() {
		if operation != "GetObject" && operation != "HeadObject" && operation != "ListObjectsV2" {
			t.Errorf("replay called %s", operation)
		}
	}

	s.exits(0, "resume", "last", "--flow", "flow.yaml", "--slots", "2")
	if sum := s.tree("s3://BUCKET/out")["part-00000"]; sum != "n\t444\n" || s.read("first.log") != "ran\n" {
		t.Errorf("the sum is %q, and the first step's log %q", sum, s.read("first.log"))
	}
	s.exits(0, "gc", "--keep-runs", "0")
	if left := len(s.objects(s.root.Join("staging"))); left > 0 || len(s.objects("s3://BUCKET/out")) != 2 {
		t.Errorf("gc left %d staged objects, and the output %v", left, s.objects("s3://BUCKET/out"))
	}
}

func TestItemsThatShareCratesAreReplayedResumedAndCollected(t *testing.T) {
	s := newSite(t)
	s.write("item.sh", `echo $JOBFLOW_ITEM >> $SITE/ran; echo item $JOBFLOW_ITEM; test $JOBFLOW_ITEM != 150 || test -e $SITE/mended`)
	s.write("flow.yaml", "steps: [{name: a, each: {range: 200}, fleet: default, files: [item.sh], run: sh item.sh}]")
	s.proxy.SetFaults(faultproxy.Faults{Duplicate: 1, Latency: 10 * time.Millisecond})
	s.workers(2, "--slots", "1")
	failed := s.exits(1, "run", "flow.yaml", "--json").run().Error.Task
	if writes := len(s.objects(s.root.Join("staging"))); writes > 100 {
		t.Errorf("the jobs are in %d objects", writes)
	}
	s.write("mended", "")
	s.exits(0, "resume", "last")
	if ran := s.lines("ran"); len(ran) != 201 {
		t.Errorf("want each item once, and the failed one twice; these ran: %q", ran)
	}
	s.contains(s.exits(0, "replay", "last", failed).stdout(), "item 150")
	s.exits(0, "gc", "--keep-runs", "0")
	if left := s.objects(s.root.Join("staging")); len(left) > 0 {
		t.Errorf("gc left %v", left)
	}
}

func TestAnItemWhoseCrateWasLostIsStoredAgainForReplay(t *testing.T) {
	s := newSite(t)
	s.write("flow.yaml", "steps: [{name: a, each: {range: 20}, fleet: default, run: 'echo item $JOBFLOW_ITEM'}]")
	s.proxy.SetFaults(faultproxy.Faults{Latency: 10 * time.Millisecond})
	first := s.start("run", "flow.yaml")
	var item *history.Step
	s.await("a job in a crate is journaled", func() bool {
		for _, id := range s.runIDs() {
			if step := s.history(id).Step("a"); step != nil {
				if at := slices.IndexFunc(step.Steps, func(i *history.Step) bool { return i.Job != nil && i.Job.Crate != "" }); at >= 0 {
					item = step.Steps[at]
				}
			}
		}
		return item != nil
	})
	first.kill()
	s.check(s.store.DeleteFolder(s.Context(), s.root.Join("staging")))
	s.worker()
	s.exits(0, "resume", "last")
	id := task.Attempt{Job: item.Job.ID, Kind: "c"}.TaskID()
	s.contains(s.exits(0, "replay", "last", id).stdout(), "item "+item.Item)
}
