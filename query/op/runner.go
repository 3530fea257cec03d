package op

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"unsafe"

	"github.com/weir-stream/weir/internal/kernel"
)

// enoughRows is the output after which a call stops early.
const enoughRows = 4096

// runner is the kernel of one stage.
type runner[In, Out, State any] struct {
	Keyed[In, Out, State]
	in, out layout
	// state is nil in a stateless stage.
	state *codec

	states []State
	// sizes is only for states that point to something, and held is the sum of their bytes.
	sizes []size
	held  int
	// clearedIn has the call that last cleared each slot, if there are timers.
	clearedIn []uint32
	calls     uint32

	events    []In
	texts     texts
	collector Collector[Out]
	columns   []kernel.Column
	gauge     gauge
	// encoder would escape to the heap for each key, were it not kept here.
	encoder encoder
}

// size is what a state pointed to when it was last measured, which was after a
// pause of so many steps. wait counts the next pause down.
type size struct {
	bytes       int
	pause, wait int32
}

func newRunner[In, Out, State any](k Keyed[In, Out, State], in, out layout, state *codec) kernel.Kernel {
	return &runner[In, Out, State]{
		Keyed: k, in: in, out: out, state: state, columns: make([]kernel.Column, len(out)),
		collector: Collector[Out]{window: k.Tumbling.Microseconds(), stateful: state != nil, timers: k.OnTimer != nil},
	}
}

func (r *runner[In, Out, State]) Run(c *kernel.Call) (err error) {
	out := &r.collector
	out.rows, out.origins, out.requests = out.rows[:0], out.origins[:0], out.requests[:0]
	out.call, out.step, out.stop = c, -1, math.MaxInt64
	defer func() { c.Done = out.step }()
	defer catch(&err)
	r.events = resize(r.events, len(c.Rows))
	if step, err := r.in.read(rowsOf(r.events), c.In, c.Rows, &r.texts); err != nil {
		out.step = step
		return err
	}
	if r.state == nil {
		var none State
		for out.step = 0; out.step < len(c.Rows) && len(out.rows) < enoughRows; out.step++ {
			r.Process(r.events[out.step], out, &none)
		}
	} else {
		r.runSteps(c)
	}
	if row, err := r.out.write(r.columns, rowsOf(out.rows)); err != nil {
		out.step = int(out.origins[row])
		return err
	}
	c.Out, c.Origins, c.Requests = r.columns, out.origins, out.requests
	return nil
}

func (r *runner[In, Out, State]) runSteps(c *kernel.Call) {
	r.calls++
	out, measured := &r.collector, r.state.measure != nil
	for out.step = 0; out.step < len(c.Rows) && c.Times[out.step] < out.stop && len(out.rows) < enoughRows; out.step++ {
		slot := c.Slots[out.step]
		state := r.stateOf(slot)
		switch row := c.Rows[out.step]; {
		case row >= 0:
			r.Process(r.events[out.step], out, state)
		case row == kernel.Close:
			if r.OnClose != nil {
				r.OnClose(out, state)
			}
			out.cleared = false
			r.Free(slot)
			continue
		case row == kernel.Timer && r.clearedIn[slot] != r.calls:
			r.OnTimer(out, state)
		}
		if out.cleared {
			r.Free(slot)
			if out.cleared = false; out.timers {
				r.clearedIn[slot] = r.calls
			}
			out.requests = append(out.requests, kernel.Request{Step: int32(out.step), Kind: kernel.Clear})
		} else if measured {
			if r.sizes[slot].wait--; r.sizes[slot].wait < 0 {
				r.measure(slot)
			}
		}
	}
}

func (r *runner[In, Out, State]) stateOf(slot int32) *State {
	if int(slot) >= len(r.states) {
		r.grow(int(slot) + 1 - len(r.states))
	}
	return &r.states[slot]
}

func (r *runner[In, Out, State]) grow(by int) {
	if r.states = append(r.states, make([]State, by)...); r.state.measure != nil {
		r.sizes = append(r.sizes, make([]size, by)...)
	}
	if r.OnTimer != nil {
		r.clearedIn = append(r.clearedIn, make([]uint32, by)...)
	}
}

// measure pauses for longer as a key ages, and for as many steps as it took work.
func (r *runner[In, Out, State]) measure(slot int32) {
	const longestPause = 32
	r.gauge.work = 0
	own, bytes := &r.sizes[slot], r.state.measure(&r.gauge, unsafe.Pointer(&r.states[slot]))
	r.held += bytes - own.bytes
	own.bytes, own.pause = bytes, min(2*own.pause+1, longestPause)
	own.wait = max(own.pause-1, int32(min(r.gauge.work, math.MaxInt32)))
}

func (r *runner[In, Out, State]) Encode(to []byte, slot int32) (_ []byte, err error) {
	defer catch(&err)
	r.encoder = encoder{bytes: to}
	r.state.encode(&r.encoder, unsafe.Pointer(r.stateOf(slot)))
	to, r.encoder.bytes = r.encoder.bytes, nil
	return to, r.encoder.err
}

func (r *runner[In, Out, State]) Decode(slot int32, data []byte) (err error) {
	defer catch(&err)
	state, d := r.stateOf(slot), decoder{rest: data}
	r.Free(slot)
	if r.state.decode(&d, unsafe.Pointer(state)); len(d.rest) > 0 {
		d.fail(errMalformed)
	}
	if d.err == nil && r.state.measure != nil {
		r.measure(slot)
	}
	return d.err
}

func (r *runner[In, Out, State]) Free(slot int32) {
	if int(slot) < len(r.states) {
		clear(r.states[slot : slot+1])
	}
	if int(slot) < len(r.sizes) {
		r.held -= r.sizes[slot].bytes
		r.sizes[slot] = size{}
	}
}

func (r *runner[In, Out, State]) Bytes() int {
	return r.held + len(r.states)*int(rowsOf(r.states).size) + len(r.sizes)*int(unsafe.Sizeof(size{})) + 4*len(r.clearedIn)
}

func (r *runner[In, Out, State]) Close() {}

// catch turns a panic into an error that has the stack of the user's code.
func catch(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	frame, more := frames.Next()
	own := strings.TrimSuffix(frame.Function, "catch")
	var stack strings.Builder
	for more {
		if frame, more = frames.Next(); strings.HasPrefix(frame.Function, own+"(*runner[") {
			break
		}
		if !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, own) {
			fmt.Fprintf(&stack, "\n  %s (%s:%d)", frame.Function, frame.File, frame.Line)
		}
	}
	*err = fmt.Errorf("panic: %v%s", cause, stack.String())
}

func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/4)
	}
	return s[:n]
}
