// Package kernel is the contract between the engine and a user's operator,
// native or WebAssembly. It also holds what a program has registered. It
// imports only the standard library, so a guest can use it too.
//
// The engine owns keys, ordering, timers, limits and what has changed. A kernel
// owns the user's code, and one decoded state for each slot, a dense number that
// the engine gives to a key, or to a key in a window. One goroutine at a time
// calls a kernel, and after an error only to close it. The engine checks all that
// a kernel returns.
package kernel

// Definition is an operator. What op.Stateless returns is one.
type Definition interface {
	// Describe returns one stage, or a stateless one and then the stateful one that it gives keys to.
	Describe() []Spec
	// Open returns a kernel for a stage, with no state.
	Open(stage int) (Kernel, error)
}

// Field is a column that a stage reads or gives. Type is BOOLEAN, BIGINT, DOUBLE,
// VARCHAR, TIMESTAMP or INTERVAL. A lone input with no Name takes a table's only column.
type Field struct{ Name, Type string }

// Spec describes a stage.
type Spec struct {
	In, Out []Field
	// Stateful stages get slots. Only those with Timers may set any.
	Stateful, Timers, Commutative bool
	// Tumbling is the size of a window in microseconds, or 0.
	Tumbling int64
	// Keys says that so many of the first stage's columns, from the left, are the key.
	Keys int
	// Chained says that In is all that the first stage gives, and not columns of the table.
	Chained bool
	// Shape differs between stages that cannot read each other's encoded states.
	Shape string
}

// Column is laid out as a batch.Vector: booleans, and times and intervals in
// microseconds, are in Ints, and Nulls is empty if no value is NULL.
type Column struct {
	Ints   []int64
	Floats []float64
	Texts  []string
	Nulls  []bool
}

// The values of Call.Rows for steps that are not rows.
const (
	// Timer fires the slot's timer for the step's time, unless this call has cleared the slot.
	Timer = -1
	// Close ends the slot's window at the step's time, and empties the slot.
	Close = -2
)

// The kinds of Request.
const (
	// SetTimer is for a time after that of its step.
	SetTimer = iota
	CancelTimer
	// Clear says that the kernel has emptied the slot, whose timers are to go too. It is its step's last request.
	Clear
)

// Request is something that a step asks of the engine, for its own slot.
type Request struct {
	Step int32
	Kind uint8
	At   int64
}

// Call is a run of steps, and what came of them. The kernel keeps nothing that it
// is given, strings included, and its results are valid until its next call.
type Call struct {
	In []Column
	// Each step has a row of In or else Timer or Close, a time, a weight and, in a
	// stateful stage, a slot. A slot that is new, or was freed, has the empty state.
	Rows    []int32
	Times   []int64
	Weights []float64
	Slots   []int32
	// InOrder makes the kernel stop before the first step whose time is at or
	// after that of a timer which this call has set or cancelled.
	InOrder bool

	// Done counts the steps that were run: at least one, and fewer than all if there
	// is much output. After an error it is the step at fault, or -1.
	Done int
	// Out has a row for each of Origins, the steps that emitted them. Those ascend, as do Requests.
	Out      []Column
	Origins  []int32
	Requests []Request
}

// Kernel runs one stage for some keys.
type Kernel interface {
	// Run returns a panic as an error, with the user's stack.
	Run(c *Call) error
	// Encode appends a slot's state, and Decode replaces it without retaining data.
	Encode(to []byte, slot int32) ([]byte, error)
	Decode(slot int32, data []byte) error
	// Free empties a slot.
	Free(slot int32)
	// Bytes estimates, cheaply, the memory that all states take.
	Bytes() int
	// Close may come late, from any goroutine, but never during another call.
	Close()
}
