package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/layout"
)

// tenfold holds each kind of work against a tenth of itself.
func tenfold(s scale) []workload {
	goal := within(12, "a tenth of it").and(bounded())
	pair := func(tenth int, of func(int) contender) []contender {
		return []contender{asFloor("a tenth", of(tenth)), of(10 * tenth)}
	}
	return []workload{
		sorting("tenfold-input", dataset{}, goal).alone(pair(s.of(100*megabyte), func(size int) contender {
			c := runJob()
			c.input = records().sized(size)
			return c
		})...),
		{name: "tenfold-tasks", target: goal, contenders: pair(s.of(500), func(n int) contender { return fanOut(n, `"true"`, "") })},
		{name: "tenfold-steps", target: goal, contenders: pair(s.of(100), func(n int) contender { return chain(n, "") })},
		copying("tenfold-rounds", goal, pair(s.of(100), loop)...),
	}
}

// alone is the job's workload without its usual floor and peers.
func (j job) alone(contenders ...contender) workload {
	j.others = nil
	return j.workload(contenders...)
}

func fleetLimits(s scale) []workload {
	tiny := sorting("tiny-job-20ms", hundredLines(), under(500*time.Millisecond))
	tiny.reducers = 1
	large := sorting("sort-20ms", records().sized(s.of(gigabyte)), within(1.3, "none added"))

	tasks, waves := s.of(2000), s.of(10)
	dispatch := onFleet(fanOut(tasks, `["true"]`, defaultFleet), 0)
	dispatch.fleet = fleet{workers: 2, slots: 16}
	rate := under(time.Duration(tasks) * time.Second / 500)
	rate.text = "500 tasks a second: " + rate.text

	sleepers := onFleet(fanOut(64*waves, `[sleep, "1"]`, defaultFleet), 0)
	sleepers.fleet = fleet{workers: 64, slots: 1}
	busy := under((time.Duration(waves) * time.Second * 10 / 9).Truncate(time.Millisecond))
	busy.text = "90% of slots busy: " + busy.text

	return []workload{
		tiny.alone(onFleet(runJob(), addedLatency)),
		large.alone(asFloor("none added", onFleet(runJob(), 0)), onFleet(runJob(), addedLatency)),
		{name: "dispatch", target: rate, contenders: []contender{dispatch}},
		{name: "64-workers", target: busy, contenders: []contender{sleepers}},
	}
}

// planning makes each line a split, and stops the job at its first task: the time
// includes listing, storing the plan and setting up the tasks.
func planning(s scale) workload {
	splits := s.of(1_000_000)
	c := inline(flowOf("name: job, "+readsAndWrites+`, mapper: "false", reducer: cat, attempts: 1, split: {max: 100}`), 0)
	c.input, c.exit = records().sized(100*splits).with("split -l 1000 -d -a 6 data in-; rm data"), 1
	c.after = fmt.Sprintf(`grep -qrw '"splits":%d' root/runs`, splits)
	return workload{name: "planning", target: under(10 * time.Second).and(bounded()), contenders: []contender{c}}
}

func storedRuns(s scale) workload {
	n := s.of(10_000)
	w := workload{
		name: "stored-runs", target: under(50 * time.Millisecond), files: map[string]string{"flow.yaml": `steps: [{name: only, run: "true"}]`},
		prepare: func(sh *shell) error {
			if err := storeRuns(sh, n); err != nil {
				return err
			}
			_, err := sh.run(fmt.Sprintf(`n=$("$JOBFLOW" list --root stored --limit 0 | grep -c succeeded); echo "$n runs are stored" >&2; (( n == %d ))`, n))
			return err
		},
	}
	for _, command := range [][2]string{{"status", "last"}, {"list", ""}, {"validate", "flow.yaml"}} {
		w.contenders = append(w.contenders, contender{name: command[0], script: `JOBFLOW_ROOT=stored "$JOBFLOW" ` + command[0] + " " + command[1]})
	}
	return w
}

// storeRuns makes one real run, and copies it under earlier ids.
func storeRuns(sh *shell, n int) error {
	made, err := sh.run(`"$JOBFLOW" run flow.yaml --root stored --json`)
	if err != nil {
		return err
	}
	var run history.Run
	if err := json.Unmarshal(made.stdout, &run); err != nil {
		return err
	}
	root, ids := layout.Root(filepath.Join(sh.dir, "stored")), make([]string, n-1)
	for i := range ids {
		ids[i] = layout.NewRunID(run.Started.Add(-time.Duration(i+1) * time.Minute))
	}
	original := os.DirFS(root.Run(run.ID))
	return fs.WalkDir(original, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(original, name)
		for i := 0; i < len(ids) && err == nil; i++ {
			path := filepath.Join(root.Run(ids[i]), name)
			err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, bytes.ReplaceAll(content, []byte(run.ID), []byte(ids[i])), 0o666))
		}
		return err
	})
}

// cached counts again after a file of 1% has been added, against counting it all afresh.
func cached(s scale) workload {
	j := counting("cache", goSource().sized(s.of(181*megabyte)), "", "sum", within(0.1, "a first run"))
	j.keys = "cache: true"
	const start = `cp -R "$IN" tmp/growing` + "\n"
	const grow = `head -n $(( $(wc -l < "$IN/data") / 100 + 1 )) "$IN/data" > tmp/growing/more`
	first := runJob()
	first.script = `"$JOBFLOW" run flow.yaml --param in=tmp/growing --param out="$OUT"`
	again := first
	first.before = start + grow
	again.before = start + first.script + "\n" + `rm -r "$OUT"; ` + grow
	return j.alone(asFloor("first run", first), again)
}
