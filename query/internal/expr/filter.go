package expr

import (
	"fmt"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/udf"
)

// Filter finds the rows for which a condition is TRUE.
type Filter struct {
	steps []step
	arena *arena
	kept  []int32
}

// step writes the physical rows that pass one conjunct to kept, which has room
// for all and may be in's own selection, and returns how many they are.
type step func(in rows, kept []int32) (int, error)

// CompileFilter checks a condition as Compile does, and prepares it to run.
func CompileFilter(e plan.Expr, input []batch.Type, linker udf.Linker) (*Filter, error) {
	if e.Type != boolean && e.Type != batch.Null {
		return nil, fmt.Errorf("a condition must be BOOLEAN, not %s", e.Type)
	}
	c := compiler{input: input, arena: new(arena), linker: linker}
	root, err := c.compile(e, 0)
	if err != nil {
		return nil, err
	}
	f := &Filter{arena: c.arena, kept: []int32{}}
	f.add(e, root)
	return f, nil
}

// add appends the steps for e, of which n is the compiled form.
func (f *Filter) add(e plan.Expr, n node) {
	if and, ok := n.(*junction); ok && e.Func == "and" {
		for i, operand := range and.operands {
			f.add(e.Args[i], operand)
		}
		return
	}
	if op := Mirror(e.Func); op != "" {
		x, y := e.Args[0], e.Args[1]
		if isLiteral(x) {
			x, y = y, x
		} else {
			op = e.Func
		}
		if x.IsColumn() && x.Type != batch.Null && isLiteral(y) && !y.Literal.Null {
			fuse := byKind(x.Type, fused[int64], fused[float64], fused[string])
			f.steps = append(f.steps, fuse(x.Column, op, *y.Literal))
			return
		}
	}
	f.steps = append(f.steps, computed(n))
}

// Select returns the physical rows of b that pass, in the order of its
// selection. The result is never nil, and lasts until the next Select.
func (f *Filter) Select(b *batch.Batch) ([]int32, error) {
	f.arena.reset()
	in := rows{columns: b.Columns, selection: b.Selection, count: b.Len()}
	f.kept = batch.Resize(f.kept, in.count)
	for _, narrow := range f.steps {
		if in.count == 0 {
			break
		}
		n, err := narrow(in, f.kept)
		if err != nil {
			return nil, err
		}
		if n < in.count {
			in = in.narrow(f.kept[:n])
		}
	}
	return f.kept[:in.count], nil
}

//go:noinline
func computed(condition node) step {
	return func(in rows, kept []int32) (int, error) {
		v, err := condition.eval(in)
		if err != nil {
			return 0, err
		}
		n := 0
		for i, row := range in.physical() {
			kept[n] = row
			n += int(bit(v.Ints[i] != 0) &^ bit(v.IsNull(i)))
		}
		return n, nil
	}
}

// fused compares a column with a constant in place.
//
//go:noinline
func fused[T scalar](column int, op string, literal batch.Value) step {
	bound := valueOf[T](literal)
	return func(in rows, kept []int32) (int, error) {
		v := in.columns[column]
		n := keepMatching(kept, in.physical(), values[T](v), op, bound)
		if !v.HasNulls() {
			return n, nil
		}
		present := 0
		for _, row := range kept[:n] {
			kept[present] = row
			present += int(bit(!v.Nulls[row]))
		}
		return present, nil
	}
}

// keepMatching always stores the row and advances only on a match, so that no
// branch depends on the data.
func keepMatching[T scalar](kept, candidates []int32, x []T, op string, bound T) int {
	var n int64
	switch op {
	case "=":
		for _, row := range candidates {
			kept[n] = row
			n += bit(x[row] == bound)
		}
	case "<>":
		for _, row := range candidates {
			kept[n] = row
			n += bit(x[row] != bound)
		}
	case "<":
		for _, row := range candidates {
			kept[n] = row
			n += bit(x[row] < bound)
		}
	case "<=":
		for _, row := range candidates {
			kept[n] = row
			n += bit(x[row] <= bound)
		}
	case ">":
		for _, row := range candidates {
			kept[n] = row
			n += bit(x[row] > bound)
		}
	default:
		for _, row := range candidates {
			kept[n] = row
			n += bit(x[row] >= bound)
		}
	}
	return int(n)
}
