package main

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/report"
)

//go:embed starter
var starterFiles embed.FS

func initCommand() *cli.Command {
	return &cli.Command{
		Name:        "init",
		Usage:       "write a starter flow",
		ArgsUsage:   "[DIR]",
		Description: "Writes a word count with its mapper and a sample input. It replaces no file.\n\nExample:\n  jobflow init && jobflow run flow.yaml",
		Action: func(c *cli.Context) error {
			if err := wantArguments(c, 0, 1); err != nil {
				return err
			}
			return writeStarter(cmp.Or(c.Args().First(), "."))
		},
	}
}

func writeStarter(dir string) error {
	starter, err := fs.Sub(starterFiles, "starter")
	if err != nil {
		return err
	}
	entries, err := fs.ReadDir(starter, ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if _, err := os.Lstat(filepath.Join(dir, entry.Name())); err == nil {
			return fmt.Errorf("%s exists already: name a new folder, as in jobflow init my-flow", filepath.Join(dir, entry.Name()))
		}
	}
	if err := os.CopyFS(dir, starter); err != nil {
		return err
	}
	fmt.Println("wrote a starter flow; to run it: jobflow run " + report.Line(flow.ShellWord(filepath.Join(dir, "flow.yaml"))))
	return nil
}
