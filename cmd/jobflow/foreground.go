package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/report"
)

// foreground coordinates a run in this process and shows it.
type foreground struct {
	*client.Client
	screen  *report.Screen
	display *report.Display
	json    bool
	// summarize tells people how the run has ended.
	summarize func(*client.Run)
}

func openForeground(c *cli.Context, f *flow.Flow, json bool) (*foreground, error) {
	options, err := clientOptions(c, f)
	if err != nil {
		return nil, err
	}
	// A reader that goes away, as head does, must not take the run with it. Unlike Ignore, this leaves steps their SIGPIPE.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	screen := report.NewScreen(os.Stderr)
	options.Stdout, options.Stderr = screen.Relay(os.Stdout), screen.Relay(os.Stderr)
	if json {
		// Standard output holds the one object and nothing else.
		options.Stdout = options.Stderr
	}
	opened, err := client.Open(c.Context, options)
	return &foreground{Client: opened, screen: screen, display: report.NewDisplay(screen), json: json, summarize: func(run *client.Run) {
		fmt.Fprintln(os.Stderr)
		report.Summary(os.Stdout, run, layout.Root(options.Root))
	}}, err
}

// await concludes a run once it has ended.
func (f *foreground) await(handle *client.Handle) error {
	run, err := handle.Wait()
	f.screen.Show(nil)
	if err != nil {
		return &exitError{exitFailed, fmt.Errorf("%w\nto go on from here:  jobflow resume %s%s", err, run.ID, rootOption(f.Root()))}
	}
	return f.conclude(run)
}

// conclude shows an ended run, and returns the exit status as an error.
func (f *foreground) conclude(run *client.Run) (err error) {
	if f.json {
		err = printJSON(run)
	} else {
		f.summarize(run)
	}
	report.Failures(os.Stderr, run, rootOption(f.Root()))
	if err != nil || run.State != flow.Succeeded {
		return &exitError{exitFailed, err}
	}
	return nil
}
