package cmd

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node"
	"github.com/weir-stream/weir/shedding"
)

func nodeCommand() *cli.Command {
	return &cli.Command{
		Name:  "node",
		Usage: "run a site's node until it is stopped",
		Description: "The data folder remembers the other flags, so a restart needs only --data.\n\n" +
			"weir node --site oslo --data oslo\n" +
			"weir node --site lima --data lima --api 127.0.0.1:7422 --join \"$(weir invite)\"",
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "site", Usage: "the site's `NAME`", DefaultText: "the machine's"},
			&cli.StringFlag{Name: "data", Usage: "the `DIR` that holds the node's key and catalog", DefaultText: "weir-data"},
			&cli.StringFlag{Name: "listen", Usage: "where to listen for other nodes, as `HOST:PORT`", DefaultText: "0.0.0.0:7421, or any port if that is taken"},
			&cli.StringFlag{Name: "api", Usage: "where to answer clients, as a loopback `HOST:PORT`", DefaultText: client.DefaultAddress},
			&cli.StringFlag{Name: "join", Usage: "join a federation with a `TOKEN` from weir invite"},
			&cli.StringFlag{Name: "files", Usage: "the `DIR` in which file tables may read and write", DefaultText: "the working directory"},
			shedderFlag("fair"),
			&cli.Float64Flag{Name: "floor", Usage: "the `SHARE` of an even split that every source keeps, from 0 to 1", DefaultText: "0.5"},
		}, limitFlags()),
		Action: profiled(runNode),
	}
}

func runNode(c *cli.Context) (err error) {
	if err := wantArguments(c, 0); err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	config := node.Config{
		Site: c.String("site"), Data: c.String("data"), Listen: c.String("listen"), API: c.String("api"),
		Join: c.String("join"), Files: c.String("files"), Shedder: c.String("shedder"), Log: log, Limit: limitRuntime,
	}
	if config.CPU, config.Memory, err = chosenLimits(c); err != nil {
		return err
	}
	if c.IsSet("join") && config.Join == "" {
		return usagef("the token after --join is empty: get one by running weir invite against a member's node")
	}
	if c.IsSet("floor") {
		if config.Floor = new(c.Float64("floor")); !(*config.Floor >= 0 && *config.Floor <= 1) {
			return usagef("--floor must be from 0 to 1")
		}
	}
	n, err := node.Start(c.Context, config)
	if err != nil {
		return err
	}
	log.Info("ready", "site", n.Site(), "api", n.APIAddress(), "listen", n.PeerAddress())
	collectOften(c.Context)
	log.Info("stopping")
	return n.Close()
}

func inviteCommand() *cli.Command {
	return &cli.Command{
		Name:        "invite",
		Usage:       "print a token that lets another site join",
		Description: "The token is a secret, and works for 24 hours. Give it to weir node --join.",
		Flags:       clientFlags(&cli.IntFlag{Name: "uses", Usage: "let `N` sites join with it", Value: 1}),
		Action: func(c *cli.Context) error {
			if err := wantArguments(c, 0); err != nil {
				return err
			}
			if c.Int("uses") < 1 {
				return usagef("--uses must be at least 1")
			}
			token, err := connect(c).Invite(c.Context, c.Int("uses"))
			if err != nil {
				return err
			}
			_, err = fmt.Println(token)
			return err
		},
	}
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
