package experiments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir-stream/weir/experiments/internal/overload"
	"github.com/weir-stream/weir/experiments/internal/traces"
)

const (
	planetLabQueries  = 100
	planetLabDuration = 5 * time.Minute
	planetLabTurn     = 20 * time.Second
	// keptAtFirstSite is what random should keep at the busiest site.
	keptAtFirstSite = 0.2
)

// planetLab is one run of the experiment.
type planetLab struct {
	Options
	*overload.Federation
	// hosts are those of each site.
	hosts [3][]traces.Host
	// rate is the readings a second of each host, in each of the two tables.
	rate    int
	samples []nodeSample
}

func runPlanetLab(ctx context.Context, o Options) error {
	return runThreeSites(ctx, o, "planetlab", "", func() (*overload.Federation, error) {
		return overload.Start(ctx, [3]string{"a", "b", "c"}, planetLabQueries, "random")
	})
}

// runThreeSites measures the sites that start returns. network describes what joins them, unless that is loopback.
func runThreeSites(ctx context.Context, o Options, name, network string, start func() (*overload.Federation, error)) (err error) {
	const hostCount, shortestPhase = 40, 3 * time.Second
	each, err := o.split(planetLabDuration, len(o.policies()), shortestPhase)
	if err != nil {
		return err
	}
	hosts, err := o.hosts(hostCount)
	if err != nil {
		return err
	}

	p := &planetLab{Options: o, hosts: [3][]traces.Host{hosts[:14], hosts[14:27], hosts[27:]}}
	if p.Federation, err = start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	if err := p.writeTraces(); err != nil {
		return err
	}
	if err := p.calibrate(ctx, cmp.Or(o.Duration, planetLabDuration)); err != nil {
		return err
	}
	// The policies take turns, so that a drift in the machine's speed favours none.
	turns := max(1, each/planetLabTurn)
	phases := make([][]phase, len(o.policies()))
	for turn := range turns {
		for i, policy := range o.policies() {
			o.logf("measuring %s, turn %d of %d", policy, turn+1, turns)
			measured, err := measure(ctx, p.Federation, policy, (each / turns).Truncate(time.Second), nil)
			if err != nil {
				return err
			}
			phases[i], p.samples = append(phases[i], measured), append(p.samples, measured.samples...)
		}
	}
	if err := awaitWindows(ctx, p.Results, len(p.Queries), time.Now().Truncate(time.Second)); err != nil {
		return err
	}
	summary := p.summarise(phases)
	if summary.Experiment, summary.Network = name, network; network != "" {
		if summary.Links, err = p.links(ctx); err != nil {
			return err
		}
	}
	if err := p.plot(summary); err != nil {
		return err
	}
	return publish(o, summary, summary.report())
}

// writeTraces gives each site its hosts' readings, a step of the trace after another.
func (p *planetLab) writeTraces() error {
	for i, n := range p.Nodes {
		var cpu, memory strings.Builder
		cpu.WriteString("host,busy\n")
		memory.WriteString("host,free_mb\n")
		for step := range traces.Steps {
			for _, host := range p.hosts[i] {
				fmt.Fprintf(&cpu, "%s,%g\n", host.Name, host.Busy[step])
				fmt.Fprintf(&memory, "%s,%g\n", host.Name, host.FreeMB[step])
			}
		}
		if err := errors.Join(
			os.WriteFile(filepath.Join(n.Files, "cpu.csv"), []byte(cpu.String()), 0o600),
			os.WriteFile(filepath.Join(n.Files, "memory.csv"), []byte(memory.String()), 0o600),
		); err != nil {
			return err
		}
	}
	return nil
}

// setRate replays one step of the traces each second, at this many readings a host.
func (p *planetLab) setRate(ctx context.Context, rate int) error {
	p.rate = rate
	for i, n := range p.Nodes {
		hosts := len(p.hosts[i])
		options := fmt.Sprintf("rate = %d, step_rows = %d, loop = 'true', share = 'all'", rate*hosts, hosts)
		if _, err := n.Deploy(ctx, fmt.Sprintf(`
			CREATE OR REPLACE TABLE cpu (host VARCHAR, busy DOUBLE) WITH (connector = 'file', path = 'cpu.csv', %s);
			CREATE OR REPLACE TABLE memory (host VARCHAR, free_mb DOUBLE) WITH (connector = 'file', path = 'memory.csv', %[1]s);`,
			options)); err != nil {
			return err
		}
	}
	return nil
}

// topFive asks for the five hosts with the most free CPU, among those with enough free memory.
func topFive(index int, q overload.Query) string {
	return fmt.Sprintf(`
		WITH cpus AS (%s), memories AS (%s)
		SELECT c.window_end, c.host, c.free, m.free_mb
		FROM (SELECT window_start, window_end, host, AVG(100 - busy) AS free
		      FROM TUMBLE(cpus, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end, host) AS c
		JOIN (SELECT window_start, window_end, host, AVG(free_mb) AS free_mb
		      FROM TUMBLE(memories, _time, INTERVAL '1' SECOND) GROUP BY window_start, window_end, host) AS m
		  ON c.window_start = m.window_start AND c.window_end = m.window_end AND c.host = m.host
		WHERE m.free_mb >= %d
		ORDER BY c.free DESC LIMIT 5`,
		q.Union("host, busy, _time", "cpu"), q.Union("host, free_mb, _time", "memory"), 500+10*index)
}

// calibrate deploys the queries, and finds the rate at which random keeps a fifth at site a.
// A run of a short length gets fewer trials, though at least one.
func (p *planetLab) calibrate(ctx context.Context, length time.Duration) error {
	const firstRate, trial, mostTrials = 15000, 5 * time.Second, 4
	if err := cmp.Or(p.setRate(ctx, firstRate), p.DeployQueries(ctx, topFive)); err != nil {
		return err
	}
	attempts := min(1+int(length/(settling+trial)), mostTrials)
	// The first query reads site a alone.
	search := calibration{queries: 1, target: keptAtFirstSite, tolerance: 0.07, attempts: attempts, trial: trial, setRate: p.setRate}
	return search.run(ctx, p.Options, p.Results, firstRate)
}
