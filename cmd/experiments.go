package cmd

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/experiments"
	"github.com/weir-stream/weir/internal/suggest"
)

func demoCommand() *cli.Command {
	return &cli.Command{
		Name:  "demo",
		Usage: "watch three overloaded sites on this machine shed at random, and then fairly",
		Flags: []cli.Flag{
			shedderFlag("random, and then fair"),
			durationFlag{&cli.DurationFlag{Name: "duration", Usage: "stop after this `TIME`", Value: 20 * time.Second}},
			&cli.BoolFlag{Name: "json", Usage: "print a summary as JSON at the end, and no live view", DisableDefaultText: true},
		},
		Action: func(c *cli.Context) error {
			const shortest = 5 * time.Second
			if err := wantArguments(c, 0); err != nil {
				return err
			}
			if c.Duration("duration") < shortest {
				return usagef("--duration must be at least %s, or there is nothing to see", shortest)
			}
			return experiments.Demo(c.Context, experiments.DemoOptions{
				Shedder: c.String("shedder"), Duration: c.Duration("duration"),
				Output: os.Stdout, Log: os.Stderr, JSON: c.Bool("json"), Redraw: isTerminal(os.Stdout),
			})
		},
	}
}

func experimentCommand() *cli.Command {
	return &cli.Command{
		Name:        "experiment",
		Usage:       "rerun an evaluation, or list them",
		ArgsUsage:   "[NAME]",
		Description: "Prints a report, and writes it to a folder with summary.json and plots.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "traces", Usage: "the `DIR` of public data", DefaultText: "generated data"},
			&cli.StringFlag{Name: "out", Usage: "the `DIR` to write to", DefaultText: "results/NAME"},
			&cli.Uint64Flag{Name: "seed", Usage: "the seed `N` of all random choices", Value: 1},
			durationFlag{&cli.DurationFlag{Name: "duration", Usage: "the `TIME` to measure real nodes for, in all", DefaultText: "the experiment's own"}},
			&cli.StringFlag{Name: "scenario", Usage: "the JSON `FILE` that describes the sites to simulate", DefaultText: "18 sites and 300 queries"},
			shedderFlag("all that are built in"),
		},
		Action: experiment,
	}
}

func experiment(c *cli.Context) error {
	var names []string
	table := [][]string{{"EXPERIMENT", "SHOWS"}}
	for _, e := range experiments.List() {
		names, table = append(names, e.Name), append(table, []string{e.Name, e.Shows})
	}
	if c.NArg() == 0 {
		return printTable(table)
	}
	if err := wantArguments(c, 1); err != nil {
		return err
	}
	name := c.Args().First()
	if !slices.Contains(names, name) {
		return usagef("there is no experiment %q%s (weir experiment lists them)", name, suggest.Hint(name, names))
	}
	options := experiments.Options{
		Traces: c.String("traces"), Out: c.String("out"), Seed: c.Uint64("seed"), Duration: c.Duration("duration"),
		Shedder: c.String("shedder"), Scenario: c.String("scenario"), Report: os.Stdout, Log: os.Stderr,
	}
	if options.Out == "" {
		options.Out = filepath.Join("results", name)
	}
	err := experiments.Run(c.Context, name, options)
	if errors.Is(err, experiments.ErrNoScenario) {
		return usageError{err}
	}
	return err
}
