package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/report"
	"github.com/jobflow/jobflow/flow/serve"
)

func backfillCommand() *cli.Command {
	return &cli.Command{
		Name:      "backfill",
		Usage:     "run the ticks in a range that have not succeeded",
		ArgsUsage: "FLOW --from TIME --to TIME",
		Description: "Both ends are in the range, and a time with no offset is in UTC. Repeating a backfill runs only what failed.\n\n" +
			"Example:\n  jobflow backfill flow.yaml --from 2027-01-01 --to 2027-01-31T23:00 --concurrency 4",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "start at `TIME`"},
			&cli.StringFlag{Name: "to", Usage: "end at `TIME`, or now if that is sooner"},
			&cli.StringSliceFlag{Name: "step", Usage: "run only the top-level step `NAME`, and the unscheduled steps that depend on it"},
			&cli.IntFlag{Name: "concurrency", Usage: "run `N` ticks at once", Value: 1},
			&cli.BoolFlag{Name: "dry-run", Aliases: []string{"n"}, Usage: "list the ticks, and run none", DisableDefaultText: true},
			jsonFlag(),
		}, schedulingFlags()...),
		Action: backfill,
	}
}

func loadBackfill(c *cli.Context) (b client.Backfill, err error) {
	b = client.Backfill{Steps: c.StringSlice("step"), Concurrency: c.Int("concurrency"), DryRun: c.Bool("dry-run")}
	if err := wantArguments(c, 1, 1); err != nil {
		return b, err
	} else if c.String("from") == "" || c.String("to") == "" {
		return b, errors.New("give the range, as in --from 2027-01-01 --to 2027-01-31T23:00")
	} else if b.Concurrency < 1 {
		return b, fmt.Errorf("--concurrency %d: it must be at least 1", b.Concurrency)
	}
	if b.From, err = parseTime("from", c.String("from")); err != nil {
		return b, err
	} else if b.To, err = parseTime("to", c.String("to")); err != nil {
		return b, err
	} else if b.Params, err = parseParams(c.StringSlice("param")); err != nil {
		return b, err
	} else if b.File, err = filepath.Abs(c.Args().First()); err != nil {
		return b, err
	}
	b.Flow, err = client.Load(c.Args().First(), client.Checks(c.String("engine"))...)
	return b, err
}

func backfill(c *cli.Context) error {
	request, err := loadBackfill(c)
	if err != nil {
		return err
	}
	root, err := openClient(c, request.Flow)
	if err != nil {
		return err
	}
	defer root.Close()
	done, err := root.Backfill(c.Context, request, schedulingOf(c))
	if err != nil && len(done.Ticks) == 0 {
		return err
	} else if c.Bool("json") {
		err = errors.Join(err, printJSON(done))
	} else {
		writeBackfilled(done, request.DryRun)
	}
	failed := slices.IndexFunc(done.Ticks, func(tick serve.TickRun) bool { return tick.State != flow.Succeeded })
	if err == nil && failed >= 0 && !request.DryRun {
		err = fmt.Errorf("not every tick succeeded; the same command runs those again. To see why:  jobflow status %s%s", done.Ticks[failed].Run, rootOption(root.Root()))
	}
	if err != nil {
		return &exitError{exitFailed, err}
	}
	return nil
}

func writeBackfilled(done client.Backfilled, dryRun bool) {
	rows := [][]string{{"TICK", "STEPS", "STATE", "RUN", "ERROR"}}
	for _, tick := range done.Ticks {
		rows = append(rows, []string{tick.Time.Format(time.RFC3339), strings.Join(tick.Steps, ","), string(tick.State), tick.Run, fmt.Sprintf("%.100s", tick.Error)})
	}
	if len(done.Ticks) > 0 {
		report.Table(os.Stdout, rows)
	}
	verb := "ran"
	if dryRun {
		verb = "would run"
	}
	fmt.Printf("%s %s; %d had succeeded already\n", report.Count(len(done.Ticks), "tick"), verb, done.Already)
}
