package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow/plan"
	"github.com/jobflow/jobflow/flow/report"
)

func planCommand() *cli.Command {
	return &cli.Command{
		Name:      "plan",
		Usage:     "show what a run would do, and change nothing",
		ArgsUsage: "FLOW",
		Description: "It takes the options of jobflow run. The exit status is 2 if the run would be refused.\n\n" +
			"Examples:\n  jobflow plan flow.yaml --root s3://bucket/jobflow\n  jobflow plan flow.yaml --graph\n" +
			"  jobflow plan flow.yaml --root s3://bucket/jobflow --engine emr --json",
		Flags: append(requestFlags(),
			&cli.BoolFlag{Name: "graph", Usage: "print only the steps and their needs, as a Mermaid flowchart", DisableDefaultText: true},
			&cli.IntFlag{Name: "rounds", Usage: "estimate a loop with until at `N` rounds", DefaultText: strconv.Itoa(plan.DefaultRounds)}),
		Action: planFlow,
	}
}

func planFlow(c *cli.Context) error {
	f, request, err := loadRequest(c)
	switch {
	case err != nil:
		return err
	case c.IsSet("rounds") && c.Int("rounds") < 1:
		return fmt.Errorf("--rounds %d: it must be at least 1", c.Int("rounds"))
	case c.Bool("graph") && c.Bool("json"):
		return errors.New("--graph prints Mermaid and --json prints JSON: give one of them")
	case c.Bool("graph"):
		plan.Graph(os.Stdout, f)
		return nil
	}
	root, err := openClient(c, f)
	if err != nil {
		return err
	}
	planned, err := root.Plan(c.Context, f, request, c.Int("rounds"))
	if err != nil {
		return err
	} else if c.Bool("json") {
		err = printJSON(planned)
	} else {
		report.Plan(os.Stdout, planned)
	}
	if err == nil && len(planned.Refusals) > 0 {
		return errors.New("the run would be refused:\n" + strings.Join(planned.Refusals, "\n"))
	}
	return err
}
