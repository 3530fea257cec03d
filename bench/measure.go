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
	cpu              time.Duration
	// rate is in events per CPU-second, or 0 if the input was too short to tell.
	rate      float64
	peakBytes int64
	// first is the time from the process's start to its first output.
	first time.Duration
	// cold says that the engine was still warming up during the slope.
	cold bool
}

// warmUp is how many events a JIT compiler is given before it counts as warm.
const warmUp = 2_000_000

func measure(ctx context.Context, e engine, w workload, whole, half input, runs int) (result, error) {
	if e.warmsUp && w.stateless {
		return measureRepeated(ctx, e, w, whole)
	}
	if e.warmsUp {
		short, err := runOnce(ctx, e, w, half)
		if err != nil {
			return short, err
		}
		long, err := runOnce(ctx, e, w, whole)
		long.rate, long.cold = slope(short, long), short.events < warmUp
		return long, err
	}
	results := make([]result, runs)
	for i := range results {
		var err error
		if results[i], err = runOnce(ctx, e, w, whole); err != nil {
			return result{}, err
		}
	}
	slices.SortFunc(results, func(a, b result) int { return cmp.Compare(a.cpu, b.cpu) })
	return results[runs/2], checkAgreement(results)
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
	args := e.command(w, in.dir, out)
	var messages bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = in.dir, &messages, &messages
	if e.piped {
		file, createErr := os.Create(filepath.Join(out, "rows.jsonl"))
		if createErr != nil {
			return r, createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		cmd.Stdout = file
	}
	r = result{workload: w.name, engine: e.name, events: in.events(w)}
	if r.first, err = runWatching(cmd, out); err != nil {
		return r, fmt.Errorf("%w\n%.2000s", err, messages.String())
	}
	r.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	r.rate = float64(r.events) / r.cpu.Seconds()
	r.peakBytes = peakMemory(cmd.ProcessState)
	r.rows, err = countLines(out)
	return r, err
}

// runWatching runs cmd to its end, and returns when out first held a byte.
func runWatching(cmd *exec.Cmd, out string) (first time.Duration, err error) {
	began := time.Now()
	done := make(chan error, 1)
	go func() { done <- cmd.Run() }()
	for {
		select {
		case err := <-done:
			return time.Since(began), err
		// Looking less often as time passes keeps the error near 1%, and the cost low.
		case <-time.After(max(time.Millisecond, time.Since(began)/100)):
			if hasOutput(out) {
				first = time.Since(began)
				return first, <-done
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
