package experiments

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir-stream/weir/experiments/internal/dataflow"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
)

// profile measures each operator, and chooses the rate.
func (t *ds2Trial) profile(ctx context.Context, c *cluster.Cluster, text []byte, base instrumentation) error {
	// A source's CPU covers as long.
	const seconds = 10
	n, err := c.Add(ctx, "site", cpuFlag(1))
	if err != nil {
		return err
	}
	if err := cmp.Or(t.deploy(ctx, n, text, t.trialRate), pause(ctx, warmUp)); err != nil {
		return err
	}
	first, err := nextResult(ctx, n)
	if err != nil {
		return err
	}
	var (
		samples  []nodeSample
		statuses []client.Query
		decoding float64
	)
	for second := range seconds + 1 {
		// Rows come in ticks, so samples are whole seconds apart. The last is just before a window of the word count ends.
		if err := pause(ctx, time.Until(first.at.Add(time.Duration(second)*time.Second-time.Second/2))); err != nil {
			return err
		}
		self, errSelf := n.Self(ctx)
		q, err := queryNamed(ctx, n, ds2Query)
		if err := cmp.Or(errSelf, err); err != nil {
			return err
		}
		samples, statuses, decoding = append(samples, nodeSample{time.Now(), []client.Self{self}}), append(statuses, q), decoding+self.CPUDecoding/(seconds+1)
	}
	last, err := nextResult(ctx, n)
	if err != nil {
		return err
	}
	rate, scan := float64(t.trialRate*t.rowsPerRound()), decoding
	for _, source := range statuses[seconds].Sources {
		scan += source.CPU
	}
	if scan == 0 || coresUsed(samples, 0) <= base.Lone {
		return errors.New("its node has measured no work: run this on a quieter machine")
	}
	t.Query = dataflow.Query{Room: ds2Cores - base.Idle, Operators: []dataflow.Operator{{Name: "scan", Cost: scan / rate}}}
	results := float64(last.Seq-first.Seq) / last.at.Sub(first.at).Seconds()
	t.Query.Operators = chain(append(t.Query.Operators, keyedOperators(statuses[seconds/2+1:])...), rate, results*cmp.Or(t.rankedPerResult, 1))
	t.Cost = (coresUsed(samples, 0) - base.Lone) / rate
	// Useful time is by the clock, which a busy machine stretches.
	honest := min(1, t.Cost/t.Query.Cost())
	for i := range t.Query.Operators {
		t.Query.Operators[i].Cost *= honest
	}
	t.Query.Own = max(0, t.Cost-t.Query.Cost())
	t.Rate = max(1, int(ds2Load*t.Query.Room/t.Cost)/t.rowsPerRound()) * t.rowsPerRound()
	return nil
}

// keyedOperators returns the means of what a query's statuses say of them, since windows close in bursts.
func keyedOperators(statuses []client.Query) (operators []dataflow.Operator) {
	for i, op := range statuses[len(statuses)-1].Operators {
		var cost, selectivity, seen float64
		for _, q := range statuses {
			if i < len(q.Operators) && q.Operators[i].TrueRate > 0 {
				cost, selectivity, seen = cost+1/q.Operators[i].TrueRate, selectivity+q.Operators[i].Selectivity, seen+1
			}
		}
		if selectivity > 0 {
			operators = append(operators, dataflow.Operator{Name: op.Kind, Cost: cost / seen, Selectivity: selectivity / seen, Keyed: true})
		}
	}
	return operators
}

// chain works out the rows that each operator takes, backwards from the results, and sets the selectivities
// that give it those in a single row of operators. A join comes last, and is taken to get half its rows from each before it.
func chain(operators []dataflow.Operator, input, results float64) []dataflow.Operator {
	out, next := results, results
	for i := len(operators) - 1; i > 0; i-- {
		op := &operators[i]
		in := out / op.Selectivity
		op.Selectivity, next = next/in, in
		if strings.Contains(op.Name, "join") {
			out = in / 2
		} else if !strings.Contains(operators[len(operators)-1].Name, "join") {
			out = in
		}
	}
	operators[0].Selectivity = next / input
	return operators
}

// resultMark is the number of a result, and when it came.
type resultMark struct {
	Seq int64 `json:"_seq"`
	at  time.Time
}

var errMarked = errors.New("one result is enough")

// Write takes whole rows.
func (m *resultMark) Write(p []byte) (int, error) {
	line, _, _ := bytes.Cut(p, []byte("\n"))
	if len(line) == 0 {
		return len(p), nil
	}
	if err := json.Unmarshal(line, m); err != nil {
		return 0, err
	}
	m.at = time.Now()
	return 0, errMarked
}

func nextResult(ctx context.Context, n *cluster.Node) (m resultMark, err error) {
	ctx, cancel := context.WithTimeout(ctx, resultPatience)
	defer cancel()
	if err := n.Tail(ctx, ds2Query, nil, &m); m.at.IsZero() {
		return m, fmt.Errorf("no result came: %w", err)
	}
	return m, nil
}

// instrumentation is what it costs to measure useful time, and to gather it.
type instrumentation struct {
	// ClockNanos is one reading of the clock.
	ClockNanos float64 `json:"clock_ns"`
	// Idle is the mean cores of the nodes of a site with no rows, and Watched that while a policy asks them each second.
	Idle    float64 `json:"idle_cores"`
	Watched float64 `json:"watched_cores"`
	// Lone is the cores of an idle node with no siblings.
	Lone float64 `json:"lone_cores"`
}

func (i *instrumentation) measure(ctx context.Context) error {
	const readings, nodes, length = 1000, 3, 5 * time.Second
	var rounds []float64
	for range 100 {
		began := time.Now()
		for range readings {
			_ = time.Now()
		}
		rounds = append(rounds, float64(time.Since(began))/readings)
	}
	i.ClockNanos = middle(rounds)

	var all []*cluster.Node
	site := func(size int, then func(context.Context) error, flags ...string) func(context.Context) error {
		return func(ctx context.Context) error {
			return withCluster(ctx, func(ctx context.Context, c *cluster.Cluster) error {
				first, err := c.Add(ctx, "site", append(flags, cpuFlag(ds2Cores))...)
				for err == nil && len(c.Nodes) < size {
					_, err = c.AddNode(ctx, first, cpuFlag(ds2Cores))
				}
				if all = append(all, c.Nodes...); err != nil {
					return err
				}
				return then(ctx)
			})
		}
	}
	sample := func(ctx context.Context) error {
		samples, err := twoSamples(ctx, all, warmUp, length)
		if err != nil {
			return err
		}
		i.Lone = coresUsed(samples, 0)
		for n := 1; n <= nodes; n++ {
			i.Idle, i.Watched = i.Idle+coresUsed(samples, n)/nodes, i.Watched+coresUsed(samples, nodes+n)/nodes
		}
		return nil
	}
	watched := site(nodes, sample, "--provider=local", "--scaling=ds2", fmt.Sprint("--max-nodes=", nodes))
	return site(1, site(nodes, watched))(ctx)
}
