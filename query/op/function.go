package op

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/weir-stream/weir/internal/kernel"
)

// Function is an [Aggregate], or what [Scalar] returns.
//
// Its In is one value, or a struct whose fields are the arguments in order. Its Out
// is one value, or a [Null] of one. It is never called with a NULL: a scalar
// function then gives NULL, and an aggregate leaves the row out.
type Function interface{ describe() *function }

// function is a Function that has been checked. It is a kernel.Function.
type function struct {
	aggregate bool
	in, out   layout
	open      func() kernel.Caller
	err       error
}

func (f *function) describe() *function { return f }

func (f *function) Describe() (aggregate bool, args []kernel.Field, result kernel.Field) {
	return f.aggregate, f.in.fields(), f.out[0].Field
}

func (f *function) Open() kernel.Caller { return f.open() }

func functionOf[In, Out any]() *function {
	const maxArgs = 32
	in, inErr := layoutOf(reflect.TypeFor[In](), "")
	out, outErr := layoutOf(reflect.TypeFor[Out](), "")
	f := &function{in: in, out: out, err: errors.Join(inErr, outErr)}
	switch {
	case f.err != nil:
	case len(in) < 1 || len(in) > maxArgs || len(out) != 1:
		f.err = fmt.Errorf("a function takes from 1 to %d values, and gives one", maxArgs)
	case slices.ContainsFunc(in, func(m member) bool { return m.valid != 0 }):
		f.err = errors.New("a function is never called with NULL, so it takes no op.Null: use COALESCE in the query")
	}
	return f
}

// Scalar returns a function of each row. Its result must depend on its arguments alone.
func Scalar[In, Out any](compute func(In) Out) Function {
	f := functionOf[In, Out]()
	if compute == nil {
		f.err = errors.New("it is nil")
	}
	f.open = func() kernel.Caller {
		e := newEvaluator(f, nil, Aggregate[In, Out, struct{}]{})
		return func(_ uint32, args []kernel.Column) ([]kernel.Column, error) {
			return e.guard(func() error {
				if err := e.readArguments(args); err != nil {
					return err
				}
				e.results = resize(e.results, len(e.events))
				for i := range e.results {
					e.results[i] = compute(e.events[i])
				}
				return e.writeResults()
			})
		}
	}
	return f
}

// Aggregate is a function of a group of rows. Each source adds its own rows to
// states, which start as the zero value, and the query's home merges those, so
// the result must not depend on order. A group with no rows gives NULL.
//
// A State is made as an operator's is. It is decoded and encoded for each batch
// of rows, so it should stay small, and it may take at most 4 MiB.
type Aggregate[In, Out, State any] struct {
	// Add takes a row that stands for weight rows: 1 unless the query is shedding.
	Add func(state *State, value In, weight float64)
	// Merge adds other, which it may keep, to state.
	Merge  func(state *State, other State)
	Result func(state State) Out
}

func (a Aggregate[In, Out, State]) describe() *function {
	f := functionOf[In, Out]()
	state, err := codecOf(reflect.TypeFor[State]())
	if f.aggregate, f.err = true, errors.Join(f.err, err); a.Add == nil || a.Merge == nil || a.Result == nil {
		f.err = errors.New("it needs Add, Merge and Result")
	}
	f.open = func() kernel.Caller {
		e := newEvaluator(f, state, a)
		return func(verb uint32, in []kernel.Column) ([]kernel.Column, error) {
			return e.guard(func() error { return e.aggregate(verb, in) })
		}
	}
	return f
}
