package experiments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/weir-stream/weir/experiments/internal/chart"
	"github.com/weir-stream/weir/experiments/internal/overload"
	"github.com/weir-stream/weir/experiments/internal/traces"
	"github.com/weir-stream/weir/internal/cluster"
)

const (
	// A query with shedding off has a reader of its own, so each query gets its own table.
	overheadTables = 12
	overheadRate   = 200_000
	overheadPairs  = 8
	idleQueries    = 1000
)

type overheadSummary struct {
	Experiment string `json:"experiment"`
	Data       string `json:"data"`
	Seed       uint64 `json:"seed"`
	// With and Without are cores, for each pair of rounds.
	With    []float64 `json:"cpu_with_accounting"`
	Without []float64 `json:"cpu_without_accounting"`
	// Overhead is the mean over pairs of With ÷ Without − 1, and Margin half its 95% interval.
	Overhead float64       `json:"overhead"`
	Margin   float64       `json:"overhead_margin"`
	Idle     []idleSummary `json:"idle"`
}

type idleSummary struct {
	Queries int     `json:"queries"`
	Tables  int     `json:"tables"`
	Cores   float64 `json:"cpu_used"`
	// Added is beyond the cores of a node with no query.
	Added    float64 `json:"cpu_added"`
	MemoryMB float64 `json:"memory_mb"`
}

func runOverhead(ctx context.Context, o Options) error {
	// The idle nodes are watched for as long as this many rounds.
	const idleRounds = 4
	round, err := o.split(100*time.Second, 2*overheadPairs+idleRounds, time.Second)
	if err != nil {
		return err
	}
	hosts, err := o.hosts(hostsPerSite)
	if err != nil {
		return err
	}
	s := overheadSummary{Experiment: "overhead", Data: o.hostData(), Seed: o.Seed}
	if err := withLoneNodes(ctx, o, 2, func(nodes []*cluster.Node) error { return s.measureAccounting(ctx, o, nodes, hosts, round) }); err != nil {
		return err
	}
	s.Idle = []idleSummary{{Tables: 1}, {Queries: idleQueries, Tables: 1}, {Queries: idleQueries, Tables: 100}, {Queries: idleQueries, Tables: idleQueries}}
	o.logf("measuring idle queries for %s", idleRounds*round)
	if err := withLoneNodes(ctx, o, len(s.Idle), func(nodes []*cluster.Node) error { return s.measureIdle(ctx, nodes, idleRounds*round) }); err != nil {
		return err
	}
	if err := s.plot(o.Out); err != nil {
		return err
	}
	return publish(o, s, s.report())
}

// withLoneNodes starts nodes of one core that know nothing of each other.
func withLoneNodes(ctx context.Context, o Options, count int, use func([]*cluster.Node) error) (err error) {
	var nodes []*cluster.Node
	var started []*overload.Federation
	defer func() {
		for _, f := range started {
			err = errors.Join(err, f.Close())
		}
	}()
	for range count {
		f, err := overload.New(ctx, []string{"a"}, 1, cmp.Or(o.Shedder, "fair"))
		if err != nil {
			return err
		}
		started, nodes = append(started, f), append(nodes, f.Nodes[0])
	}
	return use(nodes)
}

// measureAccounting runs two nodes side by side, one with shedding on and one with
// it off, and swaps them each round. So both the machine's drift and any difference
// between the two processes cancel in a pair of rounds.
func (s *overheadSummary) measureAccounting(ctx context.Context, o Options, nodes []*cluster.Node, hosts []traces.Host, length time.Duration) error {
	if err := errors.Join(writeReadings(nodes[0], hosts), writeReadings(nodes[1], hosts)); err != nil {
		return err
	}
	var overheads []float64
	for pair := range overheadPairs {
		var with, without float64
		for on := range nodes {
			if err := cmp.Or(deployOnePerTable(ctx, nodes[on], "on"), deployOnePerTable(ctx, nodes[1-on], "off")); err != nil {
				return err
			}
			samples, err := twoSamples(ctx, nodes, warmUp, length)
			if err != nil {
				return err
			}
			if err := cmp.Or(checkKeptUp(ctx, nodes[0]), checkKeptUp(ctx, nodes[1])); err != nil {
				return err
			}
			with, without = with+coresUsed(samples, on)/2, without+coresUsed(samples, 1-on)/2
		}
		o.logf("pair %d of %d: %.4f core with the accounting, and %.4f without", pair+1, overheadPairs, with, without)
		s.With, s.Without, overheads = append(s.With, with), append(s.Without, without), append(overheads, with/without-1)
	}
	mean, deviation := stat.MeanStdDev(overheads, nil)
	s.Overhead, s.Margin = mean, distuv.StudentsT{Sigma: 1, Nu: overheadPairs - 1}.Quantile(0.975)*deviation/math.Sqrt(overheadPairs)
	return nil
}

func deployOnePerTable(ctx context.Context, n *cluster.Node, shedding string) error {
	var script strings.Builder
	kinds := queryKinds()
	for i := range overheadTables {
		table := fmt.Sprintf("t%d", i)
		fmt.Fprintf(&script, "%s CREATE OR REPLACE QUERY q%d WITH (shedding = '%s', max_lag = '1m') AS %s;\n",
			readingsTable(table, strconv.Itoa(overheadRate)), i, shedding, kinds[i%len(kinds)].over("SELECT "+readingColumns+" FROM "+table))
	}
	_, err := n.Deploy(ctx, script.String())
	return err
}

// checkKeptUp makes sure that a node did all the work that its CPU is taken to cover.
func checkKeptUp(ctx context.Context, n *cluster.Node) error {
	queries, err := n.Queries(ctx)
	for _, q := range queries {
		if q.State != "running" || q.SIC < 1 || q.LagMS > onTime.Milliseconds() {
			return fmt.Errorf("the load does not fit, as %s is %s with a SIC of %g and a lag of %d ms: run this on a quieter machine", q.Name, q.State, q.SIC, q.LagMS)
		}
	}
	return err
}

// measureIdle gives each node its queries, on files that are followed but never grow.
func (s *overheadSummary) measureIdle(ctx context.Context, nodes []*cluster.Node, length time.Duration) error {
	kinds := queryKinds()
	for i, idle := range s.Idle {
		var script strings.Builder
		for t := range idle.Tables {
			if err := os.WriteFile(filepath.Join(nodes[i].Files, fmt.Sprintf("t%d.jsonl", t)), nil, 0o600); err != nil {
				return err
			}
			fmt.Fprintf(&script, "CREATE TABLE t%d (host VARCHAR, busy DOUBLE, free_mb DOUBLE) WITH (path = 't%[1]d.jsonl', follow = 'true');\n", t)
		}
		for q := range idle.Queries {
			fmt.Fprintf(&script, "CREATE QUERY q%d AS %s;\n", q, kinds[q%len(kinds)].over(fmt.Sprintf("SELECT %s FROM t%d", readingColumns, q%idle.Tables)))
		}
		if _, err := nodes[i].Deploy(ctx, script.String()); err != nil {
			return err
		}
	}
	samples, err := twoSamples(ctx, nodes, settling, length)
	if err != nil {
		return err
	}
	for i := range s.Idle {
		idle := &s.Idle[i]
		idle.Cores, idle.MemoryMB = coresUsed(samples, i), megabytes(samples[1].nodes[i])
		idle.Added = idle.Cores - s.Idle[0].Cores
	}
	return nil
}

func (s *overheadSummary) plot(dir string) error {
	var pairs []float64
	for i := range s.With {
		pairs = append(pairs, float64(i+1))
	}
	c := chart.Chart{Title: "CPU with and without SIC accounting", X: "pair of rounds", Y: "cores", Series: []chart.Series{
		{Name: "with", X: pairs, Y: s.With}, {Name: "without", X: pairs, Y: s.Without},
	}}
	return c.Save(filepath.Join(dir, "cpu.png"))
}

func (s *overheadSummary) report() string {
	var r strings.Builder
	fmt.Fprintf(&r, "# What accounting and idle queries cost\n\n%s\n\n", s.Data)
	fmt.Fprintf(&r, "%d queries each read their own table of %d rows a second, and nothing was shed. With `shedding = 'off'` a node keeps no ledger of "+
		"what it kept; it still counts rows and times its work.\n\n", overheadTables, overheadRate)
	r.WriteString("| cores with shedding on | with it off | overhead | 95% interval |\n| --- | --- | --- | --- |\n")
	fmt.Fprintf(&r, "| %.4f | %.4f | %.1f%% | %.1f%% to %.1f%% |\n", stat.Mean(s.With, nil), stat.Mean(s.Without, nil),
		100*s.Overhead, 100*(s.Overhead-s.Margin), 100*(s.Overhead+s.Margin))
	r.WriteString("\n![CPU](cpu.png)\n\nIdle queries have one-second windows, on followed files that do not grow.\n\n")
	r.WriteString("| queries | tables | share of a core | added by the queries | memory |\n| --- | --- | --- | --- | --- |\n")
	for _, idle := range s.Idle {
		fmt.Fprintf(&r, "| %d | %d | %.2f%% | %.2f%% | %.0f MB |\n", idle.Queries, idle.Tables, 100*idle.Cores, 100*idle.Added, idle.MemoryMB)
	}
	return r.String()
}
