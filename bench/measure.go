package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// result is what one workload cost one engine.
type result struct {
	workload, engine string
	events, rows     int64
	cpu, wall        time.Duration
	// rate is in events per CPU-second, or 0 if the input was too short to tell.
	rate      float64
	peakBytes int64
	// first is the time from the process's start to its first output.
	first time.Duration
	// cold says that the engine was still warming up during the slope.
	cold bool
	// saved and received are a node's bytes of checkpoints, and of input to the query's home.
	saved, received int64
	// rounds are all the runs of which this is the median, in order.
	rounds []result
}

// warmUp is how many events a JIT compiler is given before it counts as warm.
const warmUp = 2_000_000

// measureAll returns the median run of each engine that does not fail. Engines
// take turns, so that a drift in the machine's speed falls on all alike.
func measureAll(ctx context.Context, engines []engine, w workload, whole, half input, runs int) (medians []result, err error) {
	rounds, failures := make([][]result, len(engines)), make([]error, len(engines))
	for round := range runs {
		for i, e := range engines {
			if failures[i] != nil || e.warmsUp && round > 0 {
				continue
			}
			r, err := measure(ctx, e, w, whole, half)
			if rounds[i] = append(rounds[i], r); err != nil {
				rounds[i], failures[i] = nil, fmt.Errorf("%s on %s: %w", w.name, e.name, err)
			}
		}
	}
	for _, results := range rounds {
		if len(results) > 0 {
			median := slices.SortedFunc(slices.Values(results), func(a, b result) int { return cmp.Compare(a.cpu, b.cpu) })[len(results)/2]
			median.rounds = results
			medians = append(medians, median)
		}
	}
	return medians, errors.Join(append(failures, checkAgreement(slices.Concat(rounds...)))...)
}

func measure(ctx context.Context, e engine, w workload, whole, half input) (result, error) {
	switch {
	case !e.warmsUp:
		return runOnce(ctx, e, w, whole)
	case w.stateless:
		return measureRepeated(ctx, e, w, whole)
	}
	short, err := runOnce(ctx, e, w, half)
	if err != nil {
		return short, err
	}
	long, err := runOnce(ctx, e, w, whole)
	long.rate, long.cold = slope(short, long), short.events < warmUp
	return long, err
}

// measureRepeated takes the slope between the input and several times the input,
// for a query so cheap that start-up would hide the cost of half of it.
func measureRepeated(ctx context.Context, e engine, w workload, whole input) (result, error) {
	const copies = 5
	repeated := input{dir: filepath.Join(whole.dir, "repeated-"+w.name), rows: map[string]int64{}}
	for _, table := range w.tables {
		// A folder in the file's place is read whole.
		folder := filepath.Join(repeated.dir, table+".jsonl")
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return result{}, err
		}
		for i := range copies {
			if err := os.Link(filepath.Join(whole.dir, table+".jsonl"), filepath.Join(folder, fmt.Sprint(i, ".jsonl"))); err != nil {
				return result{}, err
			}
		}
		repeated.rows[table] = copies * whole.rows[table]
	}
	once, err := runOnce(ctx, e, w, whole)
	if err != nil {
		return once, err
	}
	long, err := runOnce(ctx, e, w, repeated)
	if err == nil && long.rows != copies*once.rows {
		err = fmt.Errorf("%d copies of the input gave %d rows, and one gave %d", copies, long.rows, once.rows)
	}
	once.rate, once.cold = slope(once, long), once.events < warmUp
	return once, err
}

// slope leaves out start-up. A difference under a tenth of the shorter run would
// be mostly noise, and gives no rate.
func slope(short, long result) float64 {
	extra := long.cpu - short.cpu
	if extra <= short.cpu/10 {
		return 0
	}
	return float64(long.events-short.events) / extra.Seconds()
}

func runOnce(ctx context.Context, e engine, w workload, in input) (r result, err error) {
	out, err := os.MkdirTemp(in.dir, "out-")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(out)) }()
	r = result{workload: w.name, engine: e.name, events: in.events(w)}
	if e.node != "" {
		err = r.deploy(ctx, e.node, w, in, out)
	} else {
		err = r.execute(ctx, e, w, in, out)
	}
	if err != nil {
		return r, err
	}
	r.rate = float64(r.events) / r.cpu.Seconds()
	r.rows, err = countLines(out)
	return r, err
}

// execute runs a workload as a process of its own.
func (r *result) execute(ctx context.Context, e engine, w workload, in input, out string) (err error) {
	args := e.command(w, in.dir, out)
	var messages bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = in.dir, &messages, &messages
	if e.piped {
		file, createErr := os.Create(filepath.Join(out, "rows.jsonl"))
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		cmd.Stdout = file
	}
	if err := r.watch(out, cmd.Run); err != nil {
		return fmt.Errorf("%w\n%.2000s", err, messages.String())
	}
	r.cpu, r.peakBytes = cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), peakMemory(cmd.ProcessState)
	return nil
}

// watch times work to its end, and to when out first held a byte.
func (r *result) watch(out string, work func() error) error {
	began := time.Now()
	defer func() {
		r.wall = time.Since(began)
		r.first = cmp.Or(r.first, r.wall)
	}()
	done := make(chan error, 1)
	go func() { done <- work() }()
	for {
		select {
		case err := <-done:
			return err
		// Looking less often as time passes keeps the error near 1%, and the cost low.
		case <-time.After(max(time.Millisecond, time.Since(began)/100)):
			if hasOutput(out) {
				r.first = time.Since(began)
				return <-done
			}
		}
	}
}

func hasOutput(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		info, err := entry.Info()
		return err == nil && info.Size() > 0
	})
}

func peakMemory(state *os.ProcessState) int64 {
	usage, ok := state.SysUsage().(*syscall.Rusage)
	if !ok {
		return 0
	}
	peak := int64(usage.Maxrss) //nolint:unconvert // it has 32 bits on some machines
	if runtime.GOOS == "darwin" {
		return peak
	}
	return peak << 10
}

type lineCounter int64

func (n *lineCounter) Write(p []byte) (int, error) {
	*n += lineCounter(bytes.Count(p, []byte{'\n'}))
	return len(p), nil
}

func countLines(dir string) (int64, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return 0, err
	}
	var lines lineCounter
	for _, entry := range entries {
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			return 0, err
		}
		_, err = io.Copy(&lines, file)
		if err = errors.Join(err, file.Close()); err != nil {
			return 0, err
		}
	}
	return int64(lines), nil
}
