package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/report"
)

func validateCommand() *cli.Command {
	return &cli.Command{
		Name:        "validate",
		Usage:       "check flow files, without looking at their data",
		ArgsUsage:   "FLOW...",
		Description: "Reports every fault, with its line and column.\n\nExample:\n  jobflow validate flows/*.yaml",
		Flags:       []cli.Flag{&cli.StringFlag{Name: "engine", Usage: "also check what `ENGINE` cannot do"}, jsonFlag()},
		Action:      validate,
	}
}

type verdict struct {
	File     string        `json:"file"`
	Valid    bool          `json:"valid"`
	Problems flow.Problems `json:"problems,omitempty"`
}

func validate(c *cli.Context) (refused error) {
	if err := wantArguments(c, 1, -1); err != nil {
		return err
	}
	var verdicts []verdict
	for _, file := range c.Args().Slice() {
		v := verdict{File: file, Valid: true}
		if _, err := client.Load(file, client.Checks(c.String("engine"))...); err != nil {
			if v.Valid, refused = false, (&exitError{status: exitRefused}); !errors.As(err, &v.Problems) {
				v.Problems = flow.Problems{{File: file, Message: err.Error()}}
			}
		}
		verdicts = append(verdicts, v)
	}
	if c.Bool("json") {
		return errors.Join(printJSON(verdicts), refused)
	}
	for _, v := range verdicts {
		if v.Valid {
			fmt.Println(report.Line(v.File) + ": ok")
		} else {
			fmt.Fprintln(os.Stderr, report.Text(v.Problems.Error()))
		}
	}
	return refused
}
