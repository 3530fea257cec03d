package cmd

import (
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/format"
)

func inviteCommand() *cli.Command {
	return &cli.Command{
		Name:        "invite",
		Usage:       "print a token that lets another site join, or another node join this site",
		Description: "The token is a secret. Give it to weir node --join.",
		Flags: clientFlags(
			&cli.BoolFlag{Name: "node", Usage: "invite a node into this site, where it can read and change everything", DisableDefaultText: true},
			&cli.IntFlag{Name: "uses", Usage: "let `N` sites or nodes join with it", Value: 1},
			&cli.StringFlag{Name: "expires", Usage: "how long it works, as a `TIME` such as 10m or 7d", Value: "24h"},
			&cli.StringFlag{Name: "replace", Usage: "let a new site take over the name of `SITE`, whose old key is then no longer a member"}),
		Action: invite,
	}
}

func invite(c *cli.Context) error {
	if err := wantArguments(c, 0); err != nil {
		return err
	}
	wanted := client.Invitation{Uses: c.Int("uses"), Node: c.Bool("node"), Replace: c.String("replace"), ExpiresSeconds: lifeInSeconds(c.String("expires"))}
	switch {
	case wanted.Uses < 1:
		return usagef("--uses must be at least 1")
	case wanted.ExpiresSeconds == 0:
		return usagef("--expires must be from 1s to 366d, such as 10m or 7d, and not %q", c.String("expires"))
	case c.IsSet("replace") && (wanted.Replace == "" || wanted.Node || wanted.Uses > 1):
		return usagef("--replace takes the name of one site, and goes with neither --node nor --uses")
	}
	token, err := connect(c).InviteWith(c.Context, wanted)
	if err != nil {
		return err
	}
	_, err = fmt.Println(token)
	return err
}

// lifeInSeconds returns 0 for a length of time that no token can have.
func lifeInSeconds(text string) int64 {
	life, err := format.ParseDuration(text)
	if err != nil || life < time.Second || life > 366*24*time.Hour {
		return 0
	}
	return int64(life / time.Second)
}

func sitesCommand() *cli.Command {
	command := listCommand("sites", "list the federation, or change whom this site deals with", (*client.Client).Sites,
		[]string{"SITE", "STATE", "CPU USED", "CPU BUDGET", "ROLE", "NODE", "LINK", "ROUND TRIP", "REASON"}, siteRows)
	command.ArgsUsage = "[approve|block|unblock|remove SITE]"
	command.Description = "approve, block and unblock are this site's own decisions. remove ends a membership at every site,\n" +
		"and is open only to the sites through which that one joined."
	command.Flags = append(command.Flags,
		&cli.BoolFlag{Name: "with-invited", Usage: "also remove the sites that joined through it", DisableDefaultText: true},
		&cli.BoolFlag{Name: "keep-invited", Usage: "let the sites that joined through it stay", DisableDefaultText: true})
	list := command.Action
	command.Action = func(c *cli.Context) error {
		with, keep, d := c.Bool("with-invited"), c.Bool("keep-invited"), client.Decision{Action: c.Args().First()}
		switch {
		case with && keep, (with || keep) && d.Action != "remove":
			return usagef("either --with-invited or --keep-invited goes with weir sites remove SITE")
		case with:
			d.Invited = client.RemoveInvited
		case keep:
			d.Invited = client.KeepInvited
		case c.NArg() == 0:
			return list(c)
		}
		return decide(c, d)
	}
	return command
}

func siteRows(s client.Site) (rows [][]string) {
	var trip string
	if s.RoundTripMS > 0 {
		trip = fmt.Sprintf("%.1f ms", s.RoundTripMS)
	}
	if len(s.Nodes) == 0 {
		return [][]string{{s.Name, s.State, "", "", "", "", "", "", s.Reason}}
	}
	for _, n := range s.Nodes {
		if s.State == client.Out {
			n.State = s.State
		}
		rows = append(rows, []string{s.Name, n.State, fmt.Sprintf("%.2f", n.CPUUsed), fmt.Sprintf("%.2f", n.CPUBudget), n.Role, n.ID, s.Link, trip, s.Reason})
	}
	return rows
}

func decide(c *cli.Context, d client.Decision) error {
	done := map[string]string{"approve": "approved", "block": "blocked", "unblock": "unblocked", "remove": "removed"}[d.Action]
	site := c.Args().Get(1)
	switch {
	case done == "":
		return usagef("weir sites takes approve, block, unblock or remove, and not %q", d.Action)
	case site == "":
		return usagef("weir sites %s needs the name of a site: weir sites lists them", d.Action)
	}
	if err := wantArguments(c, 2); err != nil {
		return err
	}
	if err := connect(c).Decide(c.Context, site, d); err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(map[string]string{"site": site, "action": done})
	}
	_, err := fmt.Printf("site %s: %s\n", printable(site), done)
	return err
}

func leaveCommand() *cli.Command {
	return &cli.Command{
		Name:        "leave",
		Usage:       "take this site out of its federation",
		Description: "Its own tables and queries go on. To join again, start it with a new token in --join.",
		Flags:       clientFlags(),
		Action: func(c *cli.Context) error {
			if err := wantArguments(c, 0); err != nil {
				return err
			}
			departure, err := connect(c).Leave(c.Context)
			if err != nil {
				return err
			}
			if !departure.Heard {
				fmt.Fprintln(os.Stderr, "no other site could be reached: they will hear when they next reach this node, or its inviter can remove it")
			}
			_, err = fmt.Println("this site has left its federation")
			return err
		},
	}
}
