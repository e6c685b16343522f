package main

import (
	"os"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/report"
)

func workersCommand() *cli.Command {
	return &cli.Command{
		Name:        "workers",
		Usage:       "list the live workers",
		Description: "A worker that was killed stays listed for up to a minute.\n\nExample:\n  jobflow workers --root s3://bucket/jobflow",
		Flags:       []cli.Flag{rootFlag(), &cli.StringFlag{Name: "fleet", Usage: "only those of the fleet `NAME`"}, jsonFlag()},
		Action:      listWorkers,
	}
}

func listWorkers(c *cli.Context) error {
	if err := wantArguments(c, 0, 0); err != nil {
		return err
	}
	root, err := openClient(c, nil)
	if err != nil {
		return err
	}
	census, err := root.Workers(c.Context)
	if err != nil {
		return err
	}
	workers := slices.DeleteFunc(census.Workers, func(w fleet.Worker) bool { return c.IsSet("fleet") && w.Fleet != c.String("fleet") })
	if c.Bool("json") {
		return printJSON(workers)
	}
	rows := [][]string{{"WORKER", "FLEET", "SLOTS", "RUNNING", "SEEN"}}
	for _, w := range workers {
		rows = append(rows, []string{w.ID, w.Fleet, strconv.Itoa(w.Slots), strconv.Itoa(w.Running), humanize.Time(w.Seen)})
	}
	report.Table(os.Stdout, rows)
	return nil
}
