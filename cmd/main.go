// Package cmd is the weir command: flags, output and exit statuses, and nothing else.
//
// Results go to standard output and all else to standard error. The exit status
// is 0 for success, 1 for failure, and 2 for wrong usage or wrong SQL.
package cmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/node"
	"github.com/weir-stream/weir/query"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// Main runs the command line in args, which starts with the program's name, and
// returns the exit status. It takes over the process's signals and Go runtime limits.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	defer stop()
	// After the first signal, a second one kills.
	context.AfterFunc(ctx, stop)
	signal.Ignore(syscall.SIGPIPE)

	app := newApp()
	err := app.RunContext(ctx, flagsFirst(app, args))
	// A reader that has seen enough, such as head, is no failure.
	if err = apartFrom(err, syscall.EPIPE); err == nil {
		return 0
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	fmt.Fprintln(os.Stderr, "weir:", printableLines(err.Error()))
	return exitStatus(err)
}

// stopSignals leaves out a hangup under nohup, since listening for it would undo that.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// apartFrom returns the failures that are joined in err, less those that a harmless one caused.
func apartFrom(err, harmless error) (rest error) {
	if !errors.Is(err, harmless) {
		return err
	}
	if joined, isJoined := err.(interface{ Unwrap() []error }); isJoined {
		for _, part := range joined.Unwrap() {
			rest = errors.Join(rest, apartFrom(part, harmless))
		}
	}
	return rest
}

func newApp() *cli.App {
	app := &cli.App{
		Name:  "weir",
		Usage: "stream SQL for autonomous sites that share an overload fairly",
		Description: "See it work:      weir demo\n" +
			"Query a file:     weir run -e \"SELECT * FROM 'data.csv' LIMIT 5\"\n" +
			"Start a site:     weir node",
		Commands: []*cli.Command{
			demoCommand(), runCommand(), nodeCommand(), inviteCommand(), deployCommand(), queriesCommand(),
			sitesCommand(), leaveCommand(), nodesCommand(), tablesCommand(), functionsCommand(), topCommand(), tailCommand(), explainCommand(), dropCommand(), shedderCommand(),
			rolloutsCommand(), policyCommand(), guestsCommand(), scalingCommand(), backupCommand(), restoreCommand(), experimentCommand(),
			versionCommand(), completionCommand(), completeCommand(),
		},
		Flags:          []cli.Flag{&cli.BoolFlag{Name: "version", Hidden: true}},
		OnUsageError:   onUsageError,
		ExitErrHandler: func(*cli.Context, error) {},
		// A path may have commas.
		DisableSliceFlagSeparator: true,
	}
	var names []string
	for _, command := range app.Commands {
		command.OnUsageError, command.HideHelpCommand = onUsageError, true
		names = append(names, command.Name)
	}
	app.Action = func(c *cli.Context) error {
		if name := c.Args().First(); name != "" {
			return usagef("there is no command %q%s (weir --help lists them)", name, suggest.Hint(name, names))
		}
		if c.Bool("version") {
			return printVersion(c)
		}
		return cli.ShowAppHelp(c)
	}
	return app
}

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func onUsageError(c *cli.Context, err error, _ bool) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		var names []string
		for _, flag := range c.Command.Flags {
			names = append(names, "--"+flag.Names()[0])
		}
		return usagef("there is no flag --%s%s (see %s --help)", name, suggest.Hint("--"+name, names), c.Command.HelpName)
	}
	if strings.HasSuffix(err.Error(), ": parse error") {
		return usagef("%s: give a plain number (see %s --help)",
			strings.TrimSuffix(err.Error(), ": parse error"), c.Command.HelpName)
	}
	return usagef("%w (see %s --help)", err, c.Command.HelpName)
}

func exitStatus(err error) int {
	_, isUsage := errors.AsType[usageError](err)
	_, isSQL := errors.AsType[*query.Error](err)
	refusal, isRefusal := errors.AsType[*client.Error](err)
	if errors.Is(err, client.ErrBadAddress) || errors.Is(err, node.ErrConfig) || isUsage || isSQL || isRefusal && refusal.Line > 0 {
		return exitUsage
	}
	return exitFailure
}
