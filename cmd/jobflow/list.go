package main

import (
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/report"
	"github.com/jobflow/jobflow/flow/timetext"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "list runs, newest first",
		Description: "Example:\n  jobflow list --flow nightly --state failed --since 48h",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "flow", Usage: "only runs of the flow `NAME`"},
			&cli.StringFlag{Name: "state", Usage: "only runs in `STATE`"},
			&cli.StringFlag{Name: "user", Usage: "only runs that `USER` submitted"},
			&cli.StringFlag{Name: "since", Usage: "only runs started since `TIME`, or within a time such as 48h"},
			&cli.IntFlag{Name: "limit", Value: 20, Usage: "at most `N` runs; 0 lists all"},
			rootFlag(), jsonFlag(),
		},
		Action: list,
	}
}

func list(c *cli.Context) error {
	if err := wantArguments(c, 0, 0); err != nil {
		return err
	}
	wanted, err := flow.RunStates.Filter(c.String("state"))
	if err != nil {
		return fmt.Errorf("--state %s: %w", c.String("state"), err)
	}
	filter := client.Filter{Name: c.String("flow"), User: c.String("user"), State: wanted, Limit: c.Int("limit")}
	if age, err := timetext.ParseDuration(c.String("since")); err == nil {
		filter.Since = time.Now().Add(-age)
	} else if filter.Since, err = parseTime("since", c.String("since")); err != nil {
		return err
	}
	root, err := openClient(c, nil)
	if err != nil {
		return err
	}
	heads, err := root.List(c.Context, filter)
	if err != nil {
		return err
	} else if c.Bool("json") {
		return printJSON(heads)
	}
	rows := [][]string{{"RUN", "FLOW", "STATE", "STARTED", "TIME", "ERROR"}}
	for _, head := range heads {
		state := string(head.State)
		if head.Abandoned && head.State == flow.Running {
			state += " (no coordinator)"
		}
		rows = append(rows, []string{
			head.ID, head.Name, state, head.Started.Local().Format(time.DateTime), report.Elapsed(head.Started, head.Ended), fmt.Sprintf("%.70s", head.Error),
		})
	}
	report.Table(os.Stdout, rows)
	return nil
}
