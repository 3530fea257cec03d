package planner

import (
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/sql"
)

func (b *binder) joined(f *sql.From, with *definitions) (table, error) {
	left, err := b.from(f.Left, with)
	if err != nil {
		return left, err
	}
	if f.Right.Kind == sql.FromUnnest {
		return b.unnest(left, f)
	}
	right, err := b.from(f.Right, with)
	if err != nil {
		return right, err
	}
	if f.Right.Snapshot && right.relation.live {
		return right, b.errorf(f.Right.At, "FOR SYSTEM_TIME AS OF needs a table that ends, such as a file, but this one is live: "+
			"bound one side's time by the other's instead")
	}
	r := b.relate(joinOp, b.place(f.At), left.relation, right.relation)
	r.join.Outer, r.snapshot = f.Join != sql.InnerJoin, f.Right.Snapshot
	if f.Join == sql.RightJoin {
		slices.Reverse(r.inputs)
	}
	s := b.selectFrom(table{relation: r, scope: slices.Concat(left.scope, right.scope)})
	on, err := s.condition(f.On, clause{name: "ON"})
	if f.Using != nil {
		on, err = s.using(f, len(left.scope))
	}
	if err != nil {
		return left, err
	}
	for _, condition := range conjuncts(on) {
		switch {
		case isTrue(condition):
		case !r.join.Outer:
			b.absorbInJoin(r, condition)
		case b.within(r.inputs[1], condition):
			r.inputs[1] = b.filter(r.inputs[1], condition)
		default:
			r.exprs = append(r.exprs, condition)
		}
	}
	return s.table, nil
}

// using returns the condition of USING, and puts one copy of its columns first.
func (s *selection) using(f *sql.From, leftColumns int) (plan.Expr, error) {
	var conditions []plan.Expr
	var shared scope
	for _, name := range f.Using {
		var pair [2]entry
		for i, side := range []scope{s.scope[:leftColumns], s.scope[leftColumns:]} {
			switch found := side.find(nil, name); len(found) {
			case 0:
				return plan.Expr{}, s.unknown(side.of(nil), []sql.Name{name})
			case 1:
				pair[i] = found[0]
			default:
				return plan.Expr{}, s.ambiguous(name, found)
			}
			for j := range side {
				side[j].merged = side[j].merged || side[j].name == pair[i].name
			}
		}
		condition, err := s.call(name.At, "=", pair[0].Expr, pair[1].Expr)
		if err != nil {
			return condition, err
		}
		kept := pair[0]
		if f.Join == sql.RightJoin {
			kept = pair[1]
		}
		kept.site, kept.table = "", ""
		conditions, shared = append(conditions, condition), append(shared, kept)
	}
	s.scope = append(shared, s.scope...)
	return conjunction(conditions), nil
}

// settleJoin picks the join that keeps least: by window, by interval, against a
// table that ends, or else for as long as state_ttl.
func (b *binder) settleJoin(r *relation) error {
	for _, input := range r.inputs {
		if err := b.consume(input, r.place, "JOIN"); err != nil {
			return err
		}
	}
	var err error
	switch j := &r.join; {
	case !r.snapshot && r.findWindows():
		err = b.followBoth(r, j.Windows.Left.End, j.Windows.Right.End, demand{})
	case !r.snapshot && b.findInterval(r):
		if j.Interval.Lower > j.Interval.Upper {
			return r.place.errorf("no rows can meet the time bounds of this join: put the earlier bound first")
		}
		err = b.followBoth(r, j.Interval.LeftTime, j.Interval.RightTime, demand{exact: true, byRow: true})
	default:
		err = b.settleUnbounded(r)
	}
	b.findKeys(r)
	return err
}

func (b *binder) followBoth(r *relation, left, right id, d demand) error {
	if err := b.follow(r.inputs[0], left, d, r.place); err != nil {
		return err
	}
	return b.follow(r.inputs[1], right, d, r.place)
}

func (b *binder) settleUnbounded(r *relation) error {
	left, right := r.inputs[0], r.inputs[1]
	switch {
	case left.live && right.live:
		r.join.Lifetime = b.options.stateTTL
		return nil
	case right.live && r.join.Outer:
		return r.place.errorf("this outer join could never tell that a row has no match, since the other side never ends: " +
			"keep the rows of the live side instead, or use an inner JOIN")
	case right.live || !left.live && !r.join.Outer && !r.snapshot && left.windows() == nil && right.windows() != nil:
		slices.Reverse(r.inputs)
	}
	for _, s := range b.scans[r.inputs[1].firstScan : r.inputs[1].lastScan+1] {
		// Any later row may match, so no time has passed here until the end.
		s.Static, s.pace.held = true, true
	}
	return nil
}

// findKeys turns the conditions that equate one side with the other into keys.
func (b *binder) findKeys(r *relation) {
	r.exprs = slices.DeleteFunc(r.exprs, func(e plan.Expr) bool {
		if e.Func != "=" || e.Args[0].Type != e.Args[1].Type {
			return false
		}
		left, right := e.Args[0], e.Args[1]
		if !b.within(r.inputs[0], left) {
			left, right = right, left
		}
		if !b.within(r.inputs[0], left) || !b.within(r.inputs[1], right) || left.Literal != nil || right.Literal != nil {
			return false
		}
		r.join.LeftKeys = append(r.join.LeftKeys, b.materialize(&r.inputs[0], left))
		r.join.RightKeys = append(r.join.RightKeys, b.materialize(&r.inputs[1], right))
		return true
	})
}

// findWindows makes a window join if the conditions equate the sides' windows.
func (r *relation) findWindows() bool {
	equates := func(left, right plan.Expr) func(plan.Expr) bool {
		return func(e plan.Expr) bool {
			return e.Func == "=" && indexOf(e.Args, left) >= 0 && indexOf(e.Args, right) >= 0
		}
	}
	for _, left := range r.inputs[0].windows() {
		for _, right := range r.inputs[1].windows() {
			starts := equates(plan.ColumnRef(left.start, batch.Timestamp), plan.ColumnRef(right.start, batch.Timestamp))
			ends := equates(plan.ColumnRef(left.end, batch.Timestamp), plan.ColumnRef(right.end, batch.Timestamp))
			times := equates(lastInstant(left.end), lastInstant(right.end))
			sameStart := slices.ContainsFunc(r.exprs, starts)
			sameEnd := slices.ContainsFunc(r.exprs, ends) || slices.ContainsFunc(r.exprs, times)
			if sameStart && sameEnd || (sameStart || sameEnd) && left.like(right) {
				r.exprs = slices.DeleteFunc(r.exprs, func(e plan.Expr) bool { return starts(e) || ends(e) || times(e) })
				r.join.Windows = &plan.JoinWindows{Left: left.columns(), Right: right.columns()}
				return true
			}
		}
	}
	return false
}

// timeBound says that right - left compares with gap as operator says.
type timeBound struct {
	left, right id
	operator    string
	gap         batch.Duration
}

// findInterval makes an interval join if the conditions bound the difference of
// two times both ways, and watermarks can follow both.
func (b *binder) findInterval(r *relation) bool {
	windows := append(r.inputs[0].windows(), r.inputs[1].windows()...)
	found := convert(r.exprs, func(e plan.Expr) timeBound { return b.timeBound(r, e, windows) })
	tried := map[[2]id]bool{}
	for _, candidate := range found {
		pair := [2]id{candidate.left, candidate.right}
		if candidate.operator == "" || tried[pair] {
			continue
		}
		tried[pair] = true
		var lower, upper []batch.Duration
		var rest []plan.Expr
		for i, bound := range found {
			// With a side that ends, equal times are just a key of a lookup.
			usable := [2]id{bound.left, bound.right} == pair && (bound.operator != "=" || r.inputs[0].live && r.inputs[1].live)
			if usable {
				lower, upper = bound.narrow(lower, upper)
			}
			if !usable || bound.operator == "" || bound.operator == "=" {
				rest = append(rest, r.exprs[i])
			}
		}
		if lower != nil && upper != nil && b.tracks(r.inputs[0], pair[0]) && b.tracks(r.inputs[1], pair[1]) {
			r.join.Interval = &plan.JoinInterval{LeftTime: pair[0], RightTime: pair[1], Lower: slices.Max(lower), Upper: slices.Min(upper)}
			r.exprs = rest
			return true
		}
	}
	return false
}

// narrow adds the least and the greatest difference that the bound allows.
func (t timeBound) narrow(lower, upper []batch.Duration) (_, _ []batch.Duration) {
	var strict batch.Duration
	if !strings.HasSuffix(t.operator, "=") {
		strict = 1
	}
	if t.operator == "=" || strings.HasPrefix(t.operator, ">") {
		lower = append(lower, t.gap+strict)
	}
	if t.operator == "=" || strings.HasPrefix(t.operator, "<") {
		upper = append(upper, t.gap-strict)
	}
	return lower, upper
}

// timeBound has no operator if e is not a bound.
func (b *binder) timeBound(r *relation, e plan.Expr, windows []bounds) timeBound {
	sum := timeSum{windows: windows}
	if mirror(e.Func) == "" || !sum.add(e.Args[0], 1) || !sum.add(e.Args[1], -1) || len(sum.plus) != 1 || len(sum.minus) != 1 {
		return timeBound{}
	}
	plus, minus := sum.plus[0], sum.minus[0]
	switch {
	case b.holds(r.inputs[0], minus) && b.holds(r.inputs[1], plus):
		return timeBound{left: minus, right: plus, operator: e.Func, gap: -sum.constant}
	case b.holds(r.inputs[0], plus) && b.holds(r.inputs[1], minus):
		return timeBound{left: plus, right: minus, operator: mirror(e.Func), gap: sum.constant}
	}
	return timeBound{}
}

// timeSum is an expression taken apart into the times that it adds and
// subtracts. A window's start counts as its end less its size.
type timeSum struct {
	windows     []bounds
	plus, minus []id
	constant    batch.Duration
}

func (s *timeSum) add(e plan.Expr, sign batch.Duration) bool {
	switch {
	case e.Func == "+":
		return s.add(e.Args[0], sign) && s.add(e.Args[1], sign)
	case e.Func == "-":
		return s.add(e.Args[0], sign) && s.add(e.Args[1], -sign)
	case isConstant(e) && e.Type == batch.Interval:
		length := batch.Duration(e.Literal.Int)
		s.constant += sign * length
		return max(length, -length, s.constant, -s.constant) <= maxWindow
	case !e.IsColumn() || e.Type != batch.Timestamp:
		return false
	}
	c := e.Column
	for _, w := range s.windows {
		if c == w.start && w.regular() && w.Zone == "" {
			c, s.constant = w.end, s.constant-sign*w.Size
		}
	}
	if sign > 0 {
		s.plus = append(s.plus, c)
	} else {
		s.minus = append(s.minus, c)
	}
	return true
}
