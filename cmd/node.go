package cmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/size"
	"github.com/weir-stream/weir/node"
)

// joinVariable stands in for --join, which other users of the machine can see.
const joinVariable = "WEIR_JOIN"

func nodeCommand() *cli.Command {
	return &cli.Command{
		Name:  "node",
		Usage: "run a site's node until it is stopped",
		Description: "The data folder remembers the node's settings, so a restart needs only --data.\n" +
			"Each flag has a variable too, such as WEIR_MAX_NODES for --max-nodes.\n\n" +
			"weir node --site oslo --data oslo\n" +
			"weir node --site lima --data lima --api 127.0.0.1:7422 --join \"$(weir invite)\"",
		Flags: slices.Concat([]cli.Flag{
			configFlag(),
			&cli.StringFlag{Name: "site", Usage: "the site's `NAME`", DefaultText: "the machine's"},
			&cli.StringFlag{Name: "data", Usage: "the `DIR` that holds the node's keys, catalog, state and results", DefaultText: "weir-data"},
			&cli.StringFlag{Name: "listen", Usage: "where to listen for other nodes, as `HOST:PORT`", DefaultText: "0.0.0.0:7421, or any port if that is taken"},
			&cli.StringFlag{Name: "advertise", Usage: "where else other sites can reach this node, such as a forwarded port: `HOST[:PORT]`, with commas between"},
			&cli.BoolFlag{Name: "relay", Usage: "carry the links of members that cannot reach each other; --relay=false stops that", DisableDefaultText: true},
			&cli.StringFlag{Name: "api", Usage: "where to answer clients, as `HOST:PORT`", DefaultText: client.DefaultAddress},
			&cli.StringFlag{Name: "join", Usage: "join a federation, or a site, with a `TOKEN` from weir invite", DefaultText: "$" + joinVariable},
			&cli.StringFlag{Name: "join-file", Usage: "join with the token in `FILE`"},
			&cli.StringFlag{Name: "managed-by", Usage: "let `SITE`, and no other, deploy tables, views and queries here; none stops that", DefaultText: "none"},
			&cli.StringFlag{Name: "files", Usage: "the `DIR` in which file tables may read and write", DefaultText: "the working directory"},
			&cli.StringFlag{Name: "backlog", Usage: "the most output to keep on disk for one other site that is cut off, as a `SIZE`; 0 keeps none", DefaultText: "1GB"},
			shedderFlag("fair"),
			&cli.Float64Flag{Name: "floor", Usage: "the `SHARE` of an even split that every source keeps, from 0 to 1", DefaultText: "0.5"},
			&cli.StringFlag{Name: "tier", Usage: "the `TIER` that placement takes this node to be in: edge or cloud", DefaultText: "edge"},
			&cli.Float64Flag{Name: "watts", Usage: "the `WATTS` that one busy core draws, for queries with an energy_weight", DefaultText: "no figure"},
		}, limitFlags(), accessFlags(), scalingFlags(), logFlags()),
		Action: configured(profiled(runNode)),
	}
}

func runNode(c *cli.Context) (err error) {
	if err := wantArguments(c, 0); err != nil {
		return err
	}
	log, err := chosenLog(c)
	if err != nil {
		return err
	}
	warnOfMisspeltVariables(log, c.Command.VisibleFlags())
	config := node.Config{
		Site: c.String("site"), Data: c.String("data"), Listen: c.String("listen"), API: c.String("api"),
		Files: c.String("files"), Access: chosenAccess(c), ManagedBy: c.String("managed-by"),
		Advertise: ifSet(c, "advertise", c.String), Relay: ifSet(c, "relay", c.Bool), Floor: ifSet(c, "floor", c.Float64),
		Placement: node.Placement{Tier: c.String("tier"), Watts: ifSet(c, "watts", c.Float64)},
		Shedder:   c.String("shedder"), Log: log, Limit: limitRuntime,
	}
	if config.CPU, config.Memory, err = chosenLimits(c); err != nil {
		return err
	}
	if config.Join, err = chosenToken(c); err != nil {
		return err
	}
	if config.Scaling, err = chosenScaling(c); err != nil {
		return err
	}
	if c.IsSet("backlog") {
		backlog, err := size.Parse(c.String("backlog"))
		if err != nil {
			return usagef("--backlog must be a size, such as 512MB or 2GB, or 0, and not %q", c.String("backlog"))
		}
		config.Backlog = &backlog
	}
	life, end := lifetime(c)
	defer end()
	n, err := node.Start(life, config)
	if err != nil {
		return err
	}
	console := n.APIAddress() + "/"
	if !strings.Contains(console, "://") {
		console = "http://" + console
	}
	log.Info("ready", "site", n.Site(), "api", n.APIAddress(), "listen", n.PeerAddress(), "console", console)
	ctx, cancel := n.WhileMember(life)
	defer cancel()
	collectOften(ctx)
	log.Info("stopping")
	return cmp.Or(n.Err(), n.Close())
}

// chosenToken takes the token out of the environment, where SQL options and commands could read it.
func chosenToken(c *cli.Context) (string, error) {
	const maxBytes = 4 << 10
	token, given := os.LookupEnv(joinVariable)
	source := "in " + joinVariable
	if err := os.Unsetenv(joinVariable); err != nil {
		return "", err
	}
	switch {
	case c.IsSet("join") && c.IsSet("join-file"):
		return "", usagef("give --join or --join-file, and not both")
	case c.IsSet("join"):
		token, given, source = c.String("join"), true, "after --join"
	case c.IsSet("join-file"):
		file, err := os.Open(c.String("join-file"))
		var text []byte
		if err == nil {
			defer func() { _ = file.Close() }()
			text, err = io.ReadAll(io.LimitReader(file, maxBytes))
		}
		if err != nil {
			return "", fmt.Errorf("cannot read the token (%w): give --join-file a file that holds one", err)
		}
		token, given, source = string(text), true, "in "+c.String("join-file")
	}
	if token = strings.TrimSpace(token); given && token == "" {
		return "", usagef("the token %s is empty: get one by running weir invite against a member's node", source)
	}
	return token, nil
}

// lifetime ends a local provider's worker with the node that holds its standard input.
func lifetime(c *cli.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(c.Context)
	if c.Bool("until-stdin-closes") {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // An error ends it too.
			cancel()
		}()
	}
	return ctx, cancel
}
