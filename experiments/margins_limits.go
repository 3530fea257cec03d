package experiments

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"

	"github.com/weir-stream/weir/experiments/internal/chart"
	"github.com/weir-stream/weir/experiments/internal/replay"
)

const limitsWindows = 1000

// limits shows what _sic and MARGIN do not promise.
type limits struct {
	RareKeys []rareKey `json:"rare_keys"`
	Maxima   []maximum `json:"maxima"`
	Splits   []split   `json:"splits"`

	// A few windows of a SUM, to draw.
	truth, estimate chart.Series
}

// rareKey is how often a key with so many rows in a window is in its results.
type rareKey struct {
	Keep float64 `json:"keep_rate"`
	Rows int     `json:"rows"`
	Seen float64 `json:"share_seen"`
}

// maximum is the mean of MAX ÷ the true maximum.
type maximum struct {
	Data  string  `json:"data"`
	Keep  float64 `json:"keep_rate"`
	Share float64 `json:"share_of_true"`
}

// split is one way to reach the same _sic from a big source and a small one.
type split struct {
	KeepBig    float64 `json:"keep_big"`
	KeepSmall  float64 `json:"keep_small"`
	SIC        float64 `json:"sic"`
	CountError float64 `json:"mean_count_error"`
}

func measureLimits(ctx context.Context, seed uint64) (l limits, err error) {
	for _, measure := range []func(context.Context, uint64) error{l.example, l.rareKeys, l.maxima, l.splits} {
		if err := measure(ctx, seed); err != nil {
			return l, err
		}
	}
	return l, nil
}

// atRates returns a query once unshed, and then once for each steady keep rate.
func atRates(sql string, rates []float64) []replay.Query {
	queries := []replay.Query{{SQL: sql}}
	for _, rate := range rates {
		queries = append(queries, replay.Query{SQL: sql, Keep: func(*rand.Rand, int) float64 { return rate }})
	}
	return queries
}

func (d distribution) source(rowsPerSecond float64) replay.Source {
	return replay.Source{Table: "t", RowsPerSecond: rowsPerSecond, Draw: func(r *rand.Rand, _ int) replay.Row { return replay.Row{X: d.draw(r)} }}
}

func (l *limits) example(ctx context.Context, seed uint64) error {
	const windows = 60
	tide := func(r *rand.Rand, window int) replay.Row {
		return replay.Row{X: r.ExpFloat64() * (1 + 0.3*math.Sin(float64(window)/7))}
	}
	results, err := replay.Replay{
		Sources: []replay.Source{{Table: "t", RowsPerSecond: 10_000, Draw: tide}},
		Queries: atRates("SELECT SUM(x), MARGIN(SUM(x))"+perSecond, []float64{0.05}), Windows: windows, Seed: seed,
	}.Run(ctx)
	if err != nil {
		return err
	}
	l.truth.Name, l.estimate.Name = "true sum", "SUM, give or take its MARGIN"
	for i, w := range results[1] {
		l.truth.Add(float64(i), answer(results[0][i], 0))
		l.estimate.Add(float64(i), answer(w, 0))
		l.estimate.Margins = append(l.estimate.Margins, answer(w, 1))
	}
	return nil
}

func (l *limits) rareKeys(ctx context.Context, seed uint64) error {
	sizes, rates := []int{1, 3, 10, 30, 100, 300}, []float64{0.5, 0.1, 0.01}
	// A window begins with exactly k rows of each key k. The rest have key 0.
	var keys []int64
	for _, size := range sizes {
		for range size {
			keys = append(keys, int64(size))
		}
	}
	var current int
	left := keys
	draw := func(_ *rand.Rand, window int) (row replay.Row) {
		if window != current {
			current, left = window, keys
		}
		if len(left) > 0 {
			row.K, left = left[0], left[1:]
		}
		return row
	}
	results, err := replay.Replay{
		Sources: []replay.Source{{Table: "t", RowsPerSecond: 2 * float64(len(keys)), Draw: draw}},
		Queries: atRates("SELECT k, COUNT(*)"+perSecond+", k", rates), Windows: limitsWindows, Seed: seed,
	}.Run(ctx)
	if err != nil {
		return err
	}
	for i, rate := range rates {
		seen := map[int]float64{}
		for _, w := range results[i+1] {
			for _, row := range w.Rows {
				seen[int(row[0])]++
			}
		}
		for _, size := range sizes {
			l.RareKeys = append(l.RareKeys, rareKey{rate, size, seen[size] / limitsWindows})
		}
	}
	return nil
}

func (l *limits) maxima(ctx context.Context, seed uint64) error {
	rates := []float64{0.01, 0.03, 0.1, 0.3, 0.9}
	for _, data := range []distribution{uniform(), exponential(), pareto(1.5)} {
		results, err := replay.Replay{
			Sources: []replay.Source{data.source(10_000)}, Queries: atRates("SELECT MAX(x)"+perSecond, rates), Windows: limitsWindows, Seed: seed,
		}.Run(ctx)
		if err != nil {
			return err
		}
		for i, rate := range rates {
			m := maximum{Data: data.name, Keep: rate}
			for j, w := range results[i+1] {
				m.Share += answer(w, 0) / answer(results[0][j], 0) / limitsWindows
			}
			l.Maxima = append(l.Maxima, m)
		}
	}
	return nil
}

func (l *limits) splits(ctx context.Context, seed uint64) error {
	const sql = "SELECT COUNT(*)" + perSecond
	r := replay.Replay{
		Sources: []replay.Source{uniform().source(10_000), uniform().source(100)},
		Queries: []replay.Query{{SQL: sql}}, Windows: limitsWindows, Seed: seed,
	}
	for _, big := range []float64{0.01, 0.03, 0.1, 0.3, 0.5} {
		l.Splits = append(l.Splits, split{KeepBig: big, KeepSmall: 1 - big})
		r.Queries = append(r.Queries, replay.Query{SQL: sql, Keep: func(_ *rand.Rand, source int) float64 { return [2]float64{big, 1 - big}[source] }})
	}
	results, err := r.Run(ctx)
	if err != nil {
		return err
	}
	for i := range l.Splits {
		for j, w := range results[i+1] {
			l.Splits[i].SIC += w.SIC / limitsWindows
			l.Splits[i].CountError += relativeError(results[0][j], w) / limitsWindows
		}
	}
	return nil
}

func (l *limits) plot(dir string) error {
	example := chart.Chart{Title: "A sum of 10,000 rows a second, of which 5% are kept", X: "window", Y: "sum", Lines: true, Series: []chart.Series{l.estimate, l.truth}}
	rare := chart.Chart{Title: "Rare keys go missing", X: "rows that the key has in the window", Y: "windows in which it appears, %", Lines: true, Marks: true, LogX: true}
	for _, k := range l.RareKeys {
		plotPoint(&rare, fmt.Sprint("_sic = ", k.Keep), float64(k.Rows), 100*k.Seen)
	}
	maxima := chart.Chart{Title: "MAX of a sample of 10,000 rows is too low", X: "_sic", Y: "mean MAX, % of the true one", Lines: true, Marks: true, LogX: true}
	for _, m := range l.Maxima {
		plotPoint(&maxima, m.Data, m.Keep, 100*m.Share)
	}
	splits := chart.Chart{
		Title: "One _sic, many errors: a source of 10,000 rows beside one of 100", Lines: true, Marks: true, LogX: true,
		X: "keep rate of the big source (the small one keeps 1 minus this)", Y: "mean error of COUNT, %",
	}
	for _, s := range l.Splits {
		plotPoint(&splits, "_sic = 0.5 at every point", s.KeepBig, 100*s.CountError)
	}
	return errors.Join(
		example.Save(filepath.Join(dir, "margin.png")), rare.Save(filepath.Join(dir, "rare-keys.png")),
		maxima.Save(filepath.Join(dir, "max.png")), splits.Save(filepath.Join(dir, "big-and-small.png")))
}
