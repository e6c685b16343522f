package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/report"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "show how a run stands",
		ArgsUsage:   "RUN",
		Description: "RUN is an id from jobflow list, or \"last\". With --watch the exit status is the run's.\n\nExample:\n  jobflow status last --watch",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "watch", Aliases: []string{"w"}, Usage: "follow the run until it ends", DisableDefaultText: true},
			rootFlag(), jsonFlag(),
		},
		Action: status,
	}
}

// standing is a run with what only its head knows.
type standing struct {
	*client.Run
	Abandoned bool              `json:"abandoned,omitempty"`
	Pools     []history.PoolUse `json:"pools,omitempty"`
	// EmptyFleets names the fleets with no worker on which a detached run has tasks.
	EmptyFleets []string `json:"empty_fleets,omitempty"`
}

func status(c *cli.Context) error {
	if err := wantArguments(c, 1, 1); err != nil {
		return err
	}
	root, err := openClient(c, nil)
	if err != nil {
		return err
	}
	var now standing
	screen, states := report.NewScreen(os.Stderr), map[string]string{}
	_, err = root.Follow(c.Context, c.Args().First(), func(run *client.Run, head client.Head) bool {
		if now = (standing{Run: run}); !run.State.Ended() {
			now.Abandoned, now.Pools = head.Abandoned, head.Pools
		}
		if !c.Bool("watch") || run.State.Ended() || now.Abandoned && !run.Submission.Detached {
			return true
		}
		now.watch(screen, root.Root(), states)
		return false
	})
	if screen.Show(nil); err != nil {
		return err
	}
	if now.Submission.Detached && !now.State.Ended() {
		census, err := root.Workers(c.Context)
		if err != nil {
			return err
		}
		for _, run := range census.Runs {
			if run.ID == now.ID && run.Demand > 0 && census.Slots(run.Fleet) == 0 {
				now.EmptyFleets = append(now.EmptyFleets, run.Fleet)
			}
		}
	}
	if c.Bool("json") {
		err = printJSON(now)
	} else {
		now.write(os.Stdout, root.Root())
	}
	if err == nil && c.Bool("watch") && now.State != flow.Succeeded {
		return &exitError{status: exitFailed}
	}
	return err
}

// watch redraws the run on a terminal, and elsewhere prints the steps whose state has changed.
func (s standing) watch(screen *report.Screen, root string, states map[string]string) {
	if screen.Live {
		var text strings.Builder
		s.write(&text, root)
		screen.Show(strings.Split(strings.TrimSpace(text.String()), "\n"))
		return
	}
	for _, step := range s.Steps {
		if state := string(step.State); states[step.Path] != state && step.State != flow.Pending {
			states[step.Path] = state
			screen.Println(step.Path + ": " + state)
		}
	}
}

func (s standing) write(w io.Writer, root string) {
	report.Summary(w, s.Run, layout.Root(root))
	if len(s.Pools) > 0 {
		rows := [][]string{{}, {"POOL", "SHARE", "RUNNING", "WANTED"}}
		for _, pool := range s.Pools {
			rows = append(rows, []string{pool.Name, fmt.Sprintf("%.3g", pool.Share), strconv.Itoa(pool.Running), strconv.Itoa(pool.Demand)})
		}
		report.Table(w, rows)
	}
	report.Failures(w, s.Run, rootOption(root))
	for _, fleet := range s.EmptyFleets {
		fmt.Fprintf(w, "\nwaiting for a worker of the fleet %s to take its tasks\n", fleet)
	}
	if s.Abandoned && s.Submission.Detached {
		fmt.Fprintf(w, "\nwaiting for a worker of the fleet %s to coordinate it\n", s.Submission.Fleet)
	} else if s.Abandoned {
		fmt.Fprintf(w, "\nits coordinator is gone; to go on from here:  jobflow resume %s%s\n", s.ID, report.Line(rootOption(root)))
	}
}
