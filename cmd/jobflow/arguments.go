package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow/suggest"
	"github.com/jobflow/jobflow/flow/timetext"
)

// optionsFirst moves a command's options before its arguments, where urfave/cli
// looks for them. args starts with the name of the program or the parent command.
func optionsFirst(commands []*cli.Command, args []string) []string {
	if len(args) < 2 {
		return args
	}
	at := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(args[1]) })
	if at < 0 || commands[at].SkipFlagParsing {
		return args
	} else if len(commands[at].Subcommands) > 0 {
		return append(args[:1:1], optionsFirst(commands[at].Subcommands, args[1:])...)
	}
	options := slices.Clone(args[:2])
	var arguments []string
	for rest := args[2:]; len(rest) > 0; rest = rest[1:] {
		switch word := rest[0]; {
		case word == "--":
			arguments, rest = append(arguments, rest[1:]...), rest[len(rest)-1:]
		case word == "-" || !strings.HasPrefix(word, "-"):
			arguments = append(arguments, word)
		case !takesValue(commands[at], strings.TrimLeft(word, "-")):
			options = append(options, word)
		case len(rest) == 1:
			// Left last, it is reported as lacking its value.
			return append(options, word)
		default:
			options, rest = append(options, word, rest[1]), rest[1:]
		}
	}
	if slices.Contains(options, "--help") || slices.Contains(options, "-h") {
		return options
	}
	return slices.Concat(options, []string{"--"}, arguments)
}

func takesValue(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		documented, ok := flag.(cli.DocGenerationFlag)
		return ok && documented.TakesValue() && slices.Contains(flag.Names(), name)
	})
}

func usageError(c *cli.Context, err error, _ bool) error {
	message := strings.Replace(err.Error(), "flag provided but not defined: -", "there is no option --", 1)
	return fmt.Errorf("%s; see %s --help", message, c.Command.HelpName)
}

func unknownCommand(c *cli.Context) error {
	if !c.Args().Present() {
		return cli.ShowAppHelp(c)
	}
	var names []string
	for _, command := range c.App.VisibleCommands() {
		names = append(names, command.Name)
	}
	return fmt.Errorf("there is no command %q; %s", c.Args().First(), suggest.Hint(c.Args().First(), names))
}

// wantArguments checks the number of a command's arguments. A most below 0 means any number.
func wantArguments(c *cli.Context, least, most int) error {
	if c.NArg() < least || most >= 0 && c.NArg() > most {
		return errors.New(strings.TrimSpace("usage: " + c.Command.HelpName + " [options] " + c.Command.ArgsUsage))
	}
	return nil
}

func parseParams(pairs []string) (map[string]string, error) {
	params := map[string]string{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("--param %s: write it as NAME=VALUE", pair)
		}
		params[name] = value
	}
	return params, nil
}

// parseTime reads an option's time. One with no offset is in UTC, and an empty one is zero.
func parseTime(option, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	t, err := timetext.ParseTime(text, time.UTC)
	if err != nil {
		return t, fmt.Errorf("--%s: %w", option, err)
	}
	return t, nil
}
