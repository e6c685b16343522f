package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/report"
)

func infraCommand() *cli.Command {
	commands := []*cli.Command{{
		Name:  "up",
		Usage: "create the stack, or bring it up to date, and print its root",
		Description: "An option that is left out keeps its value; an empty one, such as --read '', clears a list.\n\n" +
			"Example:\n  export JOBFLOW_ROOT=$(jobflow infra up --spot --max-workers 50 --read s3://logs --write s3://reports/daily)",
		Flags:  stackFlags(stackSettingFlags()...),
		Action: infraUp,
	}, {
		Name:   "down",
		Usage:  "end the machines and delete the stack; the bucket and its data stay",
		Flags:  stackFlags(&cli.BoolFlag{Name: "force", Usage: "even while runs use the fleet", DisableDefaultText: true}),
		Action: infraDown,
	}, {
		Name:   "status",
		Usage:  "show the stack, its machines and their failures",
		Flags:  stackFlags(),
		Action: infraStatus,
	}, {
		Name:   "template",
		Usage:  "print the CloudFormation template that up would apply",
		Flags:  stackFlags(stackSettingFlags()...),
		Action: infraTemplate,
	}, {
		Name:   "recall",
		Usage:  "start a machine if a detached run waits for an empty fleet; a stack's machine runs this as it leaves",
		Hidden: true,
		Flags:  []cli.Flag{rootFlag(), fleetFlag("the fleet `NAME`"), jsonFlag()},
		Action: infraRecall,
	}}
	for _, command := range commands {
		command.OnUsageError, command.HideHelpCommand = usageError, true
		command.Before = func(c *cli.Context) error { return wantArguments(c, 0, 0) }
	}
	return &cli.Command{
		Name:        "infra",
		Usage:       "set up a bucket and a fleet that grows from zero, on AWS",
		Description: "Its commands are up, down, status and template.\n\nExample:\n  export JOBFLOW_ROOT=$(jobflow infra up)",
		Subcommands: commands,
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("there is no command infra %q; use up, down, status or template", c.Args().First())
			}
			return cli.ShowSubcommandHelp(c)
		},
	}
}

func stackFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		&cli.StringFlag{Name: "name", Usage: "the `NAME` of the stack and the start of its bucket's", DefaultText: "jobflow"},
		fleetFlag("the stack of the fleet `NAME`"), jsonFlag())
}

func stackSettingFlags() []cli.Flag {
	usual := client.StackDefaults()
	return []cli.Flag{
		&cli.IntFlag{Name: "max-workers", Usage: "grow to at most `N` machines", DefaultText: strconv.Itoa(usual.MaxWorkers)},
		&cli.StringSliceFlag{Name: "instance-type", Usage: "use machines of `TYPE`", DefaultText: strings.Join(usual.InstanceTypes, ",")},
		&cli.BoolFlag{Name: "spot", Usage: "use spot machines; --spot=false goes back to on-demand", DisableDefaultText: true},
		&cli.IntFlag{Name: "slots", Usage: "run `N` tasks at once on each machine", DefaultText: "its CPUs"},
		&cli.IntFlag{Name: "disk", Usage: "give each machine a disk of `GIB`", DefaultText: strconv.Itoa(usual.Disk)},
		&cli.DurationFlag{Name: "idle-exit", Usage: "end a machine after `TIME` with no work", DefaultText: usual.IdleExit.String()},
		&cli.StringSliceFlag{Name: "read", Usage: "let workers read `s3://BUCKET[/FOLDER]`"},
		&cli.StringSliceFlag{Name: "write", Usage: "let workers read and write `s3://BUCKET[/FOLDER]`"},
		&cli.StringSliceFlag{Name: "policy", Usage: "also give workers the IAM policy `ARN`"},
		&cli.StringSliceFlag{Name: "secret", Usage: "set the workers' `VARIABLE` from /NAME/VARIABLE in Parameter Store"},
		&cli.StringFlag{Name: "bucket", Usage: "keep the root in `BUCKET`, new or existing", DefaultText: "NAME-ACCOUNT-REGION"},
		&cli.StringFlag{Name: "vpc", Usage: "use the VPC `ID`, with --subnet", DefaultText: "the default VPC"},
		&cli.StringSliceFlag{Name: "subnet", Usage: "start machines in the subnet `ID`"},
		&cli.StringFlag{Name: "image", Usage: "start machines from `AMI`", DefaultText: "latest, of Amazon Linux 2023"},
		&cli.StringFlag{Name: "binary", Usage: "give the machines `FILE`, a jobflow for Linux", DefaultText: "this one, or one built with Go"},
		&cli.BoolFlag{Name: "emr", Usage: "also make the roles that --engine emr needs", DisableDefaultText: true},
	}
}

func stackID(c *cli.Context) client.StackID {
	return client.StackID{Name: c.String("name"), Fleet: c.String("fleet")}
}

func stackChange(c *cli.Context) (client.StackChange, error) {
	// Settings would take a 0 for an option that was left out.
	for _, name := range []string{"max-workers", "slots", "disk", "idle-exit"} {
		if c.IsSet(name) && c.Int(name) == 0 && c.Duration(name) == 0 {
			return client.StackChange{}, fmt.Errorf("--%s must be more than 0", name)
		}
	}
	list := func(name string) []string {
		if !c.IsSet(name) {
			return nil
		}
		return append([]string{}, strings.FieldsFunc(strings.Join(c.StringSlice(name), ","), func(r rune) bool { return r == ',' })...)
	}
	choice := func(name string) *bool {
		if !c.IsSet(name) {
			return nil
		}
		return new(c.Bool(name))
	}
	return client.StackChange{Binary: c.String("binary"), Settings: client.StackSettings{
		Bucket: c.String("bucket"), MaxWorkers: c.Int("max-workers"), InstanceTypes: list("instance-type"), Spot: choice("spot"),
		Slots: c.Int("slots"), Disk: c.Int("disk"), IdleExit: c.Duration("idle-exit"), Image: c.String("image"),
		Read: list("read"), Write: list("write"), Policies: list("policy"), Secrets: list("secret"),
		VPC: c.String("vpc"), Subnets: list("subnet"), EMR: choice("emr"),
	}}, nil
}

func sayOfStack(text string) { fmt.Fprintln(os.Stderr, report.Line(text)) }

// onStack does something to the stack, and shows the status that results.
func onStack(c *cli.Context, do func(*client.Stack, context.Context) (client.StackStatus, error), show func(client.StackStatus)) error {
	stack, err := client.OpenStack(c.Context, stackID(c), sayOfStack)
	if err != nil {
		return err
	}
	status, err := do(stack, c.Context)
	switch {
	case errors.Is(err, client.ErrStackRefused):
		return err
	case err != nil:
		return &exitError{exitFailed, err}
	case c.Bool("json"):
		return printJSON(status)
	}
	show(status)
	return nil
}

func infraUp(c *cli.Context) error {
	change, err := stackChange(c)
	if err != nil {
		return err
	}
	up := func(s *client.Stack, ctx context.Context) (client.StackStatus, error) { return s.Up(ctx, change) }
	return onStack(c, up, func(status client.StackStatus) {
		report.Table(os.Stderr, stackRows(status))
		sayOfStack("to use it: export JOBFLOW_ROOT=" + status.Root)
		fmt.Println(status.Root)
	})
}

func infraDown(c *cli.Context) error {
	down := func(s *client.Stack, ctx context.Context) (client.StackStatus, error) {
		return s.Down(ctx, c.Bool("force"))
	}
	return onStack(c, down, func(status client.StackStatus) {
		fmt.Printf("there is now no stack %s in %s\n", status.Stack, status.Region)
		if status.Root != "" {
			fmt.Printf("the bucket of %s is kept, with all its data\n", status.Root)
		}
	})
}

func infraStatus(c *cli.Context) error {
	return onStack(c, (*client.Stack).Status, func(status client.StackStatus) {
		if status.Settings == nil {
			fmt.Printf("there is no stack %s in %s; jobflow infra up makes one\n", status.Stack, status.Region)
			return
		}
		report.Table(os.Stdout, stackRows(status))
	})
}

func stackRows(status client.StackStatus) [][]string {
	settings, market := status.Settings, "on-demand"
	if *settings.Spot {
		market = "spot"
	}
	rows := [][]string{
		{"stack", fmt.Sprintf("%s in %s, %s", status.Stack, status.Region, status.State)},
		{"root", status.Root},
		{"fleet", fmt.Sprintf("%s: %d running, %d wanted, at most %d", status.Fleet, len(status.Machines), status.Desired, settings.MaxWorkers)},
		{"machines", fmt.Sprintf("%s %s, %s each, ended after %s idle",
			market, strings.Join(settings.InstanceTypes, " or "), report.Count(settings.Slots, "slot"), report.Duration(settings.IdleExit))},
	}
	add := func(label, prefix string, values ...string) {
		for _, value := range values {
			rows = append(rows, []string{label, prefix + value})
		}
	}
	add("reads", "s3://", settings.Read...)
	add("writes", "s3://", settings.Bucket)
	add("writes", "s3://", settings.Write...)
	if emr := status.EMR; emr != nil {
		add("emr", "", "service_role "+emr.ServiceRole, "instance_role "+emr.InstanceRole)
	}
	for _, machine := range status.Machines {
		add("machine", "", strings.Join([]string{machine.ID, machine.Type, machine.Zone, machine.State}, " "))
	}
	add("problem", "", status.Problems...)
	return rows
}

func infraTemplate(c *cli.Context) error {
	change, err := stackChange(c)
	if err != nil {
		return err
	}
	template, err := client.StackTemplate(c.Context, stackID(c), change, sayOfStack)
	if err != nil {
		return err
	}
	body := []byte(template)
	if c.Bool("json") {
		if body, err = yaml.YAMLToJSON(body); err != nil {
			return err
		}
		return printJSON(json.RawMessage(body))
	}
	_, err = os.Stdout.Write(body)
	return err
}

func infraRecall(c *cli.Context) error {
	root, err := openClient(c, nil)
	if err != nil {
		return err
	}
	recalled, err := root.Recall(c.Context, c.String("fleet"))
	if err == nil && c.Bool("json") {
		return printJSON(map[string]bool{"recalled": recalled})
	} else if recalled {
		sayOfStack("a detached run is waiting, so another machine starts")
	}
	return err
}
