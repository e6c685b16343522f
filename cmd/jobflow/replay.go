package main

import (
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/report"
)

func replayCommand() *cli.Command {
	toggle := func(name, usage string) cli.Flag {
		return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
	}
	return &cli.Command{
		Name:      "replay",
		Usage:     "run one task of a run on this machine, and commit nothing",
		ArgsUsage: "RUN TASK",
		Description: "TASK is a task's or an attempt's id, as a failure report prints it. The exit status is 1 if the task fails.\n\n" +
			"Examples:\n  jobflow replay last task_17988804000001234_0001_m_000007 --bisect\n" +
			"  jobflow replay last task_17988804000001234_0001_m_000007 --current-files --keep",
		Flags: []cli.Flag{
			toggle("bisect", "find the input line on which the mapper fails"),
			toggle("current-files", "use the task's files as they are now, to try a fix"),
			toggle("keep", "keep the task's folder and output"),
			toggle("bootstrap", "run the flow's bootstrap actions on this machine first"),
			rootFlag(), jsonFlag(),
		},
		Action: replay,
	}
}

func replay(c *cli.Context) error {
	if err := wantArguments(c, 2, 2); err != nil {
		return err
	}
	root, err := openClient(c, nil)
	if err != nil {
		return err
	}
	options := client.ReplayOptions{
		Bisect: c.Bool("bisect"), CurrentFiles: c.Bool("current-files"), Keep: c.Bool("keep"), Bootstrap: c.Bool("bootstrap"),
		Stdout: plainText{os.Stdout}, Stderr: plainText{os.Stderr}, Say: func(text string) { fmt.Fprintln(os.Stderr, report.Line(text)) },
	}
	if c.Bool("json") {
		options.Stdout = options.Stderr
	}
	result, err := root.Replay(c.Context, c.Args().First(), c.Args().Get(1), options)
	if err != nil {
		return err
	} else if c.Bool("json") {
		err = printJSON(result)
	} else {
		report.Replay(os.Stdout, result)
	}
	if err == nil && result.Failure != nil {
		return &exitError{status: exitFailed}
	}
	return err
}

// plainText keeps the whole lines that are written to it from steering a terminal.
type plainText struct{ to io.Writer }

func (p plainText) Write(lines []byte) (int, error) {
	_, err := io.WriteString(p.to, report.Text(string(lines)))
	return len(lines), err
}
