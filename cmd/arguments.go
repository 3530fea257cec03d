package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/size"
	"github.com/weir-stream/weir/node"
)

// maxScriptBytes is the most SQL that one file may hold.
const maxScriptBytes = 16 << 20

// flagsFirst puts a command's flags between its name and its arguments, which is
// the only place where the flag parser looks for them.
func flagsFirst(app *cli.App, args []string) []string {
	takesValue := func(arg string) bool {
		name := strings.TrimLeft(arg, "-")
		return slices.ContainsFunc(app.Commands, func(command *cli.Command) bool {
			return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
				_, isBool := flag.(*cli.BoolFlag)
				return !isBool && slices.Contains(flag.Names(), name)
			})
		})
	}
	var flags, words []string
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			words, i = append(words, args[i+1:]...), len(args)
		case len(arg) < 2 || arg[0] != '-':
			words = append(words, arg)
		case !takesValue(arg):
			flags = append(flags, arg)
		case i+1 < len(args):
			flags, i = append(flags, arg, args[i+1]), i+1
		default:
			// Left last, it is reported as lacking its value.
			return slices.Concat(args[:1], words[:min(1, len(words))], flags, []string{arg})
		}
	}
	switch {
	case len(words) > 1 && words[0] == "help" && words[1] != "help" && app.Command(words[1]) == nil:
		return []string{args[0], words[1]}
	case len(words) == 0 || words[0] == "help":
		return args
	case app.Command(words[0]) == nil:
		return []string{args[0], words[0]}
	case slices.Contains(flags, "--help") || slices.Contains(flags, "-h"):
		return []string{args[0], words[0], "--help"}
	}
	return slices.Concat(args[:1], words[:1], flags, []string{"--"}, words[1:])
}

func wantArguments(c *cli.Context, n int) error {
	switch {
	case c.NArg() > n:
		return usagef("%s does not take the argument %q (see %[1]s --help)", c.Command.HelpName, c.Args().Get(n))
	case c.NArg() < n:
		return usagef("%s needs %s", c.Command.HelpName, c.Command.ArgsUsage)
	}
	return nil
}

// ifSet returns a flag's value, or nil if it was left out.
func ifSet[T any](c *cli.Context, name string, value func(string) T) *T {
	if !c.IsSet(name) {
		return nil
	}
	return new(value(name))
}

// clientFlags returns a command's own flags, and those for reaching a node.
func clientFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat(own, []cli.Flag{
		&cli.StringFlag{Name: "api", Usage: "the node's API, as `HOST:PORT` or https://HOST:PORT", Value: client.DefaultAddress, EnvVars: []string{apiVariable}},
		durationFlag{&cli.DurationFlag{Name: "wait", Usage: "wait this `TIME` for a node that is still starting", DefaultText: "none"}},
	}, credentialFlags())
}

func connect(c *cli.Context) *client.Client {
	node := client.NewWith(cmp.Or(c.String("api"), client.DefaultAddress), chosenCredentials(c))
	node.AwaitReady(c.Context, c.Duration("wait"))
	return node
}

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}
}

func sqlFlag() cli.Flag {
	return &cli.StringFlag{Name: "execute", Aliases: []string{"e"}, Usage: "the statements, as `SQL` and not in a file"}
}

func formatFlag() cli.Flag {
	return &cli.StringFlag{Name: "format", Usage: "the `FORMAT` of the output: table, jsonl or csv", DefaultText: "a table on a terminal, and jsonl in a pipe"}
}

func formatFlags() []cli.Flag {
	return []cli.Flag{
		formatFlag(),
		&cli.BoolFlag{Name: "no-formula-guard", Usage: "in CSV, put no ' before text that a spreadsheet would take for a formula", DisableDefaultText: true},
	}
}

func chosenFormat(c *cli.Context) (string, error) {
	switch {
	case c.IsSet("format"):
		if _, err := format.ParseStyle(c.String("format")); err != nil {
			return "", usageError{err}
		}
		return strings.ToLower(c.String("format")), nil
	case isTerminal(os.Stdout):
		return "table", nil
	default:
		return "jsonl", nil
	}
}

func limitFlags() []cli.Flag {
	return []cli.Flag{
		&cli.Float64Flag{Name: "cpu", Usage: "the most CPU to use, in `CORES`, such as 0.25", DefaultText: "all"},
		&cli.StringFlag{Name: "memory", Usage: "the most memory to use, as a `SIZE` such as 512MB", DefaultText: "three quarters of the machine's"},
		&cli.StringFlag{Name: "cpu-profile", Usage: "write a profile for go tool pprof to `FILE`"},
	}
}

// chosenLimits returns --cpu and --memory, each 0 if it was not given.
func chosenLimits(c *cli.Context) (cores float64, memory int64, err error) {
	const leastCores, mostCores, leastMemory = 0.01, 4096, 16 << 20
	if cores = c.Float64("cpu"); c.IsSet("cpu") && !(cores >= leastCores && cores <= mostCores) {
		return 0, 0, usagef("--cpu must be a number of cores from %g to %d, such as 0.25", leastCores, mostCores)
	}
	if !c.IsSet("memory") {
		return cores, 0, nil
	}
	if memory, err = size.Parse(c.String("memory")); err != nil || memory < leastMemory {
		return 0, 0, usagef("--memory must be a size of at least 16MB, such as 512MB or 2GB, and not %q", c.String("memory"))
	}
	return cores, memory, nil
}

// limitRuntime sizes the Go runtime to a budget: threads beyond it would only
// spend it on looking for work. Limits that the environment sets are left alone.
func limitRuntime(cores float64, memory int64) {
	if threads := int(math.Ceil(cores)); threads < runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(threads)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memory)
	}
}

// readScripts returns the files among the arguments, where - is standard input, and then the SQL of -e.
func readScripts(c *cli.Context) ([]node.Script, error) {
	var scripts []node.Script
	for _, path := range c.Args().Slice() {
		text, err := readScript(path)
		if err != nil {
			return nil, err
		}
		if path == "-" {
			path = "standard input"
		}
		scripts = append(scripts, node.Script{Name: path, Text: text})
	}
	if c.IsSet("execute") {
		scripts = append(scripts, node.Script{Text: c.String("execute")})
	}
	if len(scripts) == 0 {
		return nil, usagef("%s needs a file of SQL, or the SQL itself after -e", c.Command.HelpName)
	}
	return scripts, nil
}

func readScript(path string) (string, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); errors.Is(err, fs.ErrNotExist) || err != nil && strings.Contains(path, " ") {
			return "", fmt.Errorf("there is no file %q: check the path, or put -e before SQL that is not in a file", path)
		} else if err != nil {
			return "", fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
		}
		defer func() { _ = file.Close() }()
	}
	// Editors on Windows save UTF-16, with a mark that says so.
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxScriptBytes+1))
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	if len(text) > maxScriptBytes {
		return "", usagef("%s is larger than the limit of %d MiB of SQL: split it", path, maxScriptBytes>>20)
	}
	return string(text), nil
}
