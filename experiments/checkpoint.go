package experiments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/cluster"
)

const (
	// never is a checkpoint interval that no experiment outlasts.
	never    = 24 * time.Hour
	gigabyte = 1_000_000_000
	// leastState is a gigabyte for certain, since a node rounds a query's state up by as much as an eighth.
	leastState = gigabyte / 8 * 9
)

type checkpointSummary struct {
	Experiment string `json:"experiment"`
	Keys       int    `json:"keys"`
	StateBytes int64  `json:"state_bytes"`
	// Growth ends when the rolling rewrite begins. It is not compared with the other node.
	Growth   loadPhase   `json:"growth"`
	Phases   []loadPhase `json:"phases"`
	Restores []restore   `json:"restores"`
	// DiskMB is the data folder, at each of DiskSeconds.
	DiskSeconds []float64 `json:"disk_seconds"`
	DiskMB      []float64 `json:"disk_mb"`
}

// loadPhase is the time for which one load was measured.
type loadPhase struct {
	Load    string  `json:"load"`
	Results bool    `json:"results"`
	Seconds float64 `json:"seconds"`
	// Cores is what the saving node got. With much less than one, costs that go by the clock weigh more.
	Cores float64 `json:"cpu_used"`
	// Changed is the share of keys that changed in a checkpointInterval.
	Changed float64 `json:"keys_changed"`
	// With and Without are rows a CPU-second, and Cost is 1 − With ÷ Without.
	With    float64 `json:"throughput_with"`
	Without float64 `json:"throughput_without"`
	Cost    float64 `json:"cost"`

	Checkpoints   int64 `json:"checkpoints"`
	WrittenBytes  int64 `json:"checkpoint_bytes"`
	ReceivedBytes int64 `json:"received_bytes"`
	// FreedMB is how much the data folder shrank, as the rewrite made old checkpoints needless.
	FreedMB float64 `json:"freed_mb"`
	// StallMS is the node's own figure, which covers the earlier phases since its start too.
	StallMS int64 `json:"stall_ms"`
	// Delay is that of the query's results, and Control that of the same probes in `weir run`.
	Delay   delaySummary `json:"delay"`
	Control delaySummary `json:"control_delay"`
}

// restore is one start after a kill.
type restore struct {
	After     string  `json:"after"`
	DiskBytes int64   `json:"disk_bytes"`
	RestoreMS int64   `json:"restore_ms"`
	CPU       float64 `json:"cpu_seconds"`
}

// checkpointRun has two nodes with the same query side by side, so that the
// machine's drift cancels. One saves its state, and the other never does.
type checkpointRun struct {
	checkpointSummary
	o               Options
	saving, unsaved *cluster.Node
	probes, control probeLog
	readers         sync.WaitGroup
	began           time.Time
}

func runCheckpoint(ctx context.Context, o Options) (err error) {
	const loadedPhases = 4
	length, err := o.split(200*time.Second, loadedPhases, checkpointInterval)
	if err != nil {
		return err
	}
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	r := &checkpointRun{o: o, checkpointSummary: checkpointSummary{Experiment: "checkpoint", Keys: accountKeys}, began: time.Now()}
	ctx, cancel := context.WithCancel(ctx)
	defer r.readers.Wait()
	defer cancel()
	// With no checkpoint to free its sources' output, a node would otherwise keep that on disk.
	for node, backlog := range map[**cluster.Node]string{&r.saving: "1GB", &r.unsaved: "0"} {
		c, startErr := cluster.New(binary)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, c.Close()) }()
		if *node, startErr = c.Add(ctx, "a", "--cpu", "1", "--memory", "4GB", "--backlog", backlog); startErr != nil {
			return startErr
		}
	}
	control := exec.CommandContext(ctx, binary, "run", "--cpu", "1", "--format", "csv", "-e", probesTable(1)+probeResults)
	control.Stdout = &r.control
	if err := control.Start(); err != nil {
		return err
	}
	r.readers.Go(func() { _ = control.Wait() }) // It is killed, and each phase waits for its probes.

	if err := r.measureAll(ctx, length.Truncate(checkpointInterval)); err != nil {
		return err
	}
	if err := r.plot(o.Out); err != nil {
		return err
	}
	return publish(o, r.checkpointSummary, r.report())
}

func (r *checkpointRun) measureAll(ctx context.Context, length time.Duration) error {
	if err := r.grow(ctx); err != nil {
		return err
	}
	// A start also clears the node's longest stall, which would be that of the growth.
	if err := r.crash(ctx, "growth"); err != nil {
		return err
	}
	// A short trial finds how many rows make a key's share of an interval.
	rowsPerKey := 1000.0
	spread := func() payments { return payments{flatOut, fmt.Sprintf("sequence(0, %.9f)", 1/rowsPerKey), scattered} }
	hot := payments{flatOut, fmt.Sprintf("uniform(0, %d)", changedKeys), scattered}
	for _, step := range []struct {
		load    string
		results bool
		length  time.Duration
	}{
		{"trial", false, checkpointInterval},
		{"spread", false, length}, {"hot", false, length}, {"spread", true, length}, {"idle", true, 2 * checkpointInterval}, {"hot", true, length},
	} {
		load := spread()
		switch step.load {
		case "hot":
			load = hot
		case "idle":
			load = idlePayments()
		}
		p, rows, err := r.measure(ctx, load, step.results, step.length)
		if err != nil {
			return err
		}
		switch perInterval := rows * checkpointInterval.Seconds() / p.Seconds; step.load {
		case "trial", "spread":
			p.Changed, rowsPerKey = perInterval/rowsPerKey/accountKeys, max(1, perInterval/changedKeys)
		case "hot":
			p.Changed = float64(changedKeys) / accountKeys
		}
		if p.Load = step.load; step.load != "trial" {
			r.o.logf("%s", p.row())
			r.Phases = append(r.Phases, p)
		}
	}
	return r.crash(ctx, "the last phase")
}

// grow makes every key, and then changes them in turn until the rolling rewrite
// of old state has begun, so that the phases pay for that as well.
func (r *checkpointRun) grow(ctx context.Context) error {
	r.o.logf("growing the state to %d keys", accountKeys)
	load := payments{flatOut, "sequence(0, 1)", 1}
	_, errSaving := r.saving.Deploy(ctx, load.tables(true)+accountsQuery(checkpointInterval))
	_, errUnsaved := r.unsaved.Deploy(ctx, load.tables(false)+accountsQuery(never))
	if err := cmp.Or(errSaving, errUnsaved); err != nil {
		return err
	}
	r.follow(ctx)
	first := queryReading{at: time.Now()}
	var mark, last queryReading
	for rewriting := false; !rewriting; {
		var err error
		if last, err = r.poll(ctx); err != nil {
			return err
		}
		if last.source.Offered > 10*accountKeys {
			return errors.New("every key has changed nine times, yet the checkpoints never grew as they do when old state is rewritten")
		}
		if received := last.ReceivedBytes - mark.ReceivedBytes; received > gigabyte/100 {
			// The rewrite adds twice as much as has changed.
			usual := float64(mark.TotalBytes) / float64(mark.ReceivedBytes)
			rewriting = mark.source.Offered > accountKeys && float64(last.TotalBytes-mark.TotalBytes) > 2*usual*float64(received)
			mark = last
		}
	}
	other, err := readQuery(ctx, r.unsaved, "payments")
	if err != nil {
		return err
	}
	if r.StateBytes = last.StateBytes; r.StateBytes < leastState || other.source.Offered < accountKeys {
		return fmt.Errorf("the state did not grow to a gigabyte: one node has %d bytes, and the other has read %d rows", r.StateBytes, other.source.Offered)
	}
	// More of this load could finish the rewrite.
	if err := r.setLoad(ctx, idlePayments(), true); err != nil {
		return err
	}
	if r.Growth, err = r.awaitProbes(ctx, first, last, true); err != nil {
		return err
	}
	r.Growth.Load = "growth"
	r.o.logf("%s", r.Growth.row())
	return nil
}

// follow reads the saving node's results until it or ctx ends.
func (r *checkpointRun) follow(ctx context.Context) {
	api := r.saving.Client
	r.readers.Go(func() {
		_ = api.Tail(ctx, "accounts", url.Values{"format": {"csv"}}, &r.probes) // Each phase waits for its probes.
	})
}

// poll reads the saving node after a pause, and notes the size of its folder.
func (r *checkpointRun) poll(ctx context.Context) (queryReading, error) {
	if err := pause(ctx, pollPeriod); err != nil {
		return queryReading{}, err
	}
	r.noteDisk()
	return readQuery(ctx, r.saving, "payments")
}

func (r *checkpointRun) noteDisk() {
	r.DiskSeconds, r.DiskMB = append(r.DiskSeconds, time.Since(r.began).Seconds()), append(r.DiskMB, float64(folderBytes(r.saving.Data))/(1<<20))
}

func (r *checkpointRun) freed(from, to time.Time) (megabytes float64) {
	for i := 1; i < len(r.DiskMB); i++ {
		if at := r.DiskSeconds[i]; at > from.Sub(r.began).Seconds() && at <= to.Sub(r.began).Seconds() {
			megabytes += max(0, r.DiskMB[i-1]-r.DiskMB[i])
		}
	}
	return megabytes
}

// crash kills the saving node, and waits until it has restored its state and gone on.
func (r *checkpointRun) crash(ctx context.Context, after string) error {
	if err := r.setLoad(ctx, idlePayments(), true); err != nil {
		return err
	}
	r.saving.Kill()
	disk := folderBytes(r.saving.Data)
	if err := r.saving.Start(ctx); err != nil {
		return err
	}
	for {
		now, err := r.poll(ctx)
		switch {
		case err != nil:
			return err
		case now.Count == 0:
			continue
		case now.StateBytes < leastState:
			return fmt.Errorf("only %d of %d bytes of state were restored", now.StateBytes, r.StateBytes)
		}
		r.o.logf("restored from %d MB in %d ms", disk>>20, now.RestoreMS)
		r.Restores = append(r.Restores, restore{after, disk, now.RestoreMS, now.cpuSeconds})
		r.follow(ctx)
		return nil
	}
}

func (r *checkpointRun) setLoad(ctx context.Context, load payments, results bool) error {
	_, errSaving := r.saving.Deploy(ctx, load.tables(results))
	// A result would make this one save its state.
	_, errUnsaved := r.unsaved.Deploy(ctx, load.tables(false))
	return cmp.Or(errSaving, errUnsaved)
}

// measure runs a load on both nodes, and also returns the rows that the saving one took.
func (r *checkpointRun) measure(ctx context.Context, load payments, results bool, length time.Duration) (p loadPhase, rows float64, err error) {
	if err := cmp.Or(r.setLoad(ctx, load, results), pause(ctx, warmUp)); err != nil {
		return p, 0, err
	}
	// Counts reach a home once a second, so a single reading at each end would be too coarse.
	var saving, unsaved []queryReading
	for end := time.Now().Add(length); ; {
		one, errSaving := readQuery(ctx, r.saving, "payments")
		other, errUnsaved := readQuery(ctx, r.unsaved, "payments")
		if err := cmp.Or(errSaving, errUnsaved); err != nil {
			return p, 0, err
		}
		if saving, unsaved = append(saving, one), append(unsaved, other); one.at.After(end) {
			break
		}
		r.noteDisk()
		if err := pause(ctx, 530*time.Millisecond); err != nil {
			return p, 0, err
		}
	}
	first, last := saving[0], saving[len(saving)-1]
	if written := unsaved[len(unsaved)-1].TotalBytes; written > gigabyte/100 {
		return p, 0, fmt.Errorf("the node that should save nothing has saved %d bytes", written)
	}
	if p, err = r.awaitProbes(ctx, first, last, results); err != nil {
		return p, 0, err
	}
	if load.rate == flatOut {
		p.With, p.Without = throughput(saving), throughput(unsaved)
		p.Cost = 1 - p.With/p.Without
	}
	return p, float64(last.source.Offered - first.source.Offered), nil
}

// throughput returns rows a CPU-second, between the means of the first and the last few readings.
func throughput(readings []queryReading) float64 {
	var rows, seconds float64
	for i := range max(1, len(readings)/16) {
		first, last := readings[i], readings[len(readings)-1-i]
		rows, seconds = rows+float64(last.source.Offered-first.source.Offered), seconds+last.cpuSeconds-first.cpuSeconds
	}
	return rows / seconds
}

// awaitProbes describes the time between two readings, once all probes that were due in it have come.
func (r *checkpointRun) awaitProbes(ctx context.Context, first, last queryReading, results bool) (loadPhase, error) {
	for !r.control.passed(last.at) || results && !r.probes.passed(last.at) {
		if time.Since(last.at) > resultPatience {
			return loadPhase{}, fmt.Errorf("the probes did not come within %s", resultPatience)
		}
		if err := pause(ctx, pollPeriod); err != nil {
			return loadPhase{}, err
		}
	}
	seconds := last.at.Sub(first.at).Seconds()
	return loadPhase{
		Results: results, Seconds: seconds, Cores: (last.cpuSeconds - first.cpuSeconds) / seconds,
		Checkpoints: last.Count - first.Count, StallMS: last.StallMS, FreedMB: r.freed(first.at, last.at),
		WrittenBytes: last.TotalBytes - first.TotalBytes, ReceivedBytes: last.ReceivedBytes - first.ReceivedBytes,
		Delay: r.probes.delays(first.at, last.at), Control: r.control.delays(first.at, last.at),
	}, nil
}
