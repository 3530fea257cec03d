package op

import (
	"unsafe"

	"github.com/weir-stream/weir/internal/kernel"
)

// These verbs are those of weir's query/internal/udf, which documents them.
const (
	addVerb   = 2
	mergeVerb = 3
)

// evaluator is one caller of a function. It borrows a runner's way with columns and panics.
type evaluator[In, Out, State any] struct {
	runner[In, Out, State]
	Aggregate[In, Out, State]
	picks   []int32
	results []Out
	states  []State
	other   State
	reader  decoder
	writer  encoder
	encoded [1]kernel.Column
	// reply is the columns or encoded.
	reply []kernel.Column
}

func newEvaluator[In, Out, State any](f *function, state *codec, a Aggregate[In, Out, State]) *evaluator[In, Out, State] {
	return &evaluator[In, Out, State]{runner: runner[In, Out, State]{in: f.in, out: f.out, state: state, columns: make([]kernel.Column, 1)}, Aggregate: a}
}

func (r *runner[In, Out, State]) attempt(work func() error) (err error) {
	defer catch(&err)
	return work()
}

func (e *evaluator[In, Out, State]) guard(work func() error) ([]kernel.Column, error) {
	err := e.attempt(work)
	return e.reply, err
}

func (e *evaluator[In, Out, State]) readArguments(args []kernel.Column) error {
	n := len(args[0].Ints) + len(args[0].Floats) + len(args[0].Texts)
	for len(e.picks) < n {
		e.picks = append(e.picks, int32(len(e.picks)))
	}
	e.events = resize(e.events, n)
	_, err := e.in.read(rowsOf(e.events), args, e.picks[:n], &e.texts)
	return err
}

func (e *evaluator[In, Out, State]) writeResults() error {
	_, err := e.out.write(e.columns, rowsOf(e.results))
	e.reply = e.columns
	return err
}

func (e *evaluator[In, Out, State]) aggregate(verb uint32, in []kernel.Column) error {
	e.states = resize(e.states, len(in[0].Texts))
	defer clear(e.states)
	for i, encoded := range in[0].Texts {
		if present(&in[0], int32(i)) && !e.decode(&e.states[i], encoded) {
			return e.reader.err
		}
	}
	switch verb {
	case addVerb:
		if err := e.readArguments(in[3:]); err != nil {
			return err
		}
		for i, group := range in[1].Ints {
			e.Add(&e.states[group], e.events[i], in[2].Floats[0])
		}
	case mergeVerb:
		for i, group := range in[1].Ints {
			if !e.decode(&e.other, in[2].Texts[i]) {
				return e.reader.err
			}
			e.Merge(&e.states[group], e.other)
		}
	default:
		e.results = resize(e.results, len(e.states))
		for i := range e.results {
			e.results[i] = e.Result(e.states[i])
		}
		return e.writeResults()
	}
	return e.writeStates()
}

func (e *evaluator[In, Out, State]) decode(into *State, encoded string) bool {
	var zero State
	*into, e.reader = zero, decoder{rest: unsafe.Slice(unsafe.StringData(encoded), len(encoded))}
	if e.state.decode(&e.reader, unsafe.Pointer(into)); len(e.reader.rest) > 0 {
		e.reader.fail(errMalformed)
	}
	return e.reader.err == nil
}

func (e *evaluator[In, Out, State]) writeStates() error {
	texts := resize(e.encoded[0].Texts, len(e.states))
	e.writer = encoder{bytes: e.writer.bytes[:0]}
	for i := range texts {
		start := len(e.writer.bytes)
		e.state.encode(&e.writer, unsafe.Pointer(&e.states[i]))
		texts[i] = unsafe.String(unsafe.SliceData(e.writer.bytes[start:]), len(e.writer.bytes)-start)
	}
	e.encoded[0].Texts, e.reply = texts, e.encoded[:]
	return e.writer.err
}
