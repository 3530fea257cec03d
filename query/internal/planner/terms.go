package planner

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/expr"
)

func null(t batch.Type) plan.Expr { return plan.Literal(t, batch.Value{Null: true}) }

func isConstant(e plan.Expr) bool { return e.Literal != nil && !e.Literal.Null }

func isTrue(e plan.Expr) bool { return isConstant(e) && e.Type == batch.Bool && e.Literal.Int != 0 }

func equal(a, b plan.Expr) bool {
	return a.Type == b.Type && a.Func == b.Func && a.Column == b.Column &&
		samePointee(a.Literal, b.Literal, func(x, y batch.Value) bool { return x == y }) &&
		slices.EqualFunc(a.Args, b.Args, equal)
}

func samePointee[T any](a, b *T, same func(T, T) bool) bool {
	if a == nil || b == nil {
		return a == b
	}
	return same(*a, *b)
}

func indexOf(list []plan.Expr, e plan.Expr) int {
	return slices.IndexFunc(list, func(other plan.Expr) bool { return equal(e, other) })
}

// reads reports whether e reads a column that matches.
func reads(e plan.Expr, matches func(id) bool) bool {
	if e.IsColumn() {
		return matches(e.Column)
	}
	return slices.ContainsFunc(e.Args, func(arg plan.Expr) bool { return reads(arg, matches) })
}

func readsAny(e plan.Expr, columns []id) bool {
	return reads(e, func(c id) bool { return slices.Contains(columns, c) })
}

func readsOnly(e plan.Expr, columns []id) bool {
	return !reads(e, func(c id) bool { return !slices.Contains(columns, c) })
}

// renumber returns a copy of e that reads other columns.
func renumber(e plan.Expr, to func(id) int) plan.Expr {
	if e.IsColumn() {
		e.Column = to(e.Column)
	}
	e.Args = convert(e.Args, func(arg plan.Expr) plan.Expr { return renumber(arg, to) })
	return e
}

// convert maps a slice, and keeps nil as it is.
func convert[A, B any](list []A, f func(A) B) []B {
	if len(list) == 0 {
		return nil
	}
	result := make([]B, len(list))
	for i, x := range list {
		result[i] = f(x)
	}
	return result
}

func termCount(e plan.Expr) int {
	n := 1
	for _, arg := range e.Args {
		n += termCount(arg)
	}
	return n
}

func conjuncts(e plan.Expr) []plan.Expr {
	if e.Func != "and" {
		return []plan.Expr{e}
	}
	return slices.Concat(convert(e.Args, conjuncts)...)
}

func conjunction(conditions []plan.Expr) plan.Expr {
	if len(conditions) == 1 {
		return conditions[0]
	}
	half := (len(conditions) + 1) / 2
	return plan.Expr{Type: batch.Bool, Func: "and", Args: []plan.Expr{conjunction(conditions[:half]), conjunction(conditions[half:])}}
}

// mirror returns the comparison that holds with its sides swapped, or "" if
// operator is not one that orders or equates.
func mirror(operator string) string {
	if operator == "<>" {
		return ""
	}
	return expr.Mirror(operator)
}

// set is a set of columns.
type set map[id]bool

func (s set) add(columns ...id) set {
	for _, c := range columns {
		s[c] = true
	}
	return s
}

// read adds the columns that the expressions read.
func (s set) read(exprs ...plan.Expr) set {
	for _, e := range exprs {
		if e.IsColumn() {
			s[e.Column] = true
		}
		s.read(e.Args...)
	}
	return s
}

func (s set) readCall(call plan.AggregateCall) {
	s.read(call.Args...)
	if call.Filter != nil {
		s.read(*call.Filter)
	}
}
