// Package op is for writing operators in Go, which queries call from SQL:
//
//	SELECT * FROM name(TABLE readings PARTITION BY host ORDER BY ts)
//
// An operator is a function of an event, a collector and the state of the event's
// key. weir orders the events, and checkpoints, moves and limits the state. The
// package pulls in nothing of the engine, so one source also builds for WebAssembly.
//
// # Events and results
//
// In and Out are structs whose fields, exported or not, are columns. A field TripTime
// is the column trip_time, and reads triptime too, in any letter case. The tag
// `weir:"name"` renames a field, and `weir:"-"` leaves it out. Embedded structs are
// flattened. A field is a bool, an integer, a float, a string, a time.Time, a
// time.Duration, or a [Null] of one of those. Unless it is a Null, it reads NULL as
// its zero value. In place of a struct, one such value is a single column.
//
// # State
//
// A key's state starts as the zero value. It may be made of booleans, numbers,
// strings, times, arrays, slices, maps and structs, exported or not, and of types whose
// pointers have both encoding.BinaryAppender and encoding.BinaryUnmarshaler.
// Slices and maps that share memory no longer do after a restore, and empty
// slices come back nil.
//
// # Concurrency
//
// Calls for one key never overlap, but those for different keys may, on any node
// of a site, and after a crash events are processed again. So functions should
// change nothing but their state, and keep neither that pointer nor the collector.
// A panic fails the query, and nothing else.
package op

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/kernel"
)

// Operator is a [Keyed], or what [Stateless] or [MapReduce] returns.
type Operator interface{ define() *definition }

// Null is a value of a column that may be NULL.
type Null[T any] struct {
	Value T
	// Valid is false for NULL.
	Valid bool
}

func (Null[T]) nullable() reflect.Type { return reflect.TypeFor[Null[T]]() }

// Keyed is an operator with a State for each key. Only Process is required.
//
// A key's events and timers come in order of time, a timer before the events of
// its instant. Events that tie come by source, and then in their source's order.
type Keyed[In, Out, State any] struct {
	// Process is called for each event.
	Process func(event In, out *Collector[Out], state *State)
	// OnTimer is called for each timer that [Collector.SetTimer] has set.
	OnTimer func(out *Collector[Out], state *State)

	// Partition computes each event's key, in place of the query's PARTITION BY.
	Partition Partitioner[In]

	// Commutative says that the order of events does not matter, so they are
	// processed as they arrive. A timer still waits for all the events before it,
	// but later ones may have been processed too.
	Commutative bool

	// Tumbling, a whole number of milliseconds, gives each key a State for each
	// window of that size. Windows are aligned to the epoch.
	Tumbling time.Duration
	// OnClose is called when a window ends, and its state is then freed.
	OnClose func(out *Collector[Out], state *State)

	// Version is stored with the state, as are the names and types of its fields.
	// State that was stored with others is refused. Raise it when their meaning,
	// or an encoding of your own, changes.
	Version int
}

func (k Keyed[In, Out, State]) define() *definition {
	in, inErr := layoutOf(reflect.TypeFor[In](), "")
	out, outErr := layoutOf(reflect.TypeFor[Out](), "value")
	return k.defineWith(in, out, errors.Join(inErr, outErr))
}

func (k Keyed[In, Out, State]) defineWith(in, out layout, err error) *definition {
	state, stateErr := codecOf(reflect.TypeFor[State]())
	if err = errors.Join(err, stateErr, k.check()); err != nil {
		return &definition{err: err}
	}
	d, own := &definition{}, kernel.Spec{
		In: in.fields(), Out: out.fields(), Stateful: true, Timers: k.OnTimer != nil, Commutative: k.Commutative,
		Tumbling: k.Tumbling.Microseconds(), Shape: fmt.Sprintf("version %d of %s", k.Version, state.shape),
	}
	if first := k.Partition.stage; first != nil {
		if first.err != nil {
			return first
		}
		d.specs, d.opens, own.Keys = slices.Clone(first.specs), slices.Clone(first.opens), len(first.specs[0].Out)
	}
	d.specs = append(d.specs, own)
	d.opens = append(d.opens, func() kernel.Kernel { return newRunner(k, in, out, state) })
	return d
}

func (k Keyed[In, Out, State]) check() error {
	switch {
	case k.Process == nil:
		return errors.New("it has no Process function")
	case k.Tumbling < 0 || k.Tumbling%time.Millisecond != 0:
		return fmt.Errorf("its window of %s is not a whole number of milliseconds", k.Tumbling)
	case k.OnClose != nil && k.Tumbling == 0:
		return errors.New("it has OnClose, but no window: set Tumbling")
	}
	return nil
}

// Partitioner computes keys. Its zero value leaves them to the query.
type Partitioner[In any] struct{ stage *definition }

// By partitions events by what a function returns: a struct of columns, or one
// value, which is the column key. Those columns come first in the results.
func By[In, Key any](key func(event In) Key) Partitioner[In] {
	keys, err := layoutOf(reflect.TypeFor[Key](), "key")
	return Partitioner[In]{stateless(func(event In, out *Collector[Key]) { out.Emit(key(event)) }, keys, err)}
}

// Stateless returns an operator that emits any number of rows for each event,
// and remembers nothing. It can therefore run beside the tables, on every core.
func Stateless[In, Out any](process func(event In, out *Collector[Out])) Operator {
	out, err := layoutOf(reflect.TypeFor[Out](), "value")
	return stateless(process, out, err)
}

func stateless[In, Out any](process func(In, *Collector[Out]), out layout, outErr error) *definition {
	in, err := layoutOf(reflect.TypeFor[In](), "")
	if err = errors.Join(err, outErr); err != nil {
		return &definition{err: err}
	}
	k := Keyed[In, Out, struct{}]{Process: func(event In, out *Collector[Out], _ *struct{}) { process(event, out) }}
	return &definition{
		specs: []kernel.Spec{{In: in.fields(), Out: out.fields()}},
		opens: []func() kernel.Kernel{func() kernel.Kernel { return newRunner(k, in, out, nil) }},
	}
}

// MapReduce returns an operator that maps each event to pairs and, when a tumbling
// window of this size ends, reduces each key's values, which come in no set order.
// Its columns are those of Key and of Result, or key and value if they are not structs.
func MapReduce[In, Key, Value, Result any](
	size time.Duration, mapper func(event In, emit func(Key, Value)), reducer func(key Key, values []Value) Result,
) Operator {
	type pair struct {
		key   Key
		value Value
	}
	type group struct {
		key    Key
		values []Value
	}
	keys, keyErr := layoutOf(reflect.TypeFor[Key](), "key")
	values, valueErr := layoutOf(reflect.TypeFor[Value](), "value")
	results, resultErr := layoutOf(reflect.TypeFor[Result](), "value")
	pairs := slices.Concat(keys, values.shifted(reflect.TypeFor[pair]().Field(1).Offset))
	err := errors.Join(keyErr, valueErr, resultErr)
	if size == 0 {
		err = errors.New("its window has no size")
	}
	d := Keyed[pair, Result, group]{
		Partition: Partitioner[pair]{stateless(func(event In, out *Collector[pair]) {
			if out.emitter == nil {
				out.emitter = func(key Key, value Value) { out.Emit(pair{key, value}) }
			}
			mapper(event, out.emitter.(func(Key, Value)))
		}, pairs, nil)},
		Process:     func(p pair, _ *Collector[Result], g *group) { g.key, g.values = p.key, append(g.values, p.value) },
		OnClose:     func(out *Collector[Result], g *group) { out.Emit(reducer(g.key, g.values)) },
		Commutative: true, Tumbling: size,
	}.defineWith(pairs, results, err)
	if d.err == nil {
		d.specs[1].Keys, d.specs[1].Chained = len(keys), true
	}
	return d
}
