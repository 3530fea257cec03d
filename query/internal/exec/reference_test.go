package exec

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

// exactCalls returns calls whose results referenceCall knows. Their filters
// keep the rows whose id is above 1.
func exactCalls(t tester) []plan.AggregateCall {
	calls := []plan.AggregateCall{call(t, "count"), call(t, "count_kept")}
	for _, name := range []string{"count", "count distinct", "min", "max"} {
		calls = append(calls, call(t, name, col(colName)))
	}
	for _, name := range []string{"count distinct", "sum", "avg", "min", "max", "sum distinct", "avg distinct", "var_pop", "stddev_samp"} {
		calls = append(calls, call(t, name, col(colInt)), call(t, name, col(colFloat)))
	}
	calls = append(calls,
		call(t, "covar_samp", col(colInt), col(colFloat)),
		call(t, "first_value", col(colFloat), col(colFloat)),
		call(t, "last_value", col(colName), col(colName)))
	for _, i := range []int{0, 2, 8} {
		filtered := calls[i]
		filtered.Filter = scalar(t, ">", col(colID), plan.Literal(batch.Int, num(1)))
		calls = append(calls, filtered)
	}
	return calls
}

func compareValues(a, b batch.Value) int {
	return cmp.Or(cmp.Compare(a.Int, b.Int), cmp.Compare(a.Float, b.Float), cmp.Compare(a.Text, b.Text))
}

func counted(c plan.AggregateCall, rows []row) (kept []row) {
	for _, r := range rows {
		switch {
		case c.Filter != nil && (r.values[colID].Null || r.values[colID].Int <= 1):
		case slices.ContainsFunc(c.Args, func(e plan.Expr) bool { return r.values[e.Column].Null }):
		case !c.Distinct:
			kept = append(kept, r)
		case !slices.ContainsFunc(kept, func(k row) bool { return k.values[c.Args[0].Column] == r.values[c.Args[0].Column] }):
			kept = append(kept, row{values: r.values, weight: 1})
		}
	}
	return kept
}

func referenceCall(c plan.AggregateCall, rows []row) batch.Value {
	rows = counted(c, rows)
	first := func(r row) batch.Value { return r.values[c.Args[0].Column] }
	last := func(r row) batch.Value { return r.values[c.Args[len(c.Args)-1].Column] }
	x := func(r row) float64 { return first(r).Float + float64(first(r).Int) }
	y := func(r row) float64 { return last(r).Float + float64(last(r).Int) }
	sum := func(of func(row) float64) (total float64) {
		for _, r := range rows {
			total += r.weight * of(r)
		}
		return total
	}
	n := sum(func(row) float64 { return 1 })
	switch {
	case c.Func == "count_kept":
		return num(len(rows))
	case c.Func == "count":
		return num(int(n))
	case len(rows) == 0:
		return null()
	}
	sorted := slices.SortedStableFunc(slices.Values(rows), func(a, b row) int { return compareValues(last(a), last(b)) })
	meanX, meanY := sum(x)/n, sum(y)/n
	products := sum(func(r row) float64 { return (x(r) - meanX) * (y(r) - meanY) })
	switch {
	case c.Func == "min" || c.Func == "first_value":
		return first(sorted[0])
	case c.Func == "max" || c.Func == "last_value":
		return first(sorted[len(sorted)-1])
	case c.Func == "sum" && c.Type == batch.Int:
		return num(int(sum(x)))
	case c.Func == "sum":
		return float(sum(x))
	case c.Func == "avg":
		return float(meanX)
	case c.Func == "var_pop":
		return float(products / n)
	case len(rows) < 2:
		return null()
	case c.Func == "stddev_samp":
		return float(math.Sqrt(products / (n - 1)))
	default:
		return float(products / (n - 1))
	}
}

func valuesAt(r row, columns []int) (values []batch.Value) {
	for _, c := range columns {
		values = append(values, r.values[c])
	}
	return values
}

func groupBy(rows []row, columns []int) map[string][]row {
	groups := map[string][]row{}
	for _, r := range rows {
		key := fmt.Sprint(valuesAt(r, columns))
		groups[key] = append(groups[key], r)
	}
	return groups
}

func referenceAggregate(rows []row, keys []int, calls []plan.AggregateCall) (results []row) {
	for _, group := range groupBy(rows, keys) {
		r := row{values: valuesAt(group[0], keys)}
		for _, c := range calls {
			r.values = append(r.values, referenceCall(c, group))
		}
		results = append(results, r)
	}
	return results
}

func extended(r row, values ...batch.Value) row {
	r.values = slices.Concat(r.values, values)
	return r
}

// referenceWindows repeats each row for each window that is open for it.
func referenceWindows(rows []row, w *plan.Window) (windowed []row, late int64) {
	for _, r := range rows {
		before := len(windowed)
		for start := r.time().Floor(w.Slide); !r.values[colTime].Null && start.Add(w.Size) > max(r.time(), r.watermark); start = start.Add(-w.Slide) {
			windowed = append(windowed, extended(r, num(start), num(start.Add(w.Size))))
		}
		if len(windowed) == before {
			late++
		}
	}
	return windowed, late
}

// referenceSessions gives each row its session, by trying all sessions.
func referenceSessions(rows []row, keys []int, gap batch.Duration) (windowed []row, late int64) {
	type members struct {
		span batch.Span
		rows []row
	}
	for _, group := range groupBy(rows, keys) {
		var all []members
		for _, r := range group {
			own := batch.Span{Start: r.time(), End: r.time().Add(gap)}
			if r.values[colTime].Null || own.End <= r.watermark {
				late++
				continue
			}
			joined := members{own, []row{r}}
			all = slices.DeleteFunc(all, func(s members) bool {
				joins := s.span.End > r.watermark && s.span.End > own.Start && s.span.Start < own.End
				if joins {
					joined = members{hull(joined.span, s.span), append(joined.rows, s.rows...)}
				}
				return joins
			})
			all = append(all, joined)
		}
		for i, s := range all {
			for _, r := range s.rows {
				windowed = append(windowed, extended(r, num(s.span.Start), num(s.span.End), num(i)))
			}
		}
	}
	return windowed, late
}

func compareRows(order []plan.SortKey, a, b row) int {
	for _, key := range order {
		x, y := a.values[key.Column], b.values[key.Column]
		switch c := compareValues(x, y); {
		case x.Null != y.Null && x.Null == key.NullsFirst:
			return -1
		case x.Null != y.Null:
			return 1
		case c != 0 && key.Descending:
			return -c
		case c != 0:
			return c
		}
	}
	return 0
}

// referenceJoin is two nested loops.
func referenceJoin(lefts, rights []row, rightWidth int, outer bool, match func(l, r row) bool) (joined []row) {
	for _, l := range lefts {
		before := len(joined)
		for _, r := range rights {
			if match(l, r) {
				joined = append(joined, row{values: slices.Concat(l.values, r.values), weight: l.weight * r.weight})
			}
		}
		if outer && len(joined) == before {
			joined = append(joined, extended(l, slices.Repeat([]batch.Value{null()}, rightWidth)...))
		}
	}
	return joined
}

func withoutLate(rows []row) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.values[colTime].Null || r.time() < r.watermark })
}
