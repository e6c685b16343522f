package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/report"
)

func addStepsCommand() *cli.Command {
	return &cli.Command{
		Name:      "add-steps",
		Usage:     "add steps to a live run",
		ArgsUsage: "[RUN] FILE",
		Description: "FILE holds a YAML list of steps; - is standard input. The first starts at once. Inside a step, RUN is that step's run.\n\n" +
			"Example:\n  echo '[{name: extra, run: ./extra.sh}]' | jobflow add-steps last - --wait",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "wait", Usage: "wait for the steps, and exit 1 if one does not succeed", DisableDefaultText: true},
			rootFlag(), jsonFlag(),
		},
		Action: addSteps,
	}
}

// added is the state of a run with only the steps that were just added.
type added struct {
	ID    string         `json:"id"`
	State flow.State     `json:"state"`
	Steps []*client.Step `json:"steps"`
}

func addSteps(c *cli.Context) (failed error) {
	if err := wantArguments(c, 1, 2); err != nil {
		return err
	}
	id, file := os.Getenv("JOBFLOW_RUN_ID"), c.Args().Get(c.NArg()-1)
	if c.NArg() == 2 {
		id = c.Args().First()
	} else if id == "" {
		return errors.New("outside a step, name the run: jobflow add-steps RUN FILE")
	}
	steps, err := readSteps(file)
	if err != nil {
		return err
	}
	root, err := openClient(c, nil)
	if err != nil {
		return err
	}
	run, err := root.AddSteps(c.Context, id, steps, c.Bool("wait"))
	if err != nil {
		return err
	}
	result := added{ID: run.ID, State: run.State}
	for _, definition := range steps {
		step := run.Step(definition.Name)
		result.Steps = append(result.Steps, step)
		if c.Bool("wait") && (step.State == flow.Failed || step.State == flow.Cancelled) {
			failed = &exitError{status: exitFailed}
		}
		if !c.Bool("json") {
			fmt.Printf("%s: %s\n", step.Name, step.State)
		}
		if step.Error != nil {
			report.Failure(os.Stderr, step.Error)
		}
	}
	if c.Bool("json") {
		return errors.Join(printJSON(result), failed)
	}
	return failed
}

func readSteps(file string) ([]flow.Step, error) {
	source := os.Stdin
	if file != "-" {
		var err error
		if source, err = os.Open(file); err != nil {
			return nil, err
		}
		defer source.Close()
	}
	data, err := io.ReadAll(io.LimitReader(source, flow.MaxFileSize+1))
	if err != nil {
		return nil, err
	}
	return flow.ParseSteps(source.Name(), data)
}
