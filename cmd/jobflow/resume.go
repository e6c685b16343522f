package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/journal"
)

func resumeCommand() *cli.Command {
	return &cli.Command{
		Name:      "resume",
		Usage:     "finish a run that failed, was cancelled or lost its coordinator",
		ArgsUsage: "RUN",
		Description: "Finished steps and tasks are kept. With --flow, those that the edited file or its scripts touch run again.\n\n" +
			"Example:\n  jobflow resume last --flow flow.yaml",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "flow", Usage: "go on with the edited flow `FILE`"},
			paramFlag(), rootFlag(), slotsFlag(), leaseFlag(journal.DefaultLease), jsonFlag(),
		},
		Action: resume,
	}
}

func resume(c *cli.Context) (err error) {
	if err := wantArguments(c, 1, 1); err != nil {
		return err
	}
	var resumption client.Resumption
	if resumption.Params, err = parseParams(c.StringSlice("param")); err != nil {
		return err
	}
	if file := c.String("flow"); file != "" {
		if resumption.Flow, err = client.Load(file); err != nil {
			return err
		}
	}
	here, err := openForeground(c, resumption.Flow, c.Bool("json"))
	if err != nil {
		return err
	}
	defer here.Close()
	resumption.Observer = here.display
	handle, err := here.Resume(c.Context, c.Args().First(), resumption)
	if errors.Is(err, client.ErrSucceeded) && resumption.Flow == nil && len(resumption.Params) == 0 {
		// A script that resumes after a kill cannot know how far the run had come.
		here.display.Say(err.Error())
		run, err := here.Status(c.Context, c.Args().First())
		if err != nil {
			return err
		}
		return here.conclude(run)
	} else if err != nil {
		return err
	}
	return here.await(handle)
}
