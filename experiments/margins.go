package experiments

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/stat"

	"github.com/weir-stream/weir/experiments/internal/replay"
)

const (
	marginsWindows = 2000
	marginsSources = 3
	// enoughRows is a mean number of kept rows at which hardly a group has under 300.
	enoughRows = 480
	// enoughKeys is the same for the keys of the join.
	enoughKeys = 100
	// rowsPerKey is the mean on each side of the join, in a window.
	rowsPerKey = 2

	estimates = "COUNT_KEPT(*), COUNT(*), MARGIN(COUNT(*)), SUM(%[1]s), MARGIN(SUM(%[1]s)), AVG(%[1]s), MARGIN(AVG(%[1]s))"
	perSecond = " FROM TUMBLE(t, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end"
	joined    = ` FROM TUMBLE(t, ts, INTERVAL '1' SECOND) AS a JOIN TUMBLE(u, ts, INTERVAL '1' SECOND) AS b
		ON a.window_start = b.window_start AND a.window_end = b.window_end AND a.k = b.k GROUP BY a.window_start, a.window_end`
)

// A distribution is a named way to draw values.
type distribution struct {
	name string
	draw func(*rand.Rand) float64
}

func exponential() distribution {
	return distribution{"exponential", func(r *rand.Rand) float64 { return 50 * r.ExpFloat64() }}
}

func lognormal(sigma float64) distribution {
	return distribution{fmt.Sprint("lognormal, σ = ", sigma), func(r *rand.Rand) float64 { return math.Exp(sigma * r.NormFloat64()) }}
}

func pareto(alpha float64) distribution {
	return distribution{fmt.Sprint("Pareto, α = ", alpha), func(r *rand.Rand) float64 { return math.Exp(r.ExpFloat64() / alpha) }}
}

// keepRange gives each source a new keep rate in each round, evenly on a log scale.
type keepRange struct{ low, high float64 }

func (k keepRange) draw(r *rand.Rand, _ int) float64 {
	return k.low * math.Pow(k.high/k.low, r.Float64())
}

func (k keepRange) mean() float64 { return (k.high - k.low) / math.Log(k.high/k.low) }

func (k keepRange) String() string { return fmt.Sprintf("%.3g%% to %.3g%%", 100*k.low, 100*k.high) }

// marginsCase is one setting. Each of its windows is one group.
type marginsCase struct {
	data distribution
	keep keepRange
	// kept is about how many rows a window keeps or, in a join, how many keys.
	kept float64
	join bool
}

// marginsRow is what a case came to.
type marginsRow struct {
	Data    string `json:"data"`
	Keep    string `json:"keep_rates"`
	Windows int    `json:"windows"`
	// In a join, the rows are those that it gives.
	MeanKept  float64 `json:"mean_kept_rows"`
	LeastKept float64 `json:"least_kept_rows"`

	Count estimateScore `json:"count"`
	Sum   estimateScore `json:"sum"`
	Avg   estimateScore `json:"avg"`
	// SIC is absent for a join.
	SIC *sicScore `json:"sic,omitempty"`
}

type estimateScore struct {
	// Bias is the mean of estimate ÷ truth − 1, and BiasError its standard error.
	Bias      float64 `json:"bias"`
	BiasError float64 `json:"bias_standard_error"`
	// Bounded is the share of windows that had a margin, and Coverage the share of those that held the truth.
	Bounded  float64 `json:"share_with_margin"`
	Coverage float64 `json:"coverage"`
}

// sicScore compares _sic with the true mean of kept ÷ offered.
type sicScore struct {
	MeanError    float64 `json:"mean_absolute_error"`
	LargestError float64 `json:"largest_error"`
}

type marginsSummary struct {
	Experiment string `json:"experiment"`
	Seed       uint64 `json:"seed"`
	// Rates and Joins have 300 or more kept rows. Tails has smaller groups and heavier tails.
	Rates []marginsRow `json:"rates"`
	Joins []marginsRow `json:"joins"`
	Tails []marginsRow `json:"tails"`
	// Swings has keep rates that leap over their whole range within a window.
	Swings []marginsRow `json:"swings"`
	Limits limits       `json:"limits"`
}

func runMargins(ctx context.Context, o Options) (err error) {
	s := marginsSummary{Experiment: "margins", Seed: o.Seed}
	var rates, joins, tails, swings []marginsCase
	for _, data := range []distribution{exponential(), lognormal(1)} {
		for _, keep := range []keepRange{{0.01, 0.02}, {0.03, 0.1}, {0.1, 0.3}, {0.3, 0.9}} {
			rates = append(rates, marginsCase{data: data, keep: keep, kept: enoughRows})
		}
		for _, keep := range []keepRange{{0.05, 0.1}, {0.3, 0.9}} {
			joins = append(joins, marginsCase{data: data, keep: keep, kept: enoughKeys, join: true})
		}
	}
	for _, data := range []distribution{exponential(), lognormal(1), lognormal(2), pareto(1.5)} {
		for _, kept := range []float64{20, 40, 100, 300, 1000} {
			tails = append(tails, marginsCase{data: data, keep: keepRange{0.1, 0.3}, kept: kept})
		}
	}
	for _, kept := range []float64{enoughRows, 10 * enoughRows} {
		swings = append(swings, marginsCase{data: lognormal(1), keep: keepRange{0.01, 0.9}, kept: kept})
	}

	seeds := rand.New(rand.NewPCG(o.Seed, 0))
	for _, part := range []struct {
		name  string
		cases []marginsCase
		rows  *[]marginsRow
	}{{"keep rates", rates, &s.Rates}, {"joins", joins, &s.Joins}, {"small groups and heavy tails", tails, &s.Tails}, {"leaping keep rates", swings, &s.Swings}} {
		o.logf("measuring %s", part.name)
		for _, c := range part.cases {
			row, err := c.measure(ctx, marginsWindows, seeds.Uint64())
			if err != nil {
				return err
			}
			*part.rows = append(*part.rows, row)
		}
	}
	if s.Limits, err = measureLimits(ctx, seeds.Uint64()); err != nil {
		return err
	}
	if err := s.plot(o.Out); err != nil {
		return err
	}
	return publish(o, s, s.report())
}

// replay returns each window's exact answer, and its answer under shedding.
func (c marginsCase) replay(ctx context.Context, windows int, seed uint64) (exact, shed []replay.Window, err error) {
	offered, keys := c.kept/c.keep.mean(), int64(1)
	sql, tables := "SELECT "+fmt.Sprintf(estimates, "x")+perSecond, []string{"t"}
	if c.join {
		// A pair comes out at the lower of its two rates.
		keys = int64(c.kept / c.keep.low)
		offered = float64(rowsPerKey * keys)
		sql, tables = "SELECT "+fmt.Sprintf(estimates, "a.x + b.x")+joined, []string{"t", "u"}
	}
	r := replay.Replay{Queries: []replay.Query{{SQL: sql}, {SQL: sql, Keep: c.keep.draw}}, Windows: windows, Seed: seed}
	draw := func(random *rand.Rand, _ int) replay.Row {
		return replay.Row{K: random.Int64N(keys), X: c.data.draw(random)}
	}
	for _, table := range tables {
		for range marginsSources {
			r.Sources = append(r.Sources, replay.Source{Table: table, RowsPerSecond: offered / marginsSources, Draw: draw})
		}
	}
	results, err := r.Run(ctx)
	if err != nil {
		return nil, nil, err
	}
	return results[0], results[1], nil
}

func (c marginsCase) measure(ctx context.Context, windows int, seed uint64) (marginsRow, error) {
	exact, shed, err := c.replay(ctx, windows, seed)
	if err != nil {
		return marginsRow{}, err
	}
	row := marginsRow{
		Data: c.data.name, Keep: c.keep.String(), Windows: windows, LeastKept: math.Inf(1),
		Count: scoreEstimate(exact, shed, 1), Sum: scoreEstimate(exact, shed, 3), Avg: scoreEstimate(exact, shed, 5),
	}
	if !c.join {
		row.SIC = &sicScore{}
	}
	for _, w := range shed {
		row.MeanKept, row.LeastKept = row.MeanKept+answer(w, 0)/float64(windows), min(row.LeastKept, answer(w, 0))
		if row.SIC != nil && len(w.Rows) > 0 {
			off := math.Abs(w.SIC - w.TrueSIC)
			row.SIC.MeanError, row.SIC.LargestError = row.SIC.MeanError+off/float64(windows), max(row.SIC.LargestError, off)
		}
	}
	return row, nil
}

// answer returns a column of a window's only row. A window that kept nothing has no row, and counts as 0.
func answer(w replay.Window, column int) float64 {
	if len(w.Rows) == 0 {
		return 0
	}
	return w.Rows[0][column]
}

// scoreEstimate judges a column, whose margin is in the next one.
func scoreEstimate(exact, shed []replay.Window, column int) (s estimateScore) {
	var errs []float64
	var bounded, held float64
	for i, w := range shed {
		truth, estimate := answer(exact[i], column), answer(w, column)
		errs = append(errs, estimate/truth-1)
		if margin := answer(w, column+1); len(w.Rows) > 0 && !math.IsNaN(margin) {
			if bounded++; math.Abs(estimate-truth) <= margin {
				held++
			}
		}
	}
	mean, deviation := stat.MeanStdDev(errs, nil)
	n := float64(len(errs))
	return estimateScore{Bias: mean, BiasError: deviation / math.Sqrt(n), Bounded: bounded / n, Coverage: held / max(bounded, 1)}
}
