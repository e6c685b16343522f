package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/report"
	"github.com/jobflow/jobflow/steps/hadoop"
)

func streamingCommand() *cli.Command {
	return &cli.Command{
		Name:      "streaming",
		Usage:     "run one job from Hadoop Streaming's own arguments",
		ArgsUsage: "ARGS",
		Description: "Takes the place of \"hadoop jar hadoop-streaming.jar\". jobflow streaming -help lists the arguments.\n\n" +
			"Example:\n  jobflow streaming -files map.py -input books -output counts -mapper map.py -reducer aggregate",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "print-flow", Usage: "print the equal flow file and run nothing", DisableDefaultText: true},
			rootFlag(), slotsFlag(), fleetFlag("send tasks to the fleet `NAME`"), jsonFlag(),
		},
		SkipFlagParsing: true,
		Action:          runStreaming,
	}
}

// takeOwnOptions sets jobflow's own options, which have two dashes, and returns Hadoop's.
func takeOwnOptions(c *cli.Context) (rest []string, err error) {
	for args := c.Args().Slice(); len(args) > 0 && err == nil; args = args[1:] {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(args[0], "--"), "=")
		own := slices.ContainsFunc(c.Command.Flags, func(flag cli.Flag) bool { return flag.Names()[0] == name })
		switch {
		case !strings.HasPrefix(args[0], "--") || !own || name == "help":
			rest = append(rest, args[0])
		case hasValue:
			err = c.Set(name, value)
		case !takesValue(c.Command, name):
			err = c.Set(name, "true")
		case len(args) == 1:
			err = fmt.Errorf("--%s needs a value", name)
		default:
			args = args[1:]
			err = c.Set(name, args[0])
		}
	}
	return rest, err
}

func runStreaming(c *cli.Context) error {
	args, err := takeOwnOptions(c)
	if err != nil {
		return &exitError{hadoop.ExitFailed, err}
	}
	dir, err := os.Getwd()
	if err != nil {
		return &exitError{hadoop.ExitRefused, err}
	}
	f, warnings, err := hadoop.ParseStreaming(args, dir, os.ReadFile)
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "warning: "+report.Text(warning))
	}
	if errors.Is(err, hadoop.ErrHelp) {
		fmt.Print(hadoop.StreamingUsage)
		return nil
	} else if refusal, ok := errors.AsType[*hadoop.StreamingError](err); ok {
		return &exitError{refusal.Code, refusal.Err}
	} else if err != nil {
		return &exitError{hadoop.ExitFailed, err}
	}
	if !c.Bool("print-flow") {
		return runStreamingJob(c, f)
	}
	text, err := f.YAML()
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	return err
}

func runStreamingJob(c *cli.Context, f *flow.Flow) error {
	here, err := openForeground(c, f, c.Bool("json"))
	if err != nil {
		return &exitError{hadoop.ExitRefused, err}
	}
	defer here.Close()
	// Hadoop refuses even an empty folder.
	if exists, err := here.OutputExists(c.Context, f, &f.Steps[0]); err != nil {
		return &exitError{hadoop.ExitRefused, err}
	} else if exists {
		return &exitError{hadoop.ExitOutputExists, fmt.Errorf("output directory %s already exists: remove it or name another", f.Steps[0].Output)}
	}
	handle, err := here.Start(c.Context, f, client.Request{Fleet: c.String("fleet"), Observer: here.display})
	if err != nil {
		return &exitError{hadoop.ExitRefused, err}
	}
	here.summarize = func(run *client.Run) {
		if step := run.Steps[0]; run.State == flow.Succeeded {
			fmt.Fprint(os.Stderr, report.Text(hadoop.FormatCounters(step.Counters)))
			fmt.Fprintln(os.Stderr, "Output directory: "+report.Line(report.Path(step.Output.String())))
		}
	}
	return here.await(handle)
}
