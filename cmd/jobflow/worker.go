package main

import (
	"log/slog"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/bootstrap/worker"
	"github.com/jobflow/jobflow/flow/client"
)

func workerCommand() *cli.Command {
	return &cli.Command{
		Name:  "worker",
		Usage: "run a fleet's tasks",
		Description: "Start any number, on any machines that reach the root. On SIGTERM or Ctrl-C a worker hands its tasks back and exits 0.\n\n" +
			"Example:\n  jobflow worker --root s3://bucket/jobflow --idle-exit 10m",
		Flags: []cli.Flag{
			rootFlag(), fleetFlag("serve the fleet `NAME`"), slotsFlag(), leaseFlag(worker.DefaultLease),
			&cli.DurationFlag{Name: "idle-exit", Usage: "exit after `TIME` with no work", DefaultText: "never"},
			&cli.BoolFlag{Name: "verbose", Usage: "log every task", DisableDefaultText: true},
		},
		Action: work,
	}
}

func work(c *cli.Context) error {
	if err := wantArguments(c, 0, 0); err != nil {
		return err
	}
	root, err := openClient(c, nil)
	if err != nil {
		return err
	}
	defer root.Close()
	var logging slog.HandlerOptions
	if c.Bool("verbose") {
		logging.Level = slog.LevelDebug
	}
	return root.Work(c.Context, client.Work{
		Fleet: c.String("fleet"), IdleExit: c.Duration("idle-exit"), Log: slog.New(slog.NewTextHandler(os.Stderr, &logging)),
	})
}
