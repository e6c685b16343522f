package localstack

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestTwoProcessesShareAFleetByWeight(t *testing.T) {
	s := newSite(t)
	s.workers(2, "--slots", "2")
	for name, weight := range map[string]int{"heavy": 3, "light": 1} {
		s.write(name+".yaml", fmt.Sprintf(`{weight: %d, steps: [{name: a, each: {range: 1000}, fleet: default, run: 'echo %s >> $SITE/ran; sleep 0.5'}]}`, weight, name))
		s.start("run", name+".yaml")
	}
	s.await("both runs have had their turn", func() bool {
		return strings.Count(s.read("ran"), "heavy") >= 12 && strings.Count(s.read("ran"), "light") >= 6
	})
	// The tasks are alike, so their numbers stand for slot time. A stall of the machine only makes the count go on for longer.
	from := len(s.lines("ran"))
	s.await("the heavy run has had within 5 points of 75% of at least 120 tasks", func() bool {
		ran := s.lines("ran")[from:]
		share := 100 * float64(strings.Count(strings.Join(ran, " "), "heavy")) / float64(len(ran))
		return len(ran) >= 120 && math.Abs(share-75) <= 5
	})
}

func TestASmallFlowOvertakesAThousandQueuedTasks(t *testing.T) {
	s := newSite(t)
	s.write("large.yaml", `
steps:
  - name: a
    each: {range: 1000}
    fleet: default
    run: |
      if [ -e $SITE/go ]; then later=yes; fi
      echo large >> $SITE/ran
      `+untilGo+`
      # A slot that a later item takes stays taken until the small flow has had a turn.
      while [ "$later" ] && [ -d "$SITE" ] && ! grep -q small $SITE/ran; do sleep 0.2; done`)
	s.write("small.yaml", `steps: [{name: a, each: {range: 4}, fleet: default, run: 'echo small >> $SITE/ran'}]`)
	s.worker("--slots", "4")
	s.start("run", "large.yaml")
	s.awaitLines("ran", 4)
	desk := s.apart()
	small := desk.start("run", "small.yaml")
	s.await("the small flow has sent a task", func() bool { return desk.proxy.Count("SendMessageBatch", "tasks-") > 0 })
	s.write("go", "")
	s.await("the small flow starts, or the large one has every slot again", func() bool { return len(s.lines("ran")) >= 8 })
	if ran := s.lines("ran"); !slices.Contains(ran[:8], "small") {
		t.Fatalf("the small flow waited for more than one task's time: %v", ran)
	}
	small.exits(0)
}

func TestADriverOnAOneSlotFleetLendsItsSlot(t *testing.T) {
	s := newSite(t)
	s.write("s3://BUCKET/in/a", "x\t1\nx\t2\n")
	s.write("flow.yaml", `
steps:
  - name: drive
    fleet: default
    run: |
      for round in 1 2; do
        echo "[{name: sum$round, input: 's3://BUCKET/in', reducer: sum, output: 's3://BUCKET/out/$round'}]" | jobflow add-steps --wait -
      done`)
	s.worker("--slots", "1")
	s.run("flow.yaml")
	if files := s.tree("s3://BUCKET/out"); files["1/part-00000"] != "x\t3\n" || files["2/part-00000"] != "x\t3\n" {
		t.Errorf("the outputs are %q", files)
	}
	s.isTidy()
}

func TestLoopsInsideEachOnAFleet(t *testing.T) {
	s := newSite(t)
	s.write("in/one", "n\t1\n")
	s.write("flow.yaml", `
steps:
  - name: powers
    each: [2, 3]
    steps:
      - name: raise
        input: in
        loop: {until: counters.power.value > 20, max: 9}
        mapper: |
          awk -v by=$JOBFLOW_ITEM '{ print $1 "\t" $2 * by; print "reporter:counter:power,value," $2 * by > "/dev/stderr" }'
  - name: gather
    fleet: default
    output: out
    run: cat $JOBFLOW_INPUT/* | sort > $JOBFLOW_OUTPUT/powers`)
	want := s.takeAnswer(s.local().run("flow.yaml"))
	s.workers(2)
	s.same(want, s.takeAnswer(s.run("flow.yaml")))
	s.contains(want.Files["powers"], "n\t27\nn\t32\n")
	s.isTidy()
}
