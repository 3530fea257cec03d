package cmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node"
)

func deployCommand() *cli.Command {
	return &cli.Command{
		Name:        "deploy",
		Usage:       "apply statements at a site, all or none",
		ArgsUsage:   "FILE.sql",
		Description: "Prints which sites each query reads. The same file twice changes nothing.",
		Flags:       clientFlags(sqlFlag(), sitesFlag(), jsonFlag()),
		Action:      deploy,
	}
}

func deploy(c *cli.Context) error {
	script, err := readOneScript(c)
	if err != nil {
		return err
	}
	if c.IsSet("sites") {
		return rollOut(c, script)
	}
	text, err := sendModules(c, script)
	if err != nil {
		return err
	}
	deployment, err := connect(c).Deploy(c.Context, text)
	if err != nil {
		return inScript(script, err)
	}
	for _, warning := range deployment.Warnings {
		defer warn(warning)
	}
	if c.Bool("json") {
		return printJSON(deployment)
	}
	for _, change := range deployment.Changes {
		line := fmt.Sprintf("%s %s: %s", change.Kind, change.Name, change.Action)
		if change.KeptState {
			line += ", keeps its state"
		}
		if len(change.Sites) > 0 {
			line += ", reads " + strings.Join(change.Sites, ", ")
		}
		if _, err := fmt.Println(printable(line)); err != nil {
			return err
		}
	}
	return nil
}

func readOneScript(c *cli.Context) (node.Script, error) {
	scripts, err := readScripts(c)
	if err != nil {
		return node.Script{}, err
	}
	if len(scripts) > 1 {
		return node.Script{}, usagef("%s takes one script: to give it several, pipe them in with cat FILE... | %[1]s -", c.Command.HelpName)
	}
	return scripts[0], nil
}

// inScript adds the name of the file to a fault that a node found in its SQL.
func inScript(script node.Script, err error) error {
	if refusal, refused := errors.AsType[*client.Error](err); refused && refusal.Line > 0 && script.Name != "" {
		return fmt.Errorf("%s: %w", script.Name, err)
	}
	return err
}

func dropCommand() *cli.Command {
	return &cli.Command{
		Name:      "drop",
		Usage:     "stop a query at every site, and free its state",
		ArgsUsage: "QUERY",
		Flags:     clientFlags(),
		Action: func(c *cli.Context) error {
			if err := wantArguments(c, 1); err != nil {
				return err
			}
			if err := connect(c).Drop(c.Context, c.Args().First()); err != nil {
				return err
			}
			_, err := fmt.Printf("query %s: dropped\n", printable(c.Args().First()))
			return err
		},
	}
}
