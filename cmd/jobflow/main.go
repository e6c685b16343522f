// Command jobflow runs flows of map-reduce jobs and commands, on one machine, on a
// fleet of workers over S3 and SQS, or on Amazon EMR.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/urfave/cli/v2"

	_ "github.com/jobflow/jobflow/cmd/jobflow/heap"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/report"
)

// The exit statuses.
const (
	exitFailed      = 1
	exitRefused     = 2
	exitInterrupted = 130
)

// exitError ends the program with a status other than exitRefused. Its err may be nil.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.err) }

func main() {
	os.Exit(execute(os.Args))
}

func newApp() *cli.App {
	app := &cli.App{
		Name:  "jobflow",
		Usage: "run flows of map-reduce jobs and commands: here, on a fleet, or on Amazon EMR",
		Description: "Start with: jobflow init && jobflow run flow.yaml\n" +
			"Exit status: 0 succeeded, 1 the run failed, 2 refused before anything ran, 130 interrupted.",
		Version: version(),
		Commands: []*cli.Command{
			runCommand(), streamingCommand(), initCommand(), validateCommand(), planCommand(),
			listCommand(), statusCommand(), cancelCommand(), resumeCommand(), addStepsCommand(),
			serveCommand(), backfillCommand(), workerCommand(), workersCommand(), infraCommand(),
			logsCommand(), replayCommand(), gcCommand(), schemaCommand(), completionCommand(), completeCommand(),
		},
		Action:                    unknownCommand,
		DisableSliceFlagSeparator: true,
		OnUsageError:              usageError,
		ExitErrHandler:            func(*cli.Context, error) {},
	}
	for _, command := range app.Commands {
		command.OnUsageError = usageError
		// Otherwise a flow or step named help or h could not be an argument.
		command.HideHelpCommand = true
	}
	return app
}

func execute(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), interruptions()...)
	// A second signal ends the program at once.
	context.AfterFunc(ctx, stop)
	offerSelfToSteps()

	app := newApp()
	err := app.RunContext(ctx, optionsFirst(app.Commands, args))
	status := 0
	if exit, ok := errors.AsType[*exitError](err); ok {
		status, err = exit.status, exit.err
	} else if err != nil {
		status = exitRefused
	}
	if status != 0 && ctx.Err() != nil {
		return exitInterrupted
	}
	if problems, ok := errors.AsType[flow.Problems](err); ok && problems[0].File != "" {
		fmt.Fprintln(os.Stderr, report.Text(err.Error()))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "jobflow: "+report.Text(explain(err)))
	}
	return status
}

// interruptions leaves out a hangup that nohup has turned off, which listening would turn on again.
func interruptions() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// offerSelfToSteps lets a driver step call jobflow, even if this one is not installed.
func offerSelfToSteps() {
	if self, err := os.Executable(); err == nil && filepath.Base(self) == "jobflow" {
		os.Setenv("PATH", os.Getenv("PATH")+string(filepath.ListSeparator)+filepath.Dir(self))
	}
}
