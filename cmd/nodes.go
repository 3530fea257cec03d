package cmd

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
)

func nodesCommand() *cli.Command {
	command := listCommand("nodes", "list this site's nodes, or remove one", (*client.Client).Nodes,
		[]string{"NODE", "STATE", "ROLE", "CPU USED", "CPU BUDGET", "ADDRESS"},
		func(n client.Node) [][]string {
			return [][]string{{n.ID, n.State, n.Role, fmt.Sprintf("%.2f", n.CPUUsed), fmt.Sprintf("%.2f", n.CPUBudget), n.Address}}
		})
	command.ArgsUsage = "[remove ID]"
	command.Description = "A start or an end of an ID will do, if only one node has it."
	command.Flags = append(command.Flags,
		&cli.BoolFlag{Name: "force", Usage: "remove the node even if that loses what only it holds", DisableDefaultText: true})
	list := command.Action
	command.Action = func(c *cli.Context) error {
		switch {
		case c.Args().First() == "remove":
			return removeNode(c)
		case c.Bool("force"):
			return usagef("--force goes with weir nodes remove ID")
		}
		return list(c)
	}
	return command
}

func removeNode(c *cli.Context) error {
	if c.Args().Get(1) == "" {
		return usagef("weir nodes remove needs the ID of a node: weir nodes lists them")
	}
	if err := wantArguments(c, 2); err != nil {
		return err
	}
	removed, err := connect(c).RemoveNode(c.Context, c.Args().Get(1), c.Bool("force"))
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(removed)
	}
	_, err = fmt.Printf("node %s: removed\n", printable(removed.ID))
	return err
}
