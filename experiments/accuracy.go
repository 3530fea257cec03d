package experiments

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-stream/weir/experiments/internal/chart"
	"github.com/weir-stream/weir/experiments/internal/replay"
	"github.com/weir-stream/weir/experiments/internal/traces"
)

const (
	accuracyWindows = 1000
	// accuracyRate is the rows a second of each source.
	accuracyRate  = 1000
	accuracyHosts = 40
	// stepsPerWindow makes a window an hour of a host's trace.
	stepsPerWindow = 12
)

func uniform() distribution {
	return distribution{"uniform", func(r *rand.Rand) float64 { return 100 * r.Float64() }}
}

func gaussian() distribution {
	return distribution{"Gaussian", func(r *rand.Rand) float64 { return 50 + 15*r.NormFloat64() }}
}

// A dataSet gives the rows of three tables. In t, x and y are correlated. In cpu
// and memory, k is a host, and x how busy it is or its free megabytes.
type dataSet struct {
	name string
	draw map[string]func(random *rand.Rand, window int) replay.Row
}

func (d distribution) dataSet() dataSet {
	// Hosts that were all alike would have no top five but by chance.
	ofHost := func(scale func(host int64) float64) func(*rand.Rand, int) replay.Row {
		return func(r *rand.Rand, _ int) replay.Row {
			host := r.Int64N(accuracyHosts)
			return replay.Row{K: host, X: scale(host) * d.draw(r)}
		}
	}
	return dataSet{d.name, map[string]func(*rand.Rand, int) replay.Row{
		"t": func(r *rand.Rand, _ int) replay.Row {
			x := d.draw(r)
			return replay.Row{X: x, Y: (x + d.draw(r)) / 2}
		},
		"cpu":    ofHost(func(host int64) float64 { return 0.5 + float64(host)/accuracyHosts }),
		"memory": ofHost(func(host int64) float64 { return 5 + 10*float64(host%4) }),
	}}
}

func hostsDataSet(name string, hosts []traces.Host) dataSet {
	of := func(readings func(*traces.Host) []float64) func(*rand.Rand, int) replay.Row {
		return func(r *rand.Rand, window int) replay.Row {
			host, step := r.IntN(len(hosts)), window+r.IntN(stepsPerWindow)
			trace := readings(&hosts[host])
			return replay.Row{K: int64(host), X: trace[step%traces.Steps], Y: trace[(step+1)%traces.Steps]}
		}
	}
	busy := of(func(h *traces.Host) []float64 { return h.Busy })
	return dataSet{name, map[string]func(*rand.Rand, int) replay.Row{
		"t": busy, "cpu": busy, "memory": of(func(h *traces.Host) []float64 { return h.FreeMB }),
	}}
}

type accuracyQuery struct {
	name, about, sql string
	// tables has a name for each source.
	tables []string
	// distance is a window's error, as a share, and measure says what that is.
	distance func(exact, shed replay.Window) float64
	measure  string
}

func accuracyQueries() []accuracyQuery {
	const relative = "relative error"
	const top = `SELECT c.k, c.busy
		FROM (SELECT window_start, window_end, k, AVG(x) AS busy FROM TUMBLE(cpu, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end, k) AS c
		JOIN (SELECT window_start, window_end, k, AVG(x) AS free FROM TUMBLE(memory, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end, k) AS m
		  ON c.window_start = m.window_start AND c.window_end = m.window_end AND c.k = m.k
		WHERE m.free >= 500 ORDER BY c.busy, c.k LIMIT 5`
	t := func(sources int) []string { return slices.Repeat([]string{"t"}, sources) }
	return []accuracyQuery{
		{"AVG", "the mean of one source", "SELECT AVG(x)" + perSecond, t(1), relativeError, relative},
		{"MAX", "the largest value of one source", "SELECT MAX(x)" + perSecond, t(1), relativeError, relative},
		{"COUNT", "the values of one source that are 10 or more", "SELECT COUNT(*) FILTER (WHERE x >= 10)" + perSecond, t(1), relativeError, relative},
		{"AVG-all", "the mean of ten sources", "SELECT AVG(x)" + perSecond, t(10), relativeError, relative},
		{"TOP-5", "the five idlest of 40 hosts with enough memory, from ten sources", top, slices.Repeat([]string{"cpu", "memory"}, 5), kendallDistance, "Kendall distance"},
		{"COV", "the covariance of two columns of two sources", "SELECT COVAR_POP(x, y)" + perSecond, t(2), relativeError, relative},
	}
}

func relativeError(exact, shed replay.Window) float64 {
	truth, estimate := answer(exact, 0), answer(shed, 0)
	switch truth {
	case estimate:
		return 0
	case 0:
		return 1
	}
	return math.Abs(estimate/truth - 1)
}

// kendallDistance is the share of pairs that two rankings surely order differently:
// 0 for the same list, and 1 for lists with nothing in common. What a list leaves
// out ranks below all that it holds.
func kendallDistance(exact, shed replay.Window) float64 {
	n := max(len(exact.Rows), len(shed.Rows), 1)
	rank := func(w replay.Window, key float64) int {
		if i := slices.IndexFunc(w.Rows, func(row []float64) bool { return row[0] == key }); i >= 0 {
			return i
		}
		return n
	}
	// A place that a list leaves empty holds a stranger, or an empty list would be perfect.
	pad := func(w replay.Window) replay.Window {
		for w.Rows = slices.Clone(w.Rows); len(w.Rows) < n; {
			w.Rows = append(w.Rows, []float64{-float64(1 + len(w.Rows))})
		}
		return w
	}
	exact, shed = pad(exact), pad(shed)
	var keys []float64
	for _, row := range slices.Concat(exact.Rows, shed.Rows) {
		if !slices.Contains(keys, row[0]) {
			keys = append(keys, row[0])
		}
	}
	discordant := 0
	for i, a := range keys {
		for _, b := range keys[:i] {
			if (rank(exact, a)-rank(exact, b))*(rank(shed, a)-rank(shed, b)) < 0 {
				discordant++
			}
		}
	}
	return float64(discordant) / float64(n*n)
}

type accuracySummary struct {
	Experiment string          `json:"experiment"`
	Data       string          `json:"data"`
	Seed       uint64          `json:"seed"`
	Windows    int             `json:"windows"`
	Curves     []accuracyCurve `json:"curves"`
}

// accuracyCurve is one query on one data set: the means over windows at each level of shedding.
type accuracyCurve struct {
	Query  string    `json:"query"`
	Data   string    `json:"data"`
	SIC    []float64 `json:"sic"`
	Errors []float64 `json:"error"`
}

func accuracyLevels() []float64 { return []float64{0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95} }

func (q accuracyQuery) measureOn(ctx context.Context, data dataSet, windows int, seed uint64) (accuracyCurve, error) {
	r := replay.Replay{Queries: []replay.Query{{SQL: q.sql}}, Windows: windows, Seed: seed}
	for _, table := range q.tables {
		r.Sources = append(r.Sources, replay.Source{Table: table, RowsPerSecond: accuracyRate, Draw: data.draw[table]})
	}
	for _, level := range accuracyLevels() {
		// Each source's keep rate wanders about the level, as it does under a controller.
		reach := min(level, 1-level) / 2
		r.Queries = append(r.Queries, replay.Query{SQL: q.sql, Keep: func(r *rand.Rand, _ int) float64 { return level + reach*(2*r.Float64()-1) }})
	}
	results, err := r.Run(ctx)
	if err != nil {
		return accuracyCurve{}, fmt.Errorf("%s: %w", q.name, err)
	}
	curve := accuracyCurve{Query: q.name, Data: data.name}
	for _, shed := range results[1:] {
		var sic, answered, distance float64
		for i, w := range shed {
			if distance += q.distance(results[0][i], w); len(w.Rows) > 0 {
				sic, answered = sic+w.SIC, answered+1
			}
		}
		curve.SIC, curve.Errors = append(curve.SIC, sic/max(answered, 1)), append(curve.Errors, distance/float64(windows))
	}
	return curve, nil
}

func runAccuracy(ctx context.Context, o Options) error {
	s := accuracySummary{Experiment: "accuracy", Seed: o.Seed, Windows: accuracyWindows}
	hosts := hostsDataSet("generated hosts", traces.GeneratedHosts(accuracyHosts, o.Seed))
	s.Data = "No --traces folder was given, so generated hosts, whose readings wander at random, stand in for PlanetLab's."
	if o.Traces != "" {
		read, err := traces.Hosts(o.Traces, accuracyHosts, o.Seed)
		if err != nil {
			return err
		}
		hosts, s.Data = hostsDataSet("PlanetLab", read), traces.Credit
	}
	for _, q := range accuracyQueries() {
		o.logf("measuring %s", q.name)
		plot := chart.Chart{Title: q.name + ": " + q.about, X: "mean _sic", Y: "mean " + q.measure + ", %", Lines: true, Marks: true}
		for _, data := range []dataSet{uniform().dataSet(), gaussian().dataSet(), exponential().dataSet(), hosts} {
			curve, err := q.measureOn(ctx, data, accuracyWindows, o.Seed)
			if err != nil {
				return err
			}
			s.Curves = append(s.Curves, curve)
			for i, sic := range curve.SIC {
				plotPoint(&plot, data.name, sic, 100*curve.Errors[i])
			}
		}
		if err := plot.Save(filepath.Join(o.Out, strings.ToLower(q.name)+".png")); err != nil {
			return err
		}
	}
	return publish(o, s, s.report())
}

func (s accuracySummary) report() string {
	var r strings.Builder
	fmt.Fprintf(&r, "# SIC against result error\n\n%s\nThe uniform, Gaussian and exponential data are generated, with a mean of 50.\n\n", s.Data)
	fmt.Fprintf(&r, "Each figure is the mean error of %d windows of one second, with %d rows a second from each source (seed %d).\n", s.Windows, accuracyRate, s.Seed)
	r.WriteString("It is the relative error or, for TOP-5, Kendall's distance: 0 for the right hosts in the right order, and 100% for five wrong ones.\n")
	headings := []string{"query", "data"}
	for _, level := range accuracyLevels() {
		headings = append(headings, fmt.Sprint("SIC ", level))
	}
	beginTable(&r, headings...)
	for _, curve := range s.Curves {
		fmt.Fprintf(&r, "| %s | %s |", curve.Query, curve.Data)
		for _, e := range curve.Errors {
			fmt.Fprintf(&r, " %.2f%% |", 100*e)
		}
		r.WriteString("\n")
	}
	for _, q := range accuracyQueries() {
		fmt.Fprintf(&r, "\n![%s: %s](%s.png)\n", q.name, q.about, strings.ToLower(q.name))
	}
	return r.String()
}
