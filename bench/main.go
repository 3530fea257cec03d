// Command bench runs weir, Flink and DuckDB on the same JSON Lines files, one
// after another, and prints what each cost.
//
// Every engine gets one worker thread and writes JSON Lines to a file. CPU and
// memory are those of its whole process. The run fails if an engine does, or if
// two give different numbers of rows.
//
// The engine "weir" is `weir run`, and "node" the same query deployed on a `weir node`,
// which saves checkpoints. Those two alone are `-engines weir,node`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/weir-stream/weir/internal/nexmark"
)

const seed = 1

type options struct {
	bids      int64
	runs      int
	weir      string
	before    string
	workloads []workload
	engines   []string
}

func main() {
	opts, err := parseFlags(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, opts, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string) (options, error) {
	var opts options
	var names []string
	all := workloads()
	for _, w := range all {
		names = append(names, w.name)
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Int64Var(&opts.bids, "events", 5_000_000, "how many bids; people and auctions follow in proportion")
	flags.IntVar(&opts.runs, "runs", 3, "runs of weir and DuckDB, of which the median counts; Flink runs once")
	flags.StringVar(&opts.weir, "weir", filepath.Join("bin", "weir"), "the weir binary")
	flags.StringVar(&opts.before, "before", "", "an earlier weir binary, whose `weir run` is added as the engine before")
	chosen := flags.String("workloads", strings.Join(names, ","), "which workloads")
	engines := flags.String("engines", "weir,node,flink,duckdb", "which engines")
	if err := flags.Parse(args); err != nil {
		return opts, err
	}
	if flags.NArg() > 0 || opts.bids < 2 || opts.runs < 1 {
		return opts, errors.New("it takes only flags, with -events at least 2 and -runs at least 1")
	}
	for name := range strings.SplitSeq(*chosen, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return opts, fmt.Errorf("unknown workload %q; choose from %s", name, strings.Join(names, ", "))
		}
		opts.workloads = append(opts.workloads, all[i])
	}
	if opts.engines = strings.Split(*engines, ","); opts.before != "" && !slices.Contains(opts.engines, "before") {
		opts.engines = append(opts.engines, "before")
	}
	return opts, nil
}

// input is a directory of generated files.
type input struct {
	dir  string
	rows map[string]int64
}

func generate(dir string, bids int64) (input, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return input{}, err
	}
	rows, err := nexmark.WriteFiles(dir, seed, bids)
	return input{dir, rows}, err
}

// events returns the rows in the tables that w reads.
func (in input) events(w workload) (n int64) {
	for _, table := range w.tables {
		n += in.rows[table]
	}
	return n
}

func run(ctx context.Context, opts options, out, progress io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	engines, err := findEngines(ctx, opts, dir, out)
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "writing %d bids to %s\n", opts.bids, dir)
	var whole, half input
	if whole, err = generate(filepath.Join(dir, "whole"), opts.bids); err != nil {
		return err
	}
	if slices.ContainsFunc(engines, func(e engine) bool { return e.warmsUp }) {
		if half, err = generate(filepath.Join(dir, "half"), opts.bids/2); err != nil {
			return err
		}
	}
	var results []result
	var failures []error
	for _, w := range opts.workloads {
		fmt.Fprintln(progress, w.name)
		measured, err := measureAll(ctx, engines, w, whole, half, opts.runs)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		results, failures = append(results, measured...), append(failures, err)
	}
	return errors.Join(append(failures, report(out, engines, results))...)
}

func checkAgreement(results []result) error {
	for _, r := range results {
		if first := results[0]; r.rows != first.rows {
			return fmt.Errorf("%s: %s gives %d rows, but %s gives %d", r.workload, first.engine, first.rows, r.engine, r.rows)
		}
	}
	return nil
}
