package exec

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
)

func smallEnv() *operator.Env { return &operator.Env{Memory: operator.NewMemory(32<<20, nil)} }

func everyCall(t tester) []plan.AggregateCall {
	return append(exactCalls(t), call(t, "margin avg", col(colFloat)), call(t, "approx_count_distinct", col(colName)),
		call(t, "approx_percentile", col(colFloat), plan.Literal(batch.Float, float(0.5))))
}

func TestWrongFragmentsAreRefused(t *testing.T) {
	partial := func(a plan.Aggregate) *plan.Node { return twoPhase(a, read(0), 1).Fragments[0].Root }
	hop := plan.Node{Window: &plan.Window{Kind: plan.Hop, Size: 1000, Slide: 1}}
	loop := &plan.Node{Project: &plan.Project{}}
	loop.Inputs = []*plan.Node{loop}
	for want, root := range map[string]*plan.Node{
		"missing":            nil,
		"exactly one":        {Read: &plan.Read{}, Union: &plan.Union{}},
		"has 0 inputs":       {Project: &plan.Project{}},
		"deep":               loop,
		"may only":           whole(counting(t, nil), read(0)),
		"column 9":           projected(read(0), plan.ColumnRef(9, batch.Int)),
		"be a TIMESTAMP":     partial(counting(t, &plan.Window{Kind: plan.Tumble, Size: 1, Time: colName})),
		"size must be":       partial(counting(t, tumble(0))),
		"slide must be":      partial(counting(t, &plan.Window{Kind: plan.Hop, Size: 1, Slide: 2})),
		"cannot be used":     partial(counting(t, &plan.Window{Kind: plan.Session, Size: 1})),
		"unknown time zone":  partial(counting(t, &plan.Window{Kind: plan.Tumble, Size: batch.Day, Zone: "Local"})),
		"gives BIGINT":       partial(plan.Aggregate{Calls: []plan.AggregateCall{{Func: "count", Type: batch.Text}}}),
		"lead to a final":    projected(partial(counting(t, nil))),
		"repeated for more":  above(hop, above(hop, read(0))),
		"more than 4096 col": projected(read(0), slices.Repeat([]plan.Expr{col(colID)}, maxColumns+1)...),
	} {
		f := fragmentOf(root)
		_, _, err := Fragment(&f, smallEnv(), discard{})
		expectError(t, err, want)
	}
	_, _, err := Fragment(&plan.Fragment{Version: plan.Version + 1}, smallEnv(), discard{})
	expectError(t, err, "upgrade")
}

func TestCostlyFragmentsAreStopped(t *testing.T) {
	nested := read(0)
	for range 5 {
		array := plan.Literal(batch.JSON, text("["+strings.Repeat("1,", 999)+"1]"))
		nested = projected(above(plan.Node{Unnest: &plan.Unnest{Array: array, Element: batch.JSON}}, nested))
	}
	wide := projected(read(0), slices.Repeat([]plan.Expr{*scalar(t, "+", col(colID), col(colID))}, 2000)...)
	for want, root := range map[string]*plan.Node{"nest fewer": nested, "memory limit": wide} {
		f := fragmentOf(root)
		in, _, err := Fragment(&f, smallEnv(), discard{})
		must(t, err)
		expectError(t, in.Push(batchOf(at(0)...)), want)
	}
}

func TestASpanThatIsNoPaneIsRefused(t *testing.T) {
	for _, span := range []batch.Span{{}, batch.AllTime, {Start: 1, End: 10}, {Start: 0, End: 11}, {Start: 0, End: 30}, {Start: 10, End: 10}} {
		r := start(t, twoPhase(counting(t, &plan.Window{Kind: plan.Hop, Size: 20, Slide: 10}), read(0), 1))
		b := batch.New(r.types[0])
		for _, v := range b.Columns {
			v.Append(batch.Value{})
		}
		b.Rows, b.Span = 1, span
		expectError(t, r.home[0].Push(b), "window")
	}
}

// corrupter changes some values of the batches that pass through it.
type corrupter struct {
	operator.Operator
	random *rand.Rand
}

func (c corrupter) Push(b *batch.Batch) error {
	ints := []int64{0, -1, 7, math.MinInt64, math.MaxInt64, 1 << 59, -1 << 59}
	floats := []float64{0, -1, 0.5, math.NaN(), math.Inf(1), math.MaxFloat64, 1 << 62}
	i, pick := c.random.IntN(b.Rows), c.random.IntN(len(ints))
	switch v, what := b.Columns[c.random.IntN(len(b.Columns))], c.random.IntN(10); {
	case what == 0:
		b.Span = batch.Span{Start: b.Span.Start + batch.Time(ints[pick]), End: b.Span.End + batch.Time(ints[c.random.IntN(len(ints))])}
	case what == 1:
		v.SetNull(i)
	case v.Type == batch.Float:
		v.Floats[i] = floats[pick]
	case v.Type.InTexts():
		garbled := []byte(v.Texts[i] + "x")
		garbled[c.random.IntN(len(garbled))] = byte(c.random.Int())
		v.Texts[i] = string(garbled[:len(garbled)-c.random.IntN(2)])
	default:
		v.Ints[i] = ints[pick]
	}
	return c.Operator.Push(b)
}

func TestWrongValuesFromAPeerNeverBreakTheHome(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random, calls := seeded(t), everyCall(t)
		random.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
		queries := statefulQueries(t, 10)
		for i := range 12 {
			a := plan.Aggregate{Window: drawWindow(t), Keys: []plan.Expr{col(colName)}, Calls: calls[2*i : 2*i+2]}
			queries = append(queries, namedQuery{query: twoPhase(a, read(0), 1)})
		}
		for _, c := range queries {
			r, rows := start(t, c.query), append(randomRows(t, random, 20), at(0)...)
			var err error
			for i, in := range r.home {
				source, _, compiled := Fragment(&c.query.Fragments[i], r.env, &edge{corrupter{in, random}, batch.New(r.types[i])})
				must(t, compiled)
				if err == nil {
					err = source.Push(batchOf(rows...))
				}
				for _, watermark := range []batch.Time{batch.MinTime + 1, 0, batch.MaxTime - 1, batch.MaxTime} {
					if err == nil {
						err = source.Advance(operator.Progress{Watermark: watermark})
					}
				}
			}
			if err == nil && !r.out.progress.Ended() {
				t.Fatalf("the query neither failed nor ended")
			}
		}
	})
}

func FuzzFragment(f *testing.F) {
	filtered := above(plan.Node{Filter: scalar(f, ">", col(colInt), col(colID))}, read(0))
	unnested := above(plan.Node{Unnest: &plan.Unnest{Array: col(colName), Element: batch.Int, KeepEmpty: true}}, filtered)
	hop := &plan.Window{Kind: plan.Hop, Size: 2 * batch.Day, Slide: batch.Day, Zone: "Europe/Berlin"}
	roots := []*plan.Node{projected(above(plan.Node{Window: hop}, unnested), col(colTime), *scalar(f, "+", col(colInt), col(colID)))}
	for calls := range slices.Chunk(everyCall(f), 4) {
		roots = append(roots, twoPhase(plan.Aggregate{Window: hop, Keys: []plan.Expr{col(colName)}, Calls: calls}, filtered, 1).Fragments[0].Root)
	}
	keyed := sampled(col(colName), *scalar(f, "/", col(colInt), col(colID)))
	keyed.Sample.Salt = tumble(10)
	for _, root := range append(roots, above(keyed, read(0))) {
		fragment := fragmentOf(root)
		fragment.Scan.Keyed = root.Sample != nil
		seed, err := json.Marshal(fragment)
		must(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var fragment plan.Fragment
		if json.Unmarshal(data, &fragment) != nil {
			return
		}
		out, env := &collector{t: t}, smallEnv()
		env.Keep = 0.5
		in, types, err := Fragment(&fragment, env, out)
		if err != nil {
			return
		}
		b := batch.New(batch.Types(fragment.Scan.Columns))
		for c, v := range b.Columns {
			v.Append(batch.Value{Int: int64(c % 2), Float: 1.5, Text: "[1,2]", Null: v.Type == batch.Null})
			v.Append(null())
		}
		b.Rows = 2
		if in.Push(b) == nil && in.Advance(operator.Progress{Watermark: batch.MaxTime}) == nil {
			if !out.progress.Ended() || len(out.rows) > 0 && len(out.rows[0].values) != len(types) {
				t.Errorf("the output did not end, or does not have the types %v", types)
			}
		}
	})
}
