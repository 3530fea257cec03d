package exec

import (
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

func windowBounds() plan.Bounds { return plan.Bounds{Start: tableWidth, End: tableWidth + 1} }

func drawKeys(t *rapid.T) (columns []int, exprs []plan.Expr) {
	columns = rapid.SampledFrom([][]int{nil, {colName}, {colID}, {colFloat}, {colID, colName}}).Draw(t, "keys")
	for _, c := range columns {
		exprs = append(exprs, col(c))
	}
	return columns, exprs
}

func drawWindow(t *rapid.T) *plan.Window {
	w := &plan.Window{Kind: plan.Tumble, Size: batch.Duration(rapid.IntRange(1, 24).Draw(t, "size"))}
	if w.Slide = w.Size; rapid.IntRange(0, 2).Draw(t, "hop") > 0 {
		w.Kind, w.Slide = plan.Hop, batch.Duration(rapid.IntRange(1, int(w.Size)).Draw(t, "slide"))
	}
	return w
}

// drawSources gives some rows whole weights, so that estimates need no rounding.
func drawSources(t *rapid.T, random *rand.Rand, sources, most int) [][]row {
	inputs, weights := make([][]row, sources), 1+random.IntN(3)
	for s := range inputs {
		inputs[s] = randomRows(t, random, most)
		for i := range inputs[s] {
			inputs[s][i].weight = float64(1 + (s+i/7)%weights)
		}
	}
	return inputs
}

func expectDropped(r *running, late int64) {
	r.t.Helper()
	if r.env.Late != late || r.env.Missed != 0 {
		r.t.Fatalf("%d rows were late and %d missed, want %d and 0", r.env.Late, r.env.Missed, late)
	}
}

func TestWindowedAggregatesEqualTheReferenceHoweverTheyAreSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random, window := seeded(t), drawWindow(t)
		keys, keyExprs := drawKeys(t)
		inputs := drawSources(t, random, rapid.IntRange(1, 3).Draw(t, "sources"), 100)
		a := plan.Aggregate{Window: window, Keys: keyExprs, Calls: exactCalls(t)}
		windowed, late := referenceWindows(slices.Concat(inputs...), window)
		want := referenceAggregate(windowed, append([]int{tableWidth, tableWidth + 1}, keys...), a.Calls)

		given, union := a, &plan.Node{Union: &plan.Union{}}
		given.Window = &plan.Window{Kind: plan.Given, Bounds: windowBounds()}
		for i := range inputs {
			union.Inputs = append(union.Inputs, read(i))
		}
		for _, q := range []*plan.Query{
			queryOf(whole(a, union), len(inputs)),
			twoPhase(a, read(0), len(inputs)),
			twoPhase(given, above(plan.Node{Window: window}, read(0)), len(inputs)),
		} {
			r := start(t, q)
			sameRows(t, r.feed(random, true, inputs...), want)
			r.out.checkWindows(0, true)
			expectDropped(r, late)
		}
	})
}

func TestUnwindowedAggregatesEndAtTheReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := seeded(t)
		keys, keyExprs := drawKeys(t)
		inputs := drawSources(t, random, 2, 200)
		inputs[0] = append(inputs[0], newRow(0, "a", 1, 1, 1))
		a := plan.Aggregate{Keys: keyExprs, Calls: exactCalls(t)}
		var latest []row
		for _, updates := range groupBy(start(t, twoPhase(a, read(0), 2)).feed(random, true, inputs...), []int{0, 1}[:len(keys)]) {
			latest = append(latest, updates[len(updates)-1])
		}
		sameRows(t, latest, referenceAggregate(slices.Concat(inputs...), keys, a.Calls))
	})
}

func TestSessionsEqualTheReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random, gap := seeded(t), batch.Duration(rapid.IntRange(1, 20).Draw(t, "gap"))
		keys, keyExprs := drawKeys(t)
		rows := drawSources(t, random, 1, 300)[0]
		a := plan.Aggregate{Window: &plan.Window{Kind: plan.Session, Size: gap}, Keys: keyExprs, Calls: exactCalls(t)}
		windowed, late := referenceSessions(rows, keys, gap)
		r := start(t, queryOf(whole(a, read(0)), 1))
		sameRows(t, r.feed(random, true, rows), referenceAggregate(windowed, append([]int{tableWidth, tableWidth + 1}, keys...), a.Calls))
		r.out.checkWindows(0, false)
		expectDropped(r, late)
	})
}

func drawOrder(t *rapid.T) []plan.SortKey {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) plan.SortKey {
		return plan.SortKey{Column: rapid.IntRange(0, tableWidth-1).Draw(t, "column"), Descending: rapid.Bool().Draw(t, "down"), NullsFirst: rapid.Bool().Draw(t, "nulls")}
	}), 0, 2).Draw(t, "order")
}

func TestRankEqualsSorting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random, bounds := seeded(t), windowBounds()
		partition, _ := drawKeys(t)
		n := &plan.Rank{Partition: partition, Order: drawOrder(t), Offset: random.Int64N(3), Limit: random.Int64N(8) - 1, Number: true}
		input, rows := read(0), randomRows(t, random, 200)
		ranked, order := rows, slices.Clone(n.Order)
		if rapid.Bool().Draw(t, "windowed") {
			window := drawWindow(t)
			n.Window, input, partition = &bounds, above(plan.Node{Window: window}, input), append([]int{tableWidth}, partition...)
			ranked, _ = referenceWindows(rows, window)
		}
		for c := range tableWidth {
			order = append(order, plan.SortKey{Column: c})
		}
		var want []row
		for _, group := range groupBy(ranked, partition) {
			slices.SortFunc(group, func(a, b row) int { return compareRows(order, a, b) })
			for i := n.Offset; i < int64(len(group)) && (n.Limit < 0 || i < n.Offset+n.Limit); i++ {
				want = append(want, extended(group[i], num(i+1)))
			}
		}
		r := start(t, queryOf(above(plan.Node{Rank: n}, input), 1))
		sameRows(t, r.feed(random, false, rows), want)
		if n.Window != nil {
			r.out.checkWindows(tableWidth, true)
		}
	})
}

// drawJoin returns a join of inputs of the given width, and its condition.
func drawJoin(t *rapid.T, width int) (*plan.Join, func(l, r row) bool) {
	keys, _ := drawKeys(t)
	n := &plan.Join{Outer: rapid.Bool().Draw(t, "outer"), LeftKeys: keys, RightKeys: keys}
	if rapid.Bool().Draw(t, "on") {
		n.On = scalar(t, "<", col(colInt), plan.ColumnRef(width+colInt, batch.Int))
	}
	return n, func(l, r row) bool {
		a, b := l.values[colInt], r.values[colInt]
		return !slices.ContainsFunc(keys, func(c int) bool { return l.values[c].Null || l.values[c] != r.values[c] }) &&
			(n.On == nil || !a.Null && !b.Null && a.Int < b.Int)
	}
}

func TestWindowJoinEqualsNestedLoops(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random, window := seeded(t), drawWindow(t)
		inputs := drawSources(t, random, 2, 60)
		n, match := drawJoin(t, tableWidth+2)
		n.Windows = &plan.JoinWindows{Left: windowBounds(), Right: windowBounds()}
		lefts, _ := referenceWindows(inputs[0], window)
		rights, _ := referenceWindows(inputs[1], window)
		want := referenceJoin(lefts, rights, tableWidth+2, n.Outer, func(l, r row) bool {
			return l.values[tableWidth] == r.values[tableWidth] && match(l, r)
		})
		r := start(t, queryOf(above(plan.Node{Join: n}, above(plan.Node{Window: window}, read(0)), above(plan.Node{Window: window}, read(1))), 2))
		sameRows(t, r.feed(random, true, inputs...), want)
		r.out.checkWindows(tableWidth, true)
	})
}

func TestIntervalJoinEqualsNestedLoops(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := seeded(t)
		inputs := drawSources(t, random, 2, 200)
		n, match := drawJoin(t, tableWidth)
		lower := batch.Duration(random.IntN(30) - 20)
		n.Interval = &plan.JoinInterval{Lower: lower, Upper: lower + batch.Duration(random.IntN(30))}
		lefts, rights := withoutLate(inputs[0]), withoutLate(inputs[1])
		for _, l := range inputs[0] {
			if n.Outer && l.values[colTime].Null {
				lefts = append(lefts, l)
			}
		}
		want := referenceJoin(lefts, rights, tableWidth, n.Outer, func(l, r row) bool {
			return !l.values[colTime].Null && r.time() >= l.time().Add(lower) && r.time() <= l.time().Add(n.Interval.Upper) && match(l, r)
		})
		r := start(t, queryOf(above(plan.Node{Join: n}, read(0), read(1)), 2))
		sameRows(t, r.feed(random, true, inputs...), want)
		expectDropped(r, int64(len(inputs[0])+len(inputs[1])-len(lefts)-len(rights)))
		for i, joined := range r.out.rows {
			if joined.values[colTime].Null {
				continue
			}
			if other := joined.values[tableWidth]; joined.time() < r.out.behind[i] || !other.Null && batch.Time(other.Int) < r.out.behind[i] {
				t.Fatalf("%s came after the watermark %d", describe(joined), r.out.behind[i])
			}
		}
	})
}

func TestUnwindowedJoinEqualsNestedLoops(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := seeded(t)
		inputs := drawSources(t, random, 2, 90)
		n, match := drawJoin(t, tableWidth)
		r := start(t, queryOf(above(plan.Node{Join: n}, read(0), read(1)), 2))
		sameRows(t, r.feed(random, true, inputs...), referenceJoin(inputs[0], inputs[1], tableWidth, n.Outer, match))
	})
}

func referenceOver(n *plan.Over, c plan.OverCall, sorted []row, i int) batch.Value {
	peer := func(j int) bool { return compareRows(n.Order, sorted[i], sorted[j]) == 0 }
	var frame []row
	for j, r := range sorted {
		distance := int64(i - j)
		if c.Range && peer(j) {
			distance = 0
		} else if c.Range && j < i && c.Preceding >= 0 {
			distance = max(1, int64(sorted[i].time()-r.time()))
		}
		if distance >= 0 && (c.Preceding < 0 || distance <= c.Preceding) {
			frame = append(frame, r)
		}
	}
	switch c.Func {
	case "row_number":
		return num(i + 1)
	case "rank":
		return num(1 + slices.IndexFunc(sorted, func(r row) bool { return compareRows(n.Order, r, sorted[i]) == 0 }))
	case "dense_rank":
		return num(len(slices.CompactFunc(slices.Clone(sorted[:i+1]), func(a, b row) bool { return compareRows(n.Order, a, b) == 0 })))
	case "lag":
		if back := i - int(c.Args[1].Literal.Int); back >= 0 {
			return sorted[back].values[colName]
		}
		return text("none")
	}
	return referenceCall(c.AggregateCall, frame)
}

func TestOverEqualsTheReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := seeded(t)
		partition, _ := drawKeys(t)
		n := &plan.Over{Partition: partition, Order: drawOrder(t), ByTime: rapid.Bool().Draw(t, "by time")}
		rows := drawSources(t, random, 1, 100)[0]
		timely, ranged, preceding := rows, rapid.Bool().Draw(t, "range"), random.Int64N(12)-1
		switch {
		case n.ByTime && ranged && preceding > 0:
			n.Order, timely = []plan.SortKey{{Column: colTime}}, withoutLate(rows)
		case n.ByTime:
			n.Order, timely = append([]plan.SortKey{{Column: colTime}}, n.Order...), withoutLate(rows)
		case ranged:
			preceding = min(preceding, 0)
		}
		for _, c := range append(exactCalls(t), call(t, "first_value", col(colName), col(colID)), call(t, "last_value", col(colInt), col(colID))) {
			n.Calls = append(n.Calls, plan.OverCall{AggregateCall: c, Range: ranged, Preceding: preceding})
		}
		if rapid.Bool().Draw(t, "numbered") {
			args := []plan.Expr{col(colName), plan.Literal(batch.Int, num(random.IntN(4))), plan.Literal(batch.Text, text("none"))}
			n.Calls = append(n.Calls, plan.OverCall{AggregateCall: plan.AggregateCall{Func: "lag", Type: batch.Text, Args: args}})
			for _, name := range []string{"row_number", "rank", "dense_rank"} {
				n.Calls = append(n.Calls, plan.OverCall{AggregateCall: plan.AggregateCall{Func: name, Type: batch.Int}})
			}
		}
		var want []row
		for _, group := range groupBy(timely, partition) {
			slices.SortStableFunc(group, func(a, b row) int { return compareRows(n.Order, a, b) })
			for i, r := range group {
				for _, c := range n.Calls {
					r = extended(r, referenceOver(n, c, group, i))
				}
				want = append(want, r)
			}
		}
		r := start(t, queryOf(above(plan.Node{Over: n}, read(0)), 1))
		sameRows(t, r.feed(random, true, rows), want)
		expectDropped(r, int64(len(rows)-len(timely)))
	})
}
