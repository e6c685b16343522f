package main

import (
	"embed"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

//go:embed completions
var completionScripts embed.FS

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print a shell's completion script",
		ArgsUsage: "bash|zsh|fish",
		Description: "Examples, for ~/.bashrc, ~/.zshrc (after compinit) and config.fish:\n" +
			"  eval \"$(jobflow completion bash)\"\n  source <(jobflow completion zsh)\n  jobflow completion fish | source",
		Action: func(c *cli.Context) error {
			if err := wantArguments(c, 1, 1); err != nil {
				return err
			}
			script, err := completionScripts.ReadFile("completions/" + strings.ToLower(c.Args().First()))
			if err != nil {
				return fmt.Errorf("there is no completion for %q: name bash, zsh or fish", c.Args().First())
			}
			_, err = os.Stdout.Write(script)
			return err
		},
	}
}

// completeCommand answers the scripts: for the words up to the cursor, it prints each way
// to finish the last, with a tab and its meaning. It runs no other command.
func completeCommand() *cli.Command {
	return &cli.Command{
		Name: "__complete", Hidden: true, SkipFlagParsing: true, HideHelp: true,
		Action: func(c *cli.Context) error {
			if words := c.Args().Slice(); len(words) > 0 {
				typed := words[len(words)-1]
				for _, offer := range offers(&cli.Command{Subcommands: c.App.Commands}, words[:len(words)-1], typed) {
					if strings.HasPrefix(offer, typed) {
						fmt.Println(offer)
					}
				}
			}
			return nil
		},
	}
}

func offers(command *cli.Command, before []string, typed string) (all []string) {
	if len(before) > 0 {
		if sub := command.Command(before[0]); sub != nil {
			return offers(sub, before[1:], typed)
		} else if option := before[len(before)-1]; option == "--engine" {
			return []string{"local", "fleet", "emr"}
		} else if strings.HasPrefix(option, "-") && takesValue(command, strings.TrimLeft(option, "-")) {
			return nil
		}
	}
	switch {
	case strings.HasPrefix(typed, "-"):
		for _, flag := range command.VisibleFlags() {
			if documented, ok := flag.(cli.DocGenerationFlag); ok {
				all = append(all, "--"+flag.Names()[0]+"\t"+strings.ReplaceAll(documented.GetUsage(), "`", ""))
			}
		}
		return append(all, "--help\tshow help")
	case slices.ContainsFunc(before, func(word string) bool { return !strings.HasPrefix(word, "-") }):
		return nil
	case strings.HasPrefix(command.ArgsUsage, "RUN"):
		return []string{"last\tthe latest run"}
	case strings.Contains(command.ArgsUsage, "|") && command.ArgsUsage == strings.ToLower(command.ArgsUsage):
		return strings.Split(command.ArgsUsage, "|")
	}
	for _, sub := range command.VisibleCommands() {
		all = append(all, sub.Name+"\t"+sub.Usage)
	}
	return all
}
