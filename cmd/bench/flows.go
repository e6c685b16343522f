package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
)

const (
	readsAndWrites = `input: "${{ params.in }}", output: "${{ params.out }}"`
	// addedLatency stands for a request to AWS from inside its region.
	addedLatency = 20 * time.Millisecond
)

// flowOf makes a flow file from the keys of each step.
func flowOf(steps ...string) string {
	text := "params: {in: null, out: null}\nsteps:\n"
	for _, keys := range steps {
		text += "  - {" + keys + "}\n"
	}
	return text
}

func runFlow(file string) contender {
	return contender{name: "run", script: `"$JOBFLOW" run ` + file + ` --json --param in="$IN" --param out="$OUT"`}
}

// writeFile returns a script that writes whole lines of text.
func writeFile(name, text string) string { return "cat > " + name + " <<'END'\n" + text + "END" }

// inline runs a flow of its own, and checks how many steps, rounds or items succeeded.
func inline(text string, leaves int) contender {
	c := runFlow("inline.yaml")
	c.before = writeFile("inline.yaml", text)
	c.check = func(stdout []byte) error {
		done, err := succeeded(stdout)
		if err == nil && len(done) != leaves {
			err = fmt.Errorf("%d steps, rounds or items succeeded, not %d", len(done), leaves)
		}
		return err
	}
	return c
}

// succeeded returns the steps, rounds and items that did a run's work.
func succeeded(stdout []byte) (leaves []*history.Step, err error) {
	var run history.Run
	err = json.Unmarshal(stdout, &run)
	for step := range run.All() {
		if len(step.Steps) == 0 && step.State == flow.Succeeded {
			leaves = append(leaves, step)
		}
	}
	return leaves, err
}

// asFloor makes jobflow itself the case that subjects are held against.
func asFloor(name string, c contender) contender {
	c.name, c.role = name, floor
	return c
}

func hundredLines() dataset { return records().sized(100 * 100) }

func loop(rounds int) contender {
	c := inline(flowOf(fmt.Sprintf("name: loop, %s, mapper: cat, reducer: cat, loop: {max: %d}", readsAndWrites, rounds)), rounds)
	c.input, c.writes = hundredLines(), true
	return c
}

func perRound(rounds int, c contender) contender {
	c.input = hundredLines()
	c.figure = func(o outcome) (time.Duration, error) { return o.wall / time.Duration(rounds), nil }
	return c
}

// lastRounds reports the median time from one round's end to the next's, over the last ten.
func lastRounds(c contender) contender {
	c.figure = func(o outcome) (time.Duration, error) {
		rounds, err := succeeded(o.stdout)
		var gaps []time.Duration
		for i := max(1, len(rounds)-10); i < len(rounds); i++ {
			gaps = append(gaps, rounds[i].Ended.Sub(rounds[i-1].Ended))
		}
		return median(gaps), err
	}
	return c
}

func copying(name string, goal target, contenders ...contender) workload {
	return workload{name: name, target: goal, contenders: contenders, permutes: true, order: byKey, files: map[string]string{"Peer.java": sparkSource}}
}

func loops(s scale) []workload {
	rounds, few, many := s.of(100), max(5, s.of(20)), max(15, s.of(1000))
	warm := spark("loop", strconv.Itoa(max(10, s.of(60))))
	warm.input, warm.figure = hundredLines(), printedSeconds
	starts := contender{name: "two process starts", role: floor, script: fmt.Sprintf(`for ((i = 0; i < %d; i++)); do cat "$IN/data" | cat >/dev/null; done`, rounds)}
	streaming := contender{name: "streaming", writes: true, script: fmt.Sprintf(`in=$IN
for ((i = 1; i <= %d; i++)); do
	out=$OUT-$i; ((i < %[1]d)) || out=$OUT
	"$JOBFLOW" streaming -input "$in" -output "$out" -mapper cat -reducer cat; in=$out
done`, few)}
	run, early, late := perRound(rounds, loop(rounds)), lastRounds(loop(15)), lastRounds(loop(many))
	streaming = perRound(few, streaming)
	// A tenth more is allowed for noise.
	steady := within(1.1, "round 10")
	return []workload{
		copying("loop-round", faster(15), warm, perRound(rounds, starts), run, streaming, onFleet(run, 0), onFleet(streaming, 0)),
		copying("round-1000", steady, asFloor("round 10", early), late),
		copying("round-1000-fleet", steady, asFloor("round 10", onFleet(early, 0)), onFleet(late, 0)),
		copying("loop-round-20ms", under(250*time.Millisecond), onFleet(perRound(few, loop(few)), addedLatency)),
	}
}

// chain and fanOut run their commands on the named fleet, or else beside the coordinator.
func chain(steps int, fleet string) contender {
	var keys []string
	for i := range steps {
		keys = append(keys, fmt.Sprintf(`name: step%d, run: "true"%s`, i, fleet))
	}
	return inline(flowOf(keys...), steps)
}

func fanOut(tasks int, command, fleet string) contender {
	return inline(flowOf(fmt.Sprintf("name: each, each: {range: %d}, run: %s%s", tasks, command, fleet)), tasks)
}

const defaultFleet = ", fleet: default"

func commands(suffix string, s scale) []workload {
	steps, tasks := s.of(100), s.of(2000)
	// Streaming has no chain. Its fan-out is a mapper for each line.
	streaming := contender{name: "streaming", input: records().sized(100 * tasks), check: hasSplits(tasks), script: `"$JOBFLOW" streaming --json -input "$IN" -output "$OUT" ` +
		`-inputformat org.apache.hadoop.mapred.lib.NLineInputFormat -mapper 'bash -c true' -numReduceTasks 0 -lazyOutput`}
	return []workload{
		{name: "chain" + suffix, target: within(3, "the floor"), contenders: []contender{
			{name: "bash starts", role: floor, script: fmt.Sprintf("for ((i = 0; i < %d; i++)); do bash -c true; done", steps)},
			chain(steps, ""), onFleet(chain(steps, defaultFleet), 0),
		}},
		{name: "fan-out" + suffix, target: faster(2.5), contenders: []contender{
			{name: "xargs, bash each", role: floor, script: fmt.Sprintf("seq %d | xargs -P$CORES -n1 bash -c true", tasks)},
			{name: "parallel", role: peer, needs: []string{"parallel"}, script: fmt.Sprintf("seq %d | parallel --will-cite -j$CORES true", tasks)},
			fanOut(tasks, `"true"`, ""), streaming, onFleet(fanOut(tasks, `"true"`, defaultFleet), 0), onFleet(streaming, 0),
		}},
	}
}

// hasSplits checks the number of splits in a run's first step.
func hasSplits(splits int) func([]byte) error {
	return func(stdout []byte) error {
		var run history.Run
		if err := json.Unmarshal(stdout, &run); err != nil {
			return err
		} else if !slices.ContainsFunc(run.Steps, func(step *history.Step) bool { return step.Counters["jobflow"]["map_tasks"] == int64(splits) }) {
			return fmt.Errorf("no step has %d splits", splits)
		}
		return nil
	}
}
