// Debs measures the DEBS examples, from CSV, in rows for each CPU-second of the whole process.
// Run it from the root of the repository:
//
//	go run ./bench/debs
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// workload is a query of one example.
type workload struct {
	example, query, file, flags string
	// columns has a letter for each: t for a time, i for an integer, f for a float, s for a string, in capitals if the query reads it.
	columns string
}

var workloads = []workload{
	// Some twelve days.
	{"debs2015", "routes", "trips.csv", "-trips 6000000", "sstTifFFFFsffffff"},
	// The second day has a history to predict from.
	{"debs2014", "prediction", "readings.csv", "-days 2 -minutes 120", "iTFIIII"},
}

func main() {
	runs := flag.Int("runs", 3, "how many runs to take the median of")
	only := flag.String("only", "", "the one query to measure: routes or prediction")
	flag.Parse()
	if *only != "" && !slices.ContainsFunc(workloads, func(w workload) bool { return w.query == *only }) {
		log.Fatalf("unknown query %q; choose routes or prediction", *only)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	dir, err := os.MkdirTemp("", "weir-debs-")
	if err == nil {
		err = errors.Join(measureAll(ctx, dir, max(1, *runs), *only), os.RemoveAll(dir))
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func measureAll(ctx context.Context, dir string, runs int, only string) error {
	for _, build := range [][]string{{"apps", "./examples/apps"}, {"weir", "./cmd/weir"}, {"apps.wasm", "./examples/apps", "GOOS=wasip1", "GOARCH=wasm"}} {
		command := exec.CommandContext(ctx, "go", "build", "-o", filepath.Join(dir, build[0]), build[1])
		command.Env = append(os.Environ(), build[2:]...)
		if _, err := run(command, io.Discard); err != nil {
			return err
		}
	}
	fmt.Println("| query | rows | results | million rows a CPU-second: native | WebAssembly | decoding the query's columns | decoding all |")
	fmt.Println("|" + strings.Repeat(" --- |", 7))
	for _, w := range workloads {
		if only != "" && only != w.query {
			continue
		}
		if err := w.generate(ctx, dir); err != nil {
			return err
		}
		if err := cmp.Or(w.measure(ctx, dir, runs), os.Remove(filepath.Join(dir, w.file))); err != nil {
			return err
		}
	}
	return nil
}

// run returns the CPU time of a command.
func run(command *exec.Cmd, output io.Writer) (time.Duration, error) {
	command.Stdout, command.Stderr = output, os.Stderr
	if err := command.Run(); err != nil {
		return 0, fmt.Errorf("%s: %w", command, err)
	}
	return command.ProcessState.UserTime() + command.ProcessState.SystemTime(), nil
}

func (w workload) generate(ctx context.Context, dir string) error {
	file, err := os.Create(filepath.Join(dir, w.file))
	if err != nil {
		return err
	}
	_, err = run(exec.CommandContext(ctx, "go", append([]string{"run", "./examples/" + w.example + "/generate"}, strings.Fields(w.flags)...)...), file)
	return errors.Join(err, file.Close())
}

type lineCount int64

func (n *lineCount) Write(p []byte) (int, error) {
	*n += lineCount(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

// measure takes the four ways in turn, so that a drift in the machine's speed falls on all alike.
func (w workload) measure(ctx context.Context, dir string, runs int) error {
	example, err := filepath.Abs(filepath.Join("examples", w.example))
	if err != nil {
		return err
	}
	var rows int64
	var results []lineCount
	query := func(program string, files ...string) (time.Duration, error) {
		command := exec.CommandContext(ctx, filepath.Join(dir, program), "run", "--cpu=1", "--format=csv")
		for _, file := range files {
			command.Args = append(command.Args, filepath.Join(example, file+".sql"))
		}
		command.Dir, results = dir, append(results, -1)
		return run(command, &results[len(results)-1])
	}
	decodeOnly := func(columns string) (took time.Duration, err error) {
		rows, took, err = decodeFile(filepath.Join(dir, w.file), columns)
		return took, err
	}
	ways := []func() (time.Duration, error){
		func() (time.Duration, error) { return query("apps", "tables", w.query) },
		func() (time.Duration, error) { return query("weir", "wasm", "tables", w.query) },
		func() (time.Duration, error) { return decodeOnly(w.columns) },
		func() (time.Duration, error) { return decodeOnly(strings.ToUpper(w.columns)) },
	}
	times := make([][]time.Duration, len(ways))
	for i := range runs * len(ways) {
		took, err := ways[i%len(ways)]()
		if err != nil {
			return err
		}
		times[i%len(ways)] = append(times[i%len(ways)], took)
	}
	if slices.Min(results) != slices.Max(results) {
		return fmt.Errorf("the runs of %s gave different numbers of results: %d", w.query, results)
	}
	fmt.Printf("| %s | %d | %d |", w.query, rows, results[0])
	for _, each := range times {
		slices.Sort(each)
		fmt.Printf(" %.2f |", float64(rows)/each[runs/2].Seconds()/1e6)
	}
	fmt.Println()
	return nil
}
