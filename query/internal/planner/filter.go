package planner

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

// filter returns r with one more condition, placed as near the sources as it can be.
func (b *binder) filter(r *relation, condition plan.Expr) *relation {
	if isTrue(condition) || b.absorb(r, condition) {
		return r
	}
	if r.op != filterOp {
		r = b.relate(filterOp, r.place, r)
	}
	r.exprs = append(r.exprs, condition)
	return r
}

// absorb places a condition somewhere inside r, and reports whether it could.
func (b *binder) absorb(r *relation, condition plan.Expr) bool {
	var passes bool
	switch r.op {
	case filterOp:
		// An earlier condition may be there to guard this one.
		return !mayFail(condition) && b.absorb(r.inputs[0], condition)
	case joinOp:
		return b.absorbInJoin(r, condition)
	case unionOp:
		b.terms += len(r.inputs) * termCount(condition)
		for i, input := range r.inputs {
			r.inputs[i] = b.filter(input, r.inBranch(i, condition))
		}
		return true
	case computeOp, windowOp, unnestOp, qualityOp, mapOp:
		passes = !readsAny(condition, r.made)
	case aggregateOp:
		keys := set{}
		for _, key := range r.aggregate.Keys {
			if key.IsColumn() {
				keys.add(key.Column)
			}
		}
		passes = len(keys) > 0 && !reads(condition, func(c id) bool { return !keys[c] })
	case overOp:
		r.noteTop(condition)
		passes = readsOnly(condition, r.over.Partition)
	case rankOp:
		passes = readsOnly(condition, r.rank.Partition)
	case scanOp, limitOp, processOp:
	}
	if passes {
		r.inputs[0] = b.filter(r.inputs[0], condition)
	}
	return passes
}

func (b *binder) absorbInJoin(r *relation, condition plan.Expr) bool {
	left, right := r.inputs[0], r.inputs[1]
	if r.join.Outer && !r.settled && (mirror(condition.Func) != "" || condition.Func == "<>") && b.nullWithout(right, condition) {
		// The condition drops every unmatched row, so the join is an inner one.
		on := r.exprs
		r.join.Outer, r.exprs = false, nil
		for _, c := range on {
			b.absorbInJoin(r, c)
		}
	}
	switch {
	case b.within(left, condition):
		r.inputs[0] = b.filter(r.inputs[0], condition)
	case r.join.Outer:
		return false
	case b.within(right, condition):
		r.inputs[1] = b.filter(right, condition)
	default:
		r.exprs = append(r.exprs, condition)
	}
	return true
}

// nullWithout reports whether e is surely NULL when one side of a join is.
func (b *binder) nullWithout(side *relation, e plan.Expr) bool {
	if e.IsColumn() {
		return b.holds(side, e.Column)
	}
	strict := mirror(e.Func) != "" || slices.Contains([]string{"<>", "+", "-", "*", "/", "cast"}, e.Func)
	return strict && slices.ContainsFunc(e.Args, func(arg plan.Expr) bool { return b.nullWithout(side, arg) })
}

// mayFail reports whether e holds one of the operations that people guard.
func mayFail(e plan.Expr) bool {
	switch e.Func {
	case "", "and", "or", "not", "is_null", "is_distinct", "in", "like", "ilike", "<>":
	case "cast":
		if e.Args[0].Type != batch.Int {
			return true
		}
	default:
		if mirror(e.Func) == "" {
			return true
		}
	}
	return slices.ContainsFunc(e.Args, mayFail)
}

// noteTop learns from a condition such as n <= 3 how many rows ROW_NUMBER must keep.
func (r *relation) noteTop(condition plan.Expr) {
	operator := condition.Func
	if r.settled || !r.onlyNumbers() || mirror(operator) == "" {
		return
	}
	number, limit := condition.Args[0], condition.Args[1]
	if limit.IsColumn() {
		number, limit, operator = limit, number, mirror(operator)
	}
	if !number.IsColumn() || number.Column != r.made[0] || !isConstant(limit) || limit.Type != batch.Int || operator[0] == '>' {
		return
	}
	top := max(limit.Literal.Int, 0)
	if operator == "<" {
		top = max(top-1, 0)
	}
	if r.top < 0 || top < r.top {
		r.top = top
	}
}
