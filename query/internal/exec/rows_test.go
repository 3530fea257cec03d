package exec

import (
	"errors"
	"slices"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
)

func projected(input *plan.Node, exprs ...plan.Expr) *plan.Node {
	return above(plan.Node{Project: &plan.Project{Exprs: exprs}}, input)
}

func TestWeightsAndWatermarksFollowTheirRows(t *testing.T) {
	rows := []row{newRow(1, "[1,null]", 0, 1, 0), newRow(2, "[2]", 0, 0, 0), newRow(3, "[]", 0, 1, 0), newRow(4, "[3]", 0, 1, 0)}
	for i := range rows {
		rows[i].weight, rows[i].watermark = float64(2+i), batch.Time(10*i)
	}
	node := above(plan.Node{Filter: scalar(t, ">", col(colInt), col(colID))}, read(0))
	node = above(plan.Node{Unnest: &plan.Unnest{Array: col(colName), Element: batch.Int, KeepEmpty: true}}, node)
	node = projected(node, col(colTime), *scalar(t, "+", plan.ColumnRef(tableWidth, batch.Int), col(colInt)))
	node = above(plan.Node{Window: tumble(25)}, node)
	r := start(t, &plan.Query{Fragments: []plan.Fragment{fragmentOf(node)}, Home: read(0)})
	r.push(0, rows...)
	expectRows(t, r.end(), "1 2 0 25 x2", "1 NULL 0 25 x2", "3 NULL 0 25 x4")
	if r.env.Late != 1 || r.out.rows[2].watermark != 20 {
		t.Errorf("%d rows were late, and the last has the watermark %d", r.env.Late, r.out.rows[2].watermark)
	}
}

func TestQualityDescribesEachWindow(t *testing.T) {
	r := start(t, queryOf(above(plan.Node{Quality: &plan.Quality{}}, whole(counting(t, tumble(10)), read(0))), 1))
	r.env.Cover = func(b *batch.Batch) operator.Coverage {
		if b.Span.Start == 0 {
			return operator.Coverage{SIC: 1, Kept: 1}
		}
		return operator.Coverage{SIC: 0.5, Kept: 0.25, Missing: []string{"lima"}}
	}
	r.push(0, at(1, 11)...)
	expectRows(t, r.end(), "0 10 1 1 1 NULL", `10 20 1 0.5 0.25 "[\"lima\"]"`)
}

func TestLimitEndsTheQueryOnlyWhenNothingElseCanComeOut(t *testing.T) {
	limited := func(fragment int) *plan.Node {
		return projected(above(plan.Node{Limit: &plan.Limit{Offset: 1, Count: 2}}, read(fragment)), col(colTime))
	}
	r := start(t, queryOf(above(plan.Node{Union: &plan.Union{}}, limited(0), limited(1)), 2))
	r.push(0, at(1, 2)...)
	r.push(0, at(3, 4)...)
	r.push(0, at(5)...)
	if err := r.sources[1].Push(batchOf(at(6, 7, 8, 9)...)); !errors.Is(err, operator.ErrEnough) || !r.out.progress.Ended() {
		t.Errorf("got %v, with the output at %v", err, r.out.progress)
	}
	expectRows(t, r.out.rows, "2", "3", "7", "8")
}

func TestResultsWithoutAWindowComeOutWhenTheyChange(t *testing.T) {
	counts := whole(counting(t, nil, col(colName)), read(0))
	top := func(column int, input *plan.Node) *plan.Node {
		return above(plan.Node{Rank: &plan.Rank{Order: []plan.SortKey{{Column: column, Descending: true}}, Limit: 2}}, input)
	}
	for _, c := range []struct {
		home *plan.Node
		want []string
	}{
		{counts, []string{`"a" 2`, `"b" 1`, `"a" 3`}},
		{top(1, counts), []string{`"a" 2`, `"b" 1`, `"a" 3`, `"b" 1`}},
		{top(0, projected(read(0), col(colName))), []string{`"b"`, `"a"`}},
	} {
		r := start(t, queryOf(c.home, 1))
		for _, rows := range [][]row{append(at(0, 0), newRow(0, "b", 0, 0, 0)), nil, at(0)} {
			r.push(0, rows...)
			must(t, r.sources[0].Advance(operator.Progress{Flush: true}))
		}
		expectRows(t, r.end(), c.want...)
		if r.out.spans[0] != batch.AllTime {
			t.Errorf("the span is %v", r.out.spans[0])
		}
	}
}

func joinedTimes(n *plan.Join) *plan.Query {
	n.LeftKeys, n.RightKeys = []int{colID}, []int{colID}
	return queryOf(projected(above(plan.Node{Join: n}, read(0), read(1)), col(colTime), plan.ColumnRef(tableWidth, batch.Timestamp)), 2)
}

func TestAJoinForgetsRowsAfterTheirLifetime(t *testing.T) {
	r := start(t, joinedTimes(&plan.Join{Outer: true, Lifetime: 10}))
	tick := func(now batch.Time) { must(t, r.sources[0].Advance(operator.Progress{Now: now})) }
	r.push(0, at(1)...)
	tick(100)
	tick(105)
	r.push(0, at(2)...)
	tick(110)
	r.push(1, at(3)...)
	tick(120)
	if used := r.env.Memory.Used(); used != 0 {
		t.Errorf("%d bytes are still charged", used)
	}
	expectRows(t, r.end(), "1 NULL", "2 3")
}

func TestALookupKeepsOnlyItsTable(t *testing.T) {
	q := joinedTimes(&plan.Join{Outer: true})
	q.Fragments[1].Scan.Static = true
	r := start(t, q)
	r.push(1, at(7)...)
	r.advance(1, batch.MaxTime)
	table, late := r.env.Memory.Used(), newRow(2, "", 2, 0, 0)
	late.watermark = 5
	r.push(0, append(slices.Repeat(at(1), 5000), late)...)
	r.advance(0, 5)
	expectRows(t, r.out.rows[4999:], "1 7", "2 NULL")
	if r.env.Memory.Used() != table || r.out.rows[5000].watermark != 5 || r.out.progress.Watermark != 5 {
		t.Errorf("%d bytes are charged for a table of %d, or a watermark was lost", r.env.Memory.Used(), table)
	}
}

func TestLargeResultsComeInSeveralBatches(t *testing.T) {
	const n = batch.MaxRows + 5
	rows := make([]row, n)
	for i := range rows {
		rows[i] = newRow(0, "", int64(i), 0, 0)
	}
	for _, c := range statefulQueries(t, 10) {
		if rank := c.query.Home.Rank; rank != nil {
			rank.Limit = -1
		}
		r := start(t, c.query)
		for source := range r.sources {
			r.push(source, rows...)
		}
		if got := len(r.end()); got%n != 0 || got == 0 {
			t.Errorf("%s gave %d rows for %d keys", c.name, got, n)
		}
	}
}
