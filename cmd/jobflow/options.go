package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/task"
)

// The options that several commands share.

func rootFlag() cli.Flag {
	return &cli.StringFlag{Name: "root", Usage: "keep state under `ROOT`, a folder or s3://bucket/prefix", DefaultText: "$JOBFLOW_ROOT, else ~/.local/state/jobflow"}
}

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}
}

func slotsFlag() cli.Flag {
	return &cli.IntFlag{Name: "slots", Usage: "run `N` tasks at once on this machine", DefaultText: "its CPUs"}
}

func leaseFlag(fallback time.Duration) cli.Flag {
	return &cli.DurationFlag{Name: "lease", Usage: "let others take over this process's work after `TIME` of silence", DefaultText: fallback.String()}
}

func fleetFlag(usage string) cli.Flag {
	return &cli.StringFlag{Name: "fleet", Usage: usage, DefaultText: "default"}
}

func engineFlag() cli.Flag {
	return &cli.StringFlag{Name: "engine", Usage: "run on `ENGINE`: local, fleet or emr", DefaultText: "by the root"}
}

func paramFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "param", Usage: "set a parameter, as `NAME=VALUE`", KeepSpace: true}
}

// clientOptions reads --root, --slots and --lease. The flow, if any, may name the root.
func clientOptions(c *cli.Context, f *flow.Flow) (options client.Options, err error) {
	options = client.Options{Slots: c.Int("slots"), Lease: c.Duration("lease")}
	if options.Slots < 0 {
		return options, fmt.Errorf("--slots %d: it cannot be negative", options.Slots)
	} else if c.IsSet("lease") && options.Lease < time.Second {
		return options, fmt.Errorf("--lease %s: it must be at least 1s", options.Lease)
	}
	options.Root, err = client.FindRoot(c.String("root"), f)
	return options, err
}

// openClient returns a client for a command that shows no run as it goes.
func openClient(c *cli.Context, f *flow.Flow) (*client.Client, error) {
	options, err := clientOptions(c, f)
	if err != nil {
		return nil, err
	}
	return client.Open(c.Context, options)
}

// rootOption returns what a suggested command needs in order to find the root.
func rootOption(root string) string {
	if usual, _ := client.FindRoot("", nil); usual == root {
		return ""
	}
	return " --root " + flow.ShellWord(root)
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// explain returns an error's text, with its hint if it has one.
func explain(err error) string {
	if failure, ok := errors.AsType[*task.Failure](err); ok && failure.Hint != "" {
		return err.Error() + "\nhint: " + failure.Hint
	}
	return err.Error()
}
