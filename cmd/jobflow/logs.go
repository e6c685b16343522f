package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/report"
)

func logsCommand() *cli.Command {
	return &cli.Command{
		Name:      "logs",
		Usage:     "show what a run's tasks printed",
		ArgsUsage: "RUN [STEP]",
		Description: "STEP is a name or a path such as rank/join, rank#3 or sweep[2]. With --json, each log or addition to one is a line.\n\n" +
			"Examples:\n  jobflow logs last count\n  jobflow logs last --follow",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "task", Usage: "show only the task or attempt `ID`"},
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on until the run ends", DisableDefaultText: true},
			rootFlag(), jsonFlag(),
		},
		Action: logs,
	}
}

func logs(c *cli.Context) error {
	if err := wantArguments(c, 1, 2); err != nil {
		return err
	}
	root, err := openClient(c, nil)
	if err != nil {
		return err
	}
	page := &logPage{out: bufio.NewWriter(os.Stdout)}
	show := page.show
	if c.Bool("json") {
		encoder := json.NewEncoder(os.Stdout)
		show = func(log client.LogText) error { return encoder.Encode(log) }
	}
	filter := client.LogFilter{Step: c.Args().Get(1), Task: c.String("task")}
	if err := root.StreamLogs(c.Context, c.Args().First(), filter, c.Bool("follow"), show); err != nil {
		return err
	}
	if page.attempt == "" && !c.Bool("json") {
		fmt.Fprintln(os.Stderr, "no logs: these tasks have printed nothing")
	}
	return nil
}

// logPage prints logs, with a header wherever another attempt's begins.
type logPage struct {
	out     *bufio.Writer
	attempt string
}

func (p *logPage) show(log client.LogText) error {
	if log.Attempt != p.attempt && !log.Alone {
		about := strings.TrimSpace(log.Step + " " + log.Attempt + " " + string(log.State))
		if log.Worker != "" {
			about += " on " + log.Worker
		}
		fmt.Fprintf(p.out, "==> %s <==\n", report.Line(about))
	}
	p.attempt = log.Attempt
	fmt.Fprintln(p.out, strings.TrimSuffix(report.Text(log.Text), "\n"))
	return p.out.Flush()
}
