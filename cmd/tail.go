package cmd

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"

	"github.com/urfave/cli/v2"
)

func tailCommand() *cli.Command {
	return &cli.Command{
		Name:      "tail",
		Usage:     "print a query's results as they come",
		ArgsUsage: "QUERY",
		Description: "Each row ends with _sic, the share of its input that it saw, and _seq, its number.\n" +
			"If the node restarts, it waits for up to a minute, and goes on with the next row.",
		Flags: clientFlags(append(formatFlags(),
			&cli.Uint64Flag{Name: "from", Usage: "start at the result numbered `SEQ`, or with 0 at the oldest that is kept", DefaultText: "the next"})...),
		Action: tail,
	}
}

func tail(c *cli.Context) error {
	if err := wantArguments(c, 1); err != nil {
		return err
	}
	style, err := chosenFormat(c)
	if err != nil {
		return err
	}
	options := url.Values{"format": {style}, "formula_guard": {strconv.FormatBool(!c.Bool("no-formula-guard"))}}
	if c.IsSet("from") {
		options.Set("from", strconv.FormatUint(c.Uint64("from"), 10))
	}
	say := func(news string) { fmt.Fprintln(os.Stderr, "weir:", printable(news)) }
	if err := connect(c).Follow(c.Context, c.Args().First(), options, os.Stdout, say); !errors.Is(c.Err(), context.Canceled) {
		return err
	}
	return nil
}
