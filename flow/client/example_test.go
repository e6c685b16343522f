package client_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
)

// sandbox returns a folder with one input file, and a client whose root is in it.
func sandbox(input string) (dir string, c *client.Client, remove func()) {
	dir, err := os.MkdirTemp("", "jobflow-example")
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "input.txt"), []byte(input), 0o600); err != nil {
		log.Fatal(err)
	}
	if c, err = client.Open(context.Background(), client.Options{Root: filepath.Join(dir, "root"), Slots: 3}); err != nil {
		log.Fatal(err)
	}
	return dir, c, func() {
		c.Close()
		os.RemoveAll(dir)
	}
}

// A job halves its numbers, round after round, until none is above 1.
func Example_loop() {
	dir, c, remove := sandbox("3\n40\n9\n")
	defer remove()

	halve := `awk '{ n = $1 > 1 ? int($1 / 2) : $1; large += n > 1; print n }
		END { print "reporter:counter:numbers,large," large > "/dev/stderr" }'`
	run, err := c.Run(context.Background(), &flow.Flow{Name: "halve", Dir: dir, Steps: []flow.Step{{
		Name:      "halve",
		Input:     []flow.Input{{Path: "input.txt"}},
		MapReduce: &flow.MapReduce{Mapper: flow.Command{Shell: halve}},
		Loop:      &flow.Loop{Until: "counters.numbers.large == 0", Max: 10},
	}}}, client.Request{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(run.State, "after", run.Step("halve").Iterations, "rounds")
	// Output: succeeded after 5 rounds
}

// Two jobs run side by side in pools of different weight. A third is added while the run is live.
func Example_concurrentJobs() {
	dir, c, remove := sandbox("pear\t2\nplum\t5\npear\t1\n")
	defer remove()
	ctx := context.Background()

	job := func(name, pool, reducer string) flow.Step {
		return flow.Step{
			Name: name, Needs: []string{}, Pool: pool,
			Input:     []flow.Input{{Path: "input.txt"}},
			MapReduce: &flow.MapReduce{Reducer: flow.Command{Shell: reducer}},
		}
	}
	handle, err := c.Start(ctx, &flow.Flow{
		Name: "fruit", Dir: dir,
		Bootstrap: flow.Bootstrap{Scheduler: flow.Fair, Pools: map[string]flow.Pool{"etl": {Weight: 3}, "adhoc": {Weight: 1}}},
		Steps: []flow.Step{
			job("totals", "etl", "sum"),
			job("sorted", "adhoc", "identity"),
			// A run takes new steps only while it has one left.
			{Name: "hold", Needs: []string{}, Run: flow.Command{Shell: "until test -e report.txt; do sleep 0.01; done"}},
		},
	}, client.Request{})
	if err != nil {
		log.Fatal(err)
	}

	report := flow.Step{Name: "report", Needs: []string{"totals"}, Run: flow.Command{Shell: `cat "$JOBFLOW_INPUT"/* > report.txt`}}
	if _, err := c.AddSteps(ctx, handle.ID, []flow.Step{report}, false); err != nil {
		log.Fatal(err)
	}
	run, err := handle.Wait()
	if err != nil {
		log.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(dir, "report.txt"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, with %d steps\n%s", run.State, len(run.Steps), text)
	// Output:
	// succeeded, with 4 steps
	// pear	3
	// plum	5
}
