package cmd

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/shedding"
)

func shedderFlag(defaultText string) cli.Flag {
	return &cli.StringFlag{Name: "shedder", Usage: "the shedding `POLICY`: " + strings.Join(shedding.Policies(), ", "), DefaultText: defaultText, Action: checkShedder}
}

func checkShedder(_ *cli.Context, name string) error {
	if _, err := shedding.NewPolicy(name); err != nil {
		return usageError{err}
	}
	return nil
}

func shedderCommand() *cli.Command {
	return &cli.Command{
		Name:      "shedder",
		Usage:     "show a node's shedding policy, or change it until the node is next started",
		ArgsUsage: "[" + strings.Join(shedding.Policies(), "|") + "]",
		Flags:     clientFlags(),
		Action: func(c *cli.Context) error {
			node := connect(c)
			if c.NArg() > 0 {
				if err := cmp.Or(wantArguments(c, 1), checkShedder(c, c.Args().First())); err != nil {
					return err
				}
				if err := node.SetShedder(c.Context, c.Args().First()); err != nil {
					return err
				}
			}
			self, err := node.Self(c.Context)
			if err != nil {
				return err
			}
			_, err = fmt.Printf("%s sheds by %s\n", printable(self.Site), printable(self.Shedder))
			return err
		},
	}
}
