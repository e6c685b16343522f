package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/serve"
	"github.com/jobflow/jobflow/flow/web"
)

const tokenVariable = "JOBFLOW_TOKEN"

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:      "serve",
		Usage:     "fire schedules, and serve the web page, JSON API and metrics",
		ArgsUsage: "FLOW|DIR...",
		Description: "It picks up edited files, takes over runs whose coordinator died, and runs gc. Several may share a root.\n" +
			"On SIGTERM or Ctrl-C it leaves its runs to the next server and exits 0.\n" +
			"Any address but loopback needs a token in $" + tokenVariable + ".\n\n" +
			"Examples:\n  jobflow serve flows/\n  jobflow serve nightly.yaml --root s3://bucket/jobflow --keep-runs 90d",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "listen", Usage: "serve the page at `HOST:PORT`", Value: web.DefaultAddress},
			&cli.IntFlag{Name: "max-runs", Usage: "coordinate at most `N` runs at once", Value: serve.DefaultMaxRuns},
		}, append(schedulingFlags(), retentionFlags()...)...),
		Action: serveFlows,
	}
}

// schedulingFlags are the options that say how ticks are to run.
func schedulingFlags() []cli.Flag {
	return []cli.Flag{
		paramFlag(), rootFlag(), &cli.IntFlag{Name: "slots", Usage: "let each run have `N` tasks at once on this machine", DefaultText: "its CPUs"},
		fleetFlag("send tasks to the fleet `NAME`"), engineFlag(), leaseFlag(journal.DefaultLease),
	}
}

func schedulingOf(c *cli.Context) client.Scheduling {
	return client.Scheduling{Engine: c.String("engine"), Fleet: c.String("fleet"), Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
}

func serveFlows(c *cli.Context) (err error) {
	if err := wantArguments(c, 1, -1); err != nil {
		return err
	}
	serving := client.Serving{
		Scheduling: schedulingOf(c), Paths: c.Args().Slice(), MaxRuns: c.Int("max-runs"), Listen: c.String("listen"), Token: os.Getenv(tokenVariable),
	}
	// Steps inherit the environment, and have no business with the token.
	os.Unsetenv(tokenVariable)
	if serving.MaxRuns < 1 {
		return fmt.Errorf("--max-runs %d: it must be at least 1", serving.MaxRuns)
	} else if serving.Params, err = parseParams(c.StringSlice("param")); err != nil {
		return err
	} else if serving.GC, err = gcOptions(c); err != nil {
		return err
	}
	root, err := openClient(c, firstWithRoot(serving.Paths))
	if err != nil {
		return err
	}
	defer root.Close()
	serving.Check = func(f *flow.Flow) error {
		own, err := client.FindRoot(c.String("root"), f)
		if err == nil && own != root.Root() {
			err = fmt.Errorf("the root of the flow %s is %s, and this server's is %s: serve it separately, or give all one root with --root", f.Name, own, root.Root())
		}
		return err
	}
	return root.Serve(c.Context, serving)
}

// firstWithRoot returns a flow that names a root, if one does. The server reports the files that cannot be read.
func firstWithRoot(paths []string) *flow.Flow {
	for _, path := range paths {
		files, _ := serve.Files(path)
		for _, file := range files {
			if f, err := client.Load(file); err == nil && f.Staging.Root != "" {
				return f
			}
		}
	}
	return nil
}
