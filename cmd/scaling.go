package cmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/node"
)

// The first of each is the default.
func providers() []string       { return []string{"none", "local", "exec", "kubernetes"} }
func scalingPolicies() []string { return []string{"ds2", "proactive", "threshold", "off"} }

func scalingFlags() []cli.Flag {
	const category = "Scaling"
	text := func(name, usage, byDefault string) cli.Flag {
		return &cli.StringFlag{Name: name, Category: category, Usage: usage, DefaultText: byDefault}
	}
	count := func(name, usage, byDefault string, least int) cli.Flag {
		return &cli.IntFlag{Name: name, Category: category, Usage: usage, DefaultText: byDefault, Action: func(_ *cli.Context, n int) error {
			if n < least {
				return usagef("--%s must be at least %d", name, least)
			}
			return nil
		}}
	}
	choice := func(name, usage string, choices ...string) cli.Flag {
		list := strings.Join(choices, ", ")
		return &cli.StringFlag{Name: name, Category: category, Usage: usage + ": " + list, DefaultText: choices[0], Action: func(_ *cli.Context, value string) error {
			if !slices.Contains(choices, value) {
				return usagef("--%s cannot be %q%s: use one of %s", name, value, suggest.Hint(value, choices), list)
			}
			return nil
		}}
	}
	return []cli.Flag{
		choice("provider", "the `KIND` of provider that starts more nodes", providers()...),
		choice("scaling", "the `POLICY` that decides how many", scalingPolicies()...),
		count("min-nodes", "keep at least `N` of the site's nodes at work", "1", 1),
		count("max-nodes", "let the site have at most `N` nodes in all", "none, and a provider needs it", 1),
		count("spare-nodes", "keep `N` more nodes started and resting", "0", 0),
		text("provider-start", "for exec, the shell `COMMAND` that starts the node $WEIR_WORKER with the token $WEIR_JOIN", ""),
		text("provider-stop", "for exec, the shell `COMMAND` that stops the node $WEIR_WORKER, if it exists", ""),
		durationFlag{&cli.DurationFlag{Name: "provider-timeout", Category: category, Usage: "the `TIME` that a new node may take to join, and a command to end", DefaultText: "5m"}},
		text("kubernetes-statefulset", "the `NAME` of the workers' StatefulSet, and of their Secret", "weir-worker"),
		text("kubernetes-namespace", "the workers' `NAMESPACE`", "the service account's"),
		text("kubernetes-api", "the API server's `URL`", "that of this pod's cluster"),
		text("kubernetes-account", "a `DIR` with a service account's token, ca.crt and namespace", "this pod's"),
		&cli.BoolFlag{Name: "until-stdin-closes", Hidden: true},
	}
}

func chosenScaling(c *cli.Context) (node.Scaling, error) {
	s := node.Scaling{
		Provider: c.String("provider"), Policy: c.String("scaling"), MinNodes: c.Int("min-nodes"), MaxNodes: c.Int("max-nodes"),
		SpareNodes: ifSet(c, "spare-nodes", c.Int), KubernetesAccount: c.String("kubernetes-account"),
		ProviderStart: c.String("provider-start"), ProviderStop: c.String("provider-stop"), ProviderTimeout: c.Duration("provider-timeout"),
		KubernetesStatefulSet: c.String("kubernetes-statefulset"), KubernetesNamespace: c.String("kubernetes-namespace"), KubernetesAPI: c.String("kubernetes-api"),
	}
	if c.IsSet("provider-timeout") && s.ProviderTimeout < time.Second {
		return s, usagef("--provider-timeout must be at least 1s")
	}
	return s, nil
}

func scalingCommand() *cli.Command {
	return &cli.Command{
		Name:  "scaling",
		Usage: "show this site's workers, and its recent scaling decisions with their reasons",
		Flags: clientFlags(jsonFlag()),
		Action: func(c *cli.Context) error {
			if err := wantArguments(c, 0); err != nil {
				return err
			}
			status, err := connect(c).Scaling(c.Context)
			switch {
			case err != nil:
				return err
			case c.Bool("json"):
				return printJSON(status)
			case status.Provider == "":
				_, err = fmt.Println("this site does not scale: to let it, start a node with --provider and --max-nodes")
				return err
			}
			return printScaling(status)
		},
	}
}

func printScaling(s client.Scaling) error {
	summary := [][]string{
		{"provider", fmt.Sprintf("%s, with the policy %s", s.Provider, s.Policy)},
		{"nodes", fmt.Sprintf("%d wanted, of %d to %d, and %d spare", s.Wanted, s.MinNodes, s.MaxNodes, s.SpareNodes)},
	}
	if s.Figures != nil {
		summary = append(summary, []string{"now", describeFigures(*s.Figures)})
	}
	if s.Reason != "" {
		summary = append(summary, []string{"reason", s.Reason})
	}
	workers := [][]string{{"WORKER", "STATE", "ASKED FOR", "NODE"}}
	for _, w := range s.Workers {
		workers = append(workers, []string{w.Name, w.State, w.Asked.Format(time.RFC3339), w.Node})
	}
	events := [][]string{{"TIME", "EVENT", "SUBJECT", "REASON"}}
	for _, e := range s.Events {
		subject := cmp.Or(e.Worker, fmt.Sprintf("%d to %d nodes", e.From, e.To))
		events = append(events, []string{e.Time.Format(time.RFC3339), e.Kind, subject, e.Reason})
		if e.Figures != nil {
			events = append(events, []string{"", "", "", describeFigures(*e.Figures)})
		}
	}
	err := printTable(summary)
	for _, table := range [][][]string{workers, events} {
		if err == nil && len(table) > 1 {
			fmt.Println()
			err = printTable(table)
		}
	}
	return err
}

func describeFigures(f client.Figures) string {
	return fmt.Sprintf("%d serving, %d booting, %.0f rows/s, demand %.2f cores, CPU %.0f%% (busiest %.0f%%), shed %.0f%%, backlog %d ms",
		f.Serving, f.Booting, f.Rate, f.Demand, 100*f.Used, 100*f.Busiest, 100*f.Shed, f.BacklogMS)
}
