package main

import (
	"bytes"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
)

func schemaCommand() *cli.Command {
	return &cli.Command{
		Name:  "schema",
		Usage: "print the JSON Schema of flow files, for editors",
		Description: "An editor with the YAML language server completes and checks a flow that starts with:\n" +
			"  # yaml-language-server: $schema=jobflow.schema.json\n\nExample:\n  jobflow schema > jobflow.schema.json",
		Action: func(c *cli.Context) error {
			if err := wantArguments(c, 0, 0); err != nil {
				return err
			}
			schema, err := flow.Schema()
			if err == nil {
				_, err = fmt.Printf("%s\n", bytes.TrimSpace(schema))
			}
			return err
		},
	}
}
