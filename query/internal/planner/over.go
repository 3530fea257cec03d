package planner

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/query/internal/expr"
	"github.com/weir-stream/weir/query/internal/sql"
)

const rowNumber = "row_number"

// overGroup is the calls that share a PARTITION BY and an ORDER BY.
type overGroup struct {
	place            place
	partition, order []plan.Expr
	// directions is parallel to order, and has no columns yet.
	directions []plan.SortKey
	calls      []plan.OverCall
	made       []id
}

func (g *overGroup) exprs() []*plan.Expr {
	exprs := append(pointers(g.partition), pointers(g.order)...)
	for _, call := range g.calls {
		exprs = append(exprs, pointers(call.Args)...)
		if call.Filter != nil {
			exprs = append(exprs, call.Filter)
		}
	}
	return exprs
}

func needsOver(function string) bool {
	switch function {
	case rowNumber, "rank", "dense_rank", "lag", "lead", "ntile", "percent_rank", "cume_dist", "nth_value":
		return true
	}
	return false
}

func (s *selection) overColumns() []id {
	return slices.Concat(convert(s.overs, func(g *overGroup) []id { return g.made })...)
}

func (s *selection) readsOver(e plan.Expr) bool {
	return slices.ContainsFunc(s.overs, func(g *overGroup) bool { return readsAny(e, g.made) })
}

func (s *selection) overCall(e *sql.Expr, in clause) (value, error) {
	if !in.over {
		return value{}, s.errorf(e.At, "%s cannot hold %s ... OVER: compute it in a subquery, or use QUALIFY", in.name, upper(e))
	}
	in = clause{name: "OVER", aggregates: true, aliases: in.aliases}
	syntax, err := s.namedOver(e.Over)
	if err != nil {
		return value{}, err
	}
	group, err := s.overGroup(e.At, syntax, in)
	if err != nil {
		return value{}, err
	}
	call := plan.OverCall{Preceding: -1}
	if s.isAggregate(e.Func) {
		call.Range, call.Preceding = syntax.Range, syntax.Preceding
		call.AggregateCall, err = s.resolveAggregate(e, in)
	} else {
		call.AggregateCall, err = s.analytic(e, in)
	}
	if err != nil {
		return value{}, err
	}
	if call.Range && call.Preceding > 0 && (len(group.order) != 1 || group.order[0].Type != batch.Timestamp || group.directions[0].Descending) {
		return value{}, s.errorf(e.At, "RANGE with an INTERVAL needs ORDER BY one TIMESTAMP, ascending")
	}
	i := slices.IndexFunc(group.calls, func(other plan.OverCall) bool {
		return sameCall(call.AggregateCall, other.AggregateCall) && call.Range == other.Range && call.Preceding == other.Preceding
	})
	if i < 0 {
		i = len(group.calls)
		group.calls, group.made = append(group.calls, call), append(group.made, s.newColumn(s.relation, call.Type))
	}
	return value{Expr: s.ref(group.made[i])}, s.spend(e.At, len(s.overs)+len(group.calls))
}

func (s *selection) namedOver(o *sql.Over) (*sql.Over, error) {
	if o.Base.Text == "" {
		return o, nil
	}
	var known []string
	for _, w := range s.syntax.Windows {
		if o.Base.Matches(w.Name.Text) {
			return w.Over, nil
		}
		known = append(known, w.Name.Text)
	}
	return nil, s.errorf(o.Base.At, "no WINDOW clause defines %q%s", o.Base.Text, suggest.Hint(o.Base.Text, known))
}

func (s *selection) overGroup(at int, syntax *sql.Over, in clause) (*overGroup, error) {
	partition, err := s.bindAll(syntax.Partition, in)
	if err != nil {
		return nil, err
	}
	g := &overGroup{place: s.place(at), partition: partition}
	for _, o := range syntax.Order {
		key, err := s.bind(o.Expr, in)
		if err != nil {
			return nil, err
		}
		if err := s.sortable(o.Expr, key.Expr); err != nil {
			return nil, err
		}
		g.order = append(g.order, key.Expr)
		g.directions = append(g.directions, plan.SortKey{Descending: o.Descending, NullsFirst: o.NullsFirst})
	}
	for _, other := range s.overs {
		if slices.EqualFunc(g.partition, other.partition, equal) && slices.EqualFunc(g.order, other.order, equal) &&
			slices.Equal(g.directions, other.directions) {
			return other, nil
		}
	}
	s.overs = append(s.overs, g)
	return g, nil
}

// analytic binds the functions that exist only with OVER.
func (s *selection) analytic(e *sql.Expr, in clause) (plan.AggregateCall, error) {
	call := plan.AggregateCall{Func: e.Func, Type: batch.Int}
	switch e.Func {
	case rowNumber, "rank", "dense_rank":
		if len(e.Args) > 0 || e.Filter != nil {
			return call, s.errorf(e.At, "%s takes no arguments and no FILTER", upper(e))
		}
		return call, nil
	case "lag":
		return s.lag(e, in)
	case "lead":
		return call, s.errorf(e.At, "LEAD is not supported: use LAG from the later row")
	}
	return call, s.errorf(e.At, "%s ... OVER is not supported: there are ROW_NUMBER, RANK, DENSE_RANK, LAG and the aggregates%s",
		upper(e), suggest.Hint(e.Func, s.userNames(plan.AggregateFunction)))
}

func (s *selection) lag(e *sql.Expr, in clause) (plan.AggregateCall, error) {
	call := plan.AggregateCall{Func: e.Func}
	given, err := s.bindAll(e.Args, in)
	if err != nil {
		return call, err
	}
	args := []plan.Expr{{}, plan.Literal(batch.Int, batch.Value{Int: 1}), null(batch.Null)}
	copy(args, given)
	offset := args[1]
	if len(given) < 1 || len(given) > len(args) || e.Distinct || e.Filter != nil ||
		!isConstant(offset) || offset.Type != batch.Int || offset.Literal.Int < 0 {
		return call, s.errorf(e.At, "LAG takes a value, and optionally a constant number of rows and then a default")
	}
	// COALESCE converts the value and the default just as is needed here.
	common, err := expr.Call("coalesce", args[0], args[2])
	if err != nil {
		return call, s.errorf(e.At, "the default of LAG is %s, but its value is %s: use CAST", args[2].Type, args[0].Type)
	}
	for _, i := range []int{0, 2} {
		if args[i], err = expr.Cast(args[i], common.Type, false); err != nil {
			return call, s.place(e.At).wrap(err)
		}
	}
	call.Type, call.Args = common.Type, args
	return call, nil
}

func (s *selection) addOvers(*sql.Query) error {
	for _, g := range s.overs {
		if err := s.consume(s.relation, g.place, "OVER"); err != nil {
			return err
		}
		windows := s.relation.windows()
		over := plan.Over{Order: g.directions, Calls: g.calls}
		for _, key := range g.partition {
			if isWindowTime(key) {
				key = key.Args[0]
			}
			over.Partition = append(over.Partition, s.compute(key))
		}
		for i, key := range g.order {
			over.Order[i].Column = s.compute(asWindowEnd(key, windows))
		}
		s.relation = s.relate(overOp, g.place, s.relation)
		s.relation.over, s.relation.made = over, g.made
	}
	s.restrict(s.qualify)
	return nil
}

// asWindowEnd swaps a sort key for window_end, which the watermark follows, if
// that gives the same order.
func asWindowEnd(key plan.Expr, windows []bounds) plan.Expr {
	if isWindowTime(key) {
		return key.Args[0]
	}
	for _, w := range windows {
		if key.IsColumn() && key.Column == w.start && w.regular() {
			key.Column = w.end
		}
	}
	return key
}

func (r *relation) onlyNumbers() bool {
	return len(r.over.Calls) == 1 && r.over.Calls[0].Func == rowNumber
}

// settleOver makes a rank of ROW_NUMBER where it can, since that keeps only the
// rows that are wanted.
func (b *binder) settleOver(r *relation) error {
	input, over := r.inputs[0], &r.over
	window := windowAmong(input.windows(), convert(over.Partition, b.ref))
	time := none
	if len(over.Order) > 0 && !over.Order[0].Descending && b.tracks(input, over.Order[0].Column) {
		time = over.Order[0].Column
	}
	// Going by time drops rows that have none, and gains nothing with no watermark.
	if time != none && !r.live && !hasWatermark(input, time) {
		time = none
	}
	// Many rows share one _time, and only Over keeps them in the order of arrival.
	streams := time != none && (r.live || isArrival(input, time))
	if r.onlyNumbers() && (window != nil || r.top >= 0 && !streams) {
		r.op, r.bounds = rankOp, window
		r.rank = plan.Rank{Partition: over.Partition, Order: over.Order, Limit: r.top, Number: true}
		if window == nil {
			return nil
		}
		r.rank.Partition = slices.DeleteFunc(r.rank.Partition, func(c id) bool { return c == window.start || c == window.end })
		return b.follow(input, window.end, demand{}, r.place)
	}
	timedFrame := slices.ContainsFunc(over.Calls, func(c plan.OverCall) bool { return c.Range && c.Preceding > 0 })
	if time == none && window != nil && r.live && !timedFrame {
		// A partition has one window_end, so this leaves its order as it is.
		time, over.Order = window.end, slices.Insert(over.Order, 0, plan.SortKey{Column: window.end})
	}
	switch {
	case time != none:
		over.ByTime, over.Extent = true, extent(over.Partition, window, time)
		return b.follow(input, time, demand{exact: true, byRow: true}, r.place)
	case r.live && r.onlyNumbers():
		return r.place.errorf("on live input ROW_NUMBER needs ORDER BY the table's time or _time, ascending, " +
			"or a window in PARTITION BY, or an outer condition such as WHERE n <= 10")
	case r.live:
		return r.place.errorf("on live input OVER needs ORDER BY the table's time, _time or window_end, ascending, or a window in PARTITION BY")
	}
	return nil
}

// extent returns how far apart the times of one partition can be, if that is known.
func extent(partition []id, window *bounds, time id) *batch.Duration {
	switch {
	case slices.Contains(partition, time) || window != nil && time == window.end && window.Kind != plan.Session:
		return new(batch.Duration(0))
	case window != nil && window.regular() && time == window.Time:
		return new(demandOf(window.Window).reach)
	}
	return nil
}
