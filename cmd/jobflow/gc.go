package main

import (
	"fmt"
	"math"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/gc"
	"github.com/jobflow/jobflow/flow/report"
	"github.com/jobflow/jobflow/flow/timetext"
)

func gcCommand() *cli.Command {
	return &cli.Command{
		Name:  "gc",
		Usage: "remove old runs, and what no run needs any more",
		Description: "It never removes an output or what a live run needs. jobflow serve does this by itself.\n\n" +
			"Examples:\n  jobflow gc --dry-run\n  jobflow gc --resumable 2d --keep-runs 90d",
		Flags: append([]cli.Flag{
			&cli.BoolFlag{Name: "dry-run", Aliases: []string{"n"}, Usage: "list what would go, and change nothing", DisableDefaultText: true},
			rootFlag(), jsonFlag(),
		}, retentionFlags()...),
		Action: collect,
	}
}

// retentionFlags are the options that gcOptions reads.
func retentionFlags() []cli.Flag {
	age := func(name, usage string, fallback time.Duration) cli.Flag {
		return &cli.StringFlag{Name: name, Usage: usage, DefaultText: timetext.FormatDuration(fallback)}
	}
	return []cli.Flag{
		age("resumable", "keep an unsuccessful run resumable for `TIME`", gc.DefaultResumable),
		age("keep-runs", "keep an ended run's records and logs for `TIME`", gc.DefaultKeepRuns),
		age("keep-artifacts", "keep a staged file that no job lists for `TIME`", gc.DefaultKeepArtifacts),
		age("keep-cache", "keep cached map output for `TIME`", gc.DefaultKeepCache),
		&cli.StringFlag{Name: "cache-size", Usage: "keep at most `SIZE` of cached map output", DefaultText: humanize.IBytes(gc.DefaultCacheSize)},
	}
}

func collect(c *cli.Context) error {
	if err := wantArguments(c, 0, 0); err != nil {
		return err
	}
	options, err := gcOptions(c)
	if err != nil {
		return err
	}
	root, err := openClient(c, nil)
	if err != nil {
		return err
	}
	removed, err := root.GC(c.Context, options)
	if err != nil && len(removed.Removed) == 0 {
		return err
	} else if !c.Bool("json") {
		report.Collected(os.Stdout, removed)
	} else if err := printJSON(removed); err != nil {
		return err
	}
	if err != nil {
		return &exitError{status: exitFailed, err: err}
	}
	return nil
}

// gcOptions gives an option that is set to 0 the least value, since 0 stands for the default.
func gcOptions(c *cli.Context) (client.GCOptions, error) {
	options := client.GCOptions{DryRun: c.Bool("dry-run")}
	ages := map[string]*time.Duration{
		"resumable": &options.Resumable, "keep-runs": &options.KeepRuns, "keep-artifacts": &options.KeepArtifacts, "keep-cache": &options.KeepCache,
	}
	for name, age := range ages {
		if !c.IsSet(name) {
			continue
		}
		parsed, err := timetext.ParseDuration(c.String(name))
		if err != nil {
			return options, fmt.Errorf("--%s: %w", name, err)
		} else if *age = parsed; parsed == 0 {
			*age = time.Nanosecond
		}
	}
	if c.IsSet("cache-size") {
		size, err := humanize.ParseBytes(c.String("cache-size"))
		if err != nil {
			return options, fmt.Errorf("--cache-size %s: write a size such as 500MiB or 20GiB", c.String("cache-size"))
		}
		options.CacheSize = int64(min(max(size, 1), math.MaxInt64))
	}
	return options, nil
}
