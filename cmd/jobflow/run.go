package main

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/journal"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a flow now, and wait for it",
		ArgsUsage: "FLOW",
		Description: "Under a root on S3 the tasks go to a fleet's workers, and --slots lets this machine take some too.\n\n" +
			"Examples:\n  jobflow run flow.yaml --param day=2027-01-31\n  jobflow run flow.yaml --root s3://bucket/jobflow --detach",
		Flags: append(requestFlags(), leaseFlag(journal.DefaultLease),
			&cli.BoolFlag{Name: "detach", Usage: "leave the run to a worker and print its id", DisableDefaultText: true}),
		Action: runFlow,
	}
}

// requestFlags are the options that say how a flow is to run.
func requestFlags() []cli.Flag {
	return []cli.Flag{
		paramFlag(), rootFlag(), slotsFlag(), fleetFlag("send tasks to the fleet `NAME`"),
		engineFlag(),
		&cli.StringFlag{Name: "at", Usage: "set run.time to `TIME`", DefaultText: "now"},
		&cli.StringSliceFlag{Name: "step", Usage: "run only the top-level step `NAME`"},
		jsonFlag(),
	}
}

// loadRequest reads the flow file and the requestFlags.
func loadRequest(c *cli.Context) (f *flow.Flow, request client.Request, err error) {
	if err := wantArguments(c, 1, 1); err != nil {
		return nil, request, err
	}
	request = client.Request{Steps: c.StringSlice("step"), Engine: c.String("engine"), Fleet: c.String("fleet")}
	if request.Params, err = parseParams(c.StringSlice("param")); err != nil {
		return nil, request, err
	} else if request.At, err = parseTime("at", c.String("at")); err != nil {
		return nil, request, err
	} else if request.File, err = filepath.Abs(c.Args().First()); err != nil {
		return nil, request, err
	}
	f, err = client.Load(c.Args().First(), client.Checks(request.Engine)...)
	return f, request, err
}

func runFlow(c *cli.Context) error {
	f, request, err := loadRequest(c)
	if err != nil {
		return err
	}
	here, err := openForeground(c, f, c.Bool("json"))
	if err != nil {
		return err
	}
	defer here.Close()
	request.Observer = here.display
	if f.Schedule != nil || slices.ContainsFunc(f.Steps, func(step flow.Step) bool { return step.Schedule != nil }) {
		here.display.Say("running once, now; to follow the flow's schedules: jobflow serve " + flow.ShellWord(c.Args().First()))
	}
	if c.Bool("detach") {
		return detach(c, here, f, request)
	}
	handle, err := here.Start(c.Context, f, request)
	if err != nil {
		return err
	}
	return here.await(handle)
}

func detach(c *cli.Context, here *foreground, f *flow.Flow, request client.Request) error {
	run, err := here.Detach(c.Context, f, request)
	if err != nil {
		return err
	}
	here.display.Say("submitted; to follow it: jobflow status --watch " + run.ID + rootOption(here.Root()))
	if here.json {
		return printJSON(run)
	}
	fmt.Println(run.ID)
	return nil
}
