package exec

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
)

type discard struct{}

func (discard) Push(*batch.Batch) error         { return nil }
func (discard) Advance(operator.Progress) error { return nil }

// cpuNanoseconds is steadier than elapsed time on a shared machine.
func cpuNanoseconds(t tester) float64 {
	var usage syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano() + usage.Stime.Nano())
}

func benchBatch(rows int, ids int64) *batch.Batch {
	random, all := rand.New(rand.NewPCG(1, 2)), make([]row, rows)
	for i := range all {
		all[i] = newRow(0, fmt.Sprintf("host-%02d", random.IntN(14)), random.Int64N(ids), random.Int64N(1e6), random.Float64())
	}
	return batchOf(all...)
}

// stamp spreads b's rows evenly over a length of time, and returns its end.
func stamp(b *batch.Batch, from batch.Time, step batch.Duration) batch.Time {
	times := b.Columns[colTime].Ints
	for i := range times {
		times[i] = int64(from)
		from += batch.Time(step)
	}
	return from
}

func smallPartial(t tester) *plan.Fragment {
	return &twoPhase(plan.Aggregate{
		Window: &plan.Window{Kind: plan.Tumble, Size: batch.Second},
		Keys:   []plan.Expr{col(colName)},
		Calls:  []plan.AggregateCall{call(t, "avg", col(colFloat))},
	}, read(0), 1).Fragments[0]
}

func instances(t tester, f *plan.Fragment, n int) []operator.Operator {
	all, memory := make([]operator.Operator, n), operator.NewMemory(1<<30, nil)
	for i := range all {
		var err error
		all[i], _, err = Fragment(f, &operator.Env{Memory: memory}, discard{})
		must(t, err)
	}
	return all
}

// BenchmarkManySmallPartials is 180 queries that each keep a fifth of one table.
func BenchmarkManySmallPartials(b *testing.B) {
	queries, input, now := instances(b, smallPartial(b), 180), benchBatch(8192, 1), batch.Time(0)
	// Each batch is sampled anew, or the branch predictor would learn its rows.
	order := make([]int32, input.Rows)
	for i, row := range rand.New(rand.NewPCG(3, 4)).Perm(input.Rows) {
		order[i] = int32(row)
	}
	input.Weight = 5
	began := cpuNanoseconds(b)
	for round := 0; b.Loop(); round++ {
		now, input.Selection = stamp(input, now, 5), order[round%5*(input.Rows/5):][:input.Rows/5]
		for _, q := range queries {
			if err := errors.Join(q.Push(input), q.Advance(operator.Progress{Watermark: now})); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric((cpuNanoseconds(b)-began)/float64(b.N*len(queries)*input.Len()), "cpu-ns/row")
}

func BenchmarkIdleAdvance(b *testing.B) {
	q := instances(b, smallPartial(b), 1)[0]
	must(b, q.Push(benchBatch(100, 1)))
	for b.Loop() {
		if err := q.Advance(operator.Progress{Watermark: 1}); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkAggregate is COUNT and AVG by 5,000 keys at 10,000 rows a second,
// through both phases.
func BenchmarkAggregate(b *testing.B) {
	for _, w := range []plan.Window{
		{Kind: plan.Tumble, Size: 10 * batch.Second},
		{Kind: plan.Hop, Size: 10 * batch.Second, Slide: 2 * batch.Second},
		{Kind: plan.Hop, Size: 200 * batch.Second, Slide: 2 * batch.Second},
	} {
		b.Run(fmt.Sprint(w.Kind, w.Size.Std()), func(b *testing.B) {
			calls := []plan.AggregateCall{call(b, "count"), call(b, "avg", col(colInt))}
			q := twoPhase(plan.Aggregate{Window: &w, Keys: []plan.Expr{col(colID)}, Calls: calls}, read(0), 1)
			env := &operator.Env{Memory: operator.NewMemory(1<<30, nil)}
			home, _, err := Home(q, env, discard{})
			must(b, err)
			in, _, err := Fragment(&q.Fragments[0], env, home[0])
			must(b, err)
			benchRows(b, in)
		})
	}
}

func benchRows(b *testing.B, inputs ...operator.Operator) {
	input, now := benchBatch(batch.MaxRows, 5000), batch.Time(0)
	began := cpuNanoseconds(b)
	for b.Loop() {
		now = stamp(input, now, 100)
		for _, in := range inputs {
			must(b, in.Push(input))
			must(b, in.Advance(operator.Progress{Watermark: now}))
		}
	}
	b.ReportMetric((cpuNanoseconds(b)-began)/float64(b.N*len(inputs)*input.Rows), "cpu-ns/row")
}

func BenchmarkStatefulOperators(b *testing.B) {
	for _, c := range statefulQueries(b, batch.Second/4) {
		b.Run(c.name, func(b *testing.B) {
			home, _, err := Home(c.query, &operator.Env{Memory: operator.NewMemory(1<<30, nil)}, discard{})
			must(b, err)
			benchRows(b, home...)
		})
	}
}

type namedQuery struct {
	name  string
	query *plan.Query
}

// statefulQueries each keep rows for about the given time, keyed by id.
func statefulQueries(t tester, length batch.Duration) []namedQuery {
	key, keys, bounds := []int{colID}, []plan.Expr{col(colID)}, windowBounds()
	calls := []plan.AggregateCall{call(t, "count"), call(t, "max", col(colName))}
	tumble := &plan.Window{Kind: plan.Tumble, Size: length}
	windowed := func(fragment int) *plan.Node { return above(plan.Node{Window: tumble}, read(fragment)) }
	aggregated := func(w *plan.Window) *plan.Query {
		return queryOf(whole(plan.Aggregate{Window: w, Keys: keys, Calls: calls}, read(0)), 1)
	}
	return []namedQuery{
		{"tumble", aggregated(tumble)},
		{"hop", aggregated(&plan.Window{Kind: plan.Hop, Size: 4 * length, Slide: length})},
		{"session", aggregated(&plan.Window{Kind: plan.Session, Size: length})},
		{"rank", queryOf(above(plan.Node{Rank: &plan.Rank{Window: &bounds, Order: []plan.SortKey{{Column: colInt}}, Limit: 10}}, windowed(0)), 1)},
		{"window join", queryOf(above(plan.Node{Join: &plan.Join{
			LeftKeys: key, RightKeys: key, Windows: &plan.JoinWindows{Left: bounds, Right: bounds},
		}}, windowed(0), windowed(1)), 2)},
		{"interval join", queryOf(above(plan.Node{Join: &plan.Join{
			LeftKeys: key, RightKeys: key, Interval: &plan.JoinInterval{Upper: length},
		}}, read(0), read(1)), 2)},
		{"over", queryOf(above(plan.Node{Over: &plan.Over{
			Partition: key, Order: []plan.SortKey{{Column: colTime}}, ByTime: true,
			Calls: []plan.OverCall{{AggregateCall: calls[0], Range: true, Preceding: int64(length)}},
		}}, read(0)), 1)},
	}
}
