package udf

import (
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/kernel"
	"github.com/weir-stream/weir/internal/plan"
)

// Native is a function or an operator that is built into the program.
type Native struct {
	Signature
	// Operator is nil for a function.
	Operator kernel.Definition
	function kernel.Function
}

// Natives lists the functions and operators by name.
func Natives() (all []Native) {
	for _, registered := range kernel.Natives() {
		all = append(all, nativeOf(registered))
	}
	return all
}

// Find returns the scalar or aggregate function that is registered under a name.
func Find(name string) (_ Native, found bool) {
	if registered := kernel.Find(name); registered.Function != nil {
		return nativeOf(registered), true
	}
	return Native{}, false
}

func nativeOf(r kernel.Native) Native {
	if r.Operator != nil {
		return Native{Signature: Signature{Name: r.Name, Kind: plan.OperatorFunction, Stages: r.Operator.Describe()}, Operator: r.Operator}
	}
	aggregate, args, result := r.Function.Describe()
	n := Native{Signature: Signature{Name: r.Name, Kind: plan.ScalarFunction, Result: TypeOf(result)}, function: r.Function}
	if aggregate {
		n.Kind = plan.AggregateFunction
	}
	for _, arg := range args {
		n.Args = append(n.Args, TypeOf(arg))
	}
	return n
}

// TypeOf returns a field's type, or batch.Null if that is unknown.
func TypeOf(f kernel.Field) (t batch.Type) {
	_ = t.UnmarshalText([]byte(f.Type))
	return t
}

// New returns a callee for a scalar or aggregate function.
func (n Native) New() Callee { return &nativeCallee{call: n.function.Open(), result: n.Result} }

type nativeCallee struct {
	call   kernel.Caller
	result batch.Type
	in     []kernel.Column
	out    [1]batch.Vector
}

func (c *nativeCallee) Call(verb Verb, in []batch.Vector) ([]batch.Vector, error) {
	c.in = AppendColumns(c.in[:0], in)
	out, err := c.call(uint32(verb), c.in)
	if err != nil {
		return nil, err
	}
	if c.out[0] = VectorOf(out[0], c.result); verb == Add || verb == Merge {
		c.out[0].Type = batch.Text
	}
	return c.out[:], nil
}

// AppendColumns appends views of vectors, in which only the slice of each one's type is set.
func AppendColumns(to []kernel.Column, vectors []batch.Vector) []kernel.Column {
	for i := range vectors {
		switch v := &vectors[i]; {
		case v.Type == batch.Float:
			to = append(to, kernel.Column{Floats: v.Floats, Nulls: v.Nulls})
		case v.Type.InTexts():
			to = append(to, kernel.Column{Texts: v.Texts, Nulls: v.Nulls})
		default:
			to = append(to, kernel.Column{Ints: v.Ints, Nulls: v.Nulls})
		}
	}
	return to
}

// VectorOf returns a view of a column.
func VectorOf(c kernel.Column, t batch.Type) batch.Vector {
	return batch.Vector{Type: t, Ints: c.Ints, Floats: c.Floats, Texts: c.Texts, Nulls: c.Nulls}
}

// Convert returns integers as another kind, in the memory of into.
func Convert[To, From int32 | int64](into []To, from []From) []To {
	into = batch.Resize(into, len(from))
	for i, n := range from {
		into[i] = To(n)
	}
	return into
}

// Integers returns a column of them.
func Integers(values []int64) batch.Vector { return batch.Vector{Type: batch.Int, Ints: values} }
