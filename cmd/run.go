package cmd

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/node"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run statements in this process, with no set-up",
		ArgsUsage: "FILE.sql...",
		Description: "Prints results, and ends when the input does.\n\n" +
			"weir run -e \"SELECT host, AVG(busy) FROM 'cpu.csv' GROUP BY host\"\n" +
			"weir run tables.sql report.sql --format csv",
		Flags: slices.Concat([]cli.Flag{sqlFlag()}, formatFlags(), limitFlags(), []cli.Flag{
			durationFlag{&cli.DurationFlag{Name: "duration", Usage: "stop after this `TIME`, such as 30s", DefaultText: "never"}},
		}),
		Action: profiled(run),
	}
}

func run(c *cli.Context) (err error) {
	bar := &progressBar{began: time.Now(), results: os.Stdout, sameScreen: isTerminal(os.Stdout)}
	job := node.Job{
		Limit:          limitRuntime,
		NoFormulaGuard: c.Bool("no-formula-guard"),
		Stdin:          os.Stdin,
		Stdout:         bar,
		Warn:           func(message string) { bar.without(func() { warn(message) }) },
	}
	if job.Format, err = chosenFormat(c); err != nil {
		return err
	}
	if job.CPU, job.Memory, err = chosenLimits(c); err != nil {
		return err
	}
	if job.Scripts, err = readScripts(c); err != nil {
		return err
	}
	if isTerminal(os.Stderr) {
		job.Progress = bar.show
		defer bar.without(func() {})
	}
	ctx := c.Context
	if c.IsSet("duration") {
		if c.Duration("duration") <= 0 {
			return usagef("--duration must be above zero, such as 30s")
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Duration("duration"))
		defer cancel()
	}
	if err = node.Run(ctx, job); errors.Is(err, context.DeadlineExceeded) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		job.Warn("--duration was over before the input, so results that were still open were dropped")
		return apartFrom(err, context.DeadlineExceeded)
	}
	return err
}
