package expr

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

func comparisons() table {
	t := table{
		"is_null":     {def(boolean, lenient(isNull), same)},
		"is_distinct": {def(boolean, typed(lenient, isDistinct[int64], isDistinct[float64], isDistinct[string]), same, same)},
		"nullif":      {def(same, typed(lenient, nullIf[int64], nullIf[float64], nullIf[string]), same, same)},
		"greatest":    {def(same, typed(strict, greatest[int64], greatest[float64], greatest[string]), same).repeating()},
		"least":       {def(same, typed(strict, least[int64], least[float64], least[string]), same).repeating()},
		"in":          {def(boolean, buildIn, same, same).repeating()},
	}
	for _, op := range []string{"=", "<>", "<", "<=", ">", ">="} {
		t[op] = []overload{def(boolean, typed(strict, compare[int64](op), compare[float64](op), compare[string](op)), same, same)}
	}
	return t
}

// typed picks a kernel by the type of the first argument.
func typed(wrap func(kernel) builder, ints, floats, texts kernel) builder {
	return func(c *call) (node, error) { return wrap(byKind(c.Args[0].Type, ints, floats, texts))(c) }
}

// Mirror returns the comparison that holds with the sides swapped, and
// nothing for any other function.
func Mirror(op string) string {
	switch op {
	case "=", "<>":
		return op
	case "<":
		return ">"
	case "<=":
		return ">="
	case ">":
		return "<"
	case ">=":
		return "<="
	}
	return ""
}

//go:noinline
func compare[T scalar](op string) kernel {
	left, right := 0, 1
	if op == ">" || op == ">=" {
		op, left, right = Mirror(op), 1, 0
	}
	return func(out *batch.Vector, args []*batch.Vector) error {
		results := out.Ints
		x, y := values[T](args[left])[:len(results)], values[T](args[right])[:len(results)]
		switch op {
		case "=":
			for i := range results {
				results[i] = bit(x[i] == y[i])
			}
		case "<>":
			for i := range results {
				results[i] = bit(x[i] != y[i])
			}
		case "<":
			for i := range results {
				results[i] = bit(x[i] < y[i])
			}
		default:
			for i := range results {
				results[i] = bit(x[i] <= y[i])
			}
		}
		return nil
	}
}

func isNull(out *batch.Vector, args []*batch.Vector) error {
	clear(out.Ints)
	for i, null := range args[0].Nulls {
		out.Ints[i] = bit(null)
	}
	return nil
}

func isDistinct[T scalar](out *batch.Vector, args []*batch.Vector) error {
	x, y := values[T](args[0]), values[T](args[1])
	for i := range out.Ints {
		xNull, yNull := args[0].IsNull(i), args[1].IsNull(i)
		out.Ints[i] = bit(xNull != yNull || !xNull && x[i] != y[i])
	}
	return nil
}

func nullIf[T scalar](out *batch.Vector, args []*batch.Vector) error {
	x, y := values[T](args[0]), values[T](args[1])
	copy(values[T](out), x)
	addNulls(out, args[0])
	for i := range x {
		if x[i] == y[i] && !args[1].IsNull(i) {
			out.SetNull(i)
		}
	}
	return nil
}

func greatest[T scalar](out *batch.Vector, args []*batch.Vector) error {
	results := values[T](out)
	copy(results, values[T](args[0]))
	for _, arg := range args[1:] {
		for i, x := range values[T](arg) {
			results[i] = max(results[i], x)
		}
	}
	return nil
}

func least[T scalar](out *batch.Vector, args []*batch.Vector) error {
	results := values[T](out)
	copy(results, values[T](args[0]))
	for _, arg := range args[1:] {
		for i, x := range values[T](arg) {
			results[i] = min(results[i], x)
		}
	}
	return nil
}

func buildIn(c *call) (node, error) {
	if list := c.Args[1:]; allLiterals(list) {
		return c.strict(c.nodes[:1], byKind(c.Args[0].Type, inSet[int64], inSet[float64], inSet[string])(list)), nil
	}
	return typed(lenient, inList[int64], inList[float64], inList[string])(c)
}

//go:noinline
func inSet[T scalar](list []plan.Expr) kernel {
	// Up to this length, a scan beats a binary search.
	const short = 8
	var set []T
	hasNull := false
	for _, e := range list {
		if e.Literal.Null {
			hasNull = true
		} else {
			set = append(set, valueOf[T](*e.Literal))
		}
	}
	slices.Sort(set)
	return func(out *batch.Vector, args []*batch.Vector) error {
		for i, x := range values[T](args[0]) {
			var found bool
			if len(set) <= short {
				found = slices.Contains(set, x)
			} else {
				_, found = slices.BinarySearch(set, x)
			}
			out.Ints[i] = bit(found)
			if hasNull && !found {
				out.SetNull(i)
			}
		}
		return nil
	}
}

func inList[T scalar](out *batch.Vector, args []*batch.Vector) error {
	clear(out.Ints)
	x := values[T](args[0])
	for _, arg := range args[1:] {
		addNulls(out, arg)
		for i, y := range values[T](arg) {
			out.Ints[i] |= bit(x[i] == y && !arg.IsNull(i))
		}
	}
	for i := range out.Nulls {
		out.Nulls[i] = out.Nulls[i] && out.Ints[i] == 0
	}
	addNulls(out, args[0])
	return nil
}
