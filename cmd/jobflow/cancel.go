package main

import (
	"fmt"

	"github.com/urfave/cli/v2"
)

func cancelCommand() *cli.Command {
	return &cli.Command{
		Name:        "cancel",
		Usage:       "stop a run",
		ArgsUsage:   "RUN",
		Description: "Returns once the run has ended. A commit that has begun is finished first.\n\nExample:\n  jobflow cancel last",
		Flags:       []cli.Flag{rootFlag(), jsonFlag()},
		Action:      cancel,
	}
}

func cancel(c *cli.Context) error {
	if err := wantArguments(c, 1, 1); err != nil {
		return err
	}
	root, err := openClient(c, nil)
	if err != nil {
		return err
	}
	defer root.Close()
	run, err := root.Cancel(c.Context, c.Args().First())
	if err != nil {
		return err
	} else if c.Bool("json") {
		return printJSON(run)
	}
	fmt.Printf("run %s: %s\n", run.ID, run.State)
	return nil
}
