package op

import (
	"fmt"
	"time"

	"github.com/weir-stream/weir/internal/kernel"
)

// maxEmitted bounds the rows, and the changes to timers, that wait for a function to return.
const maxEmitted = 1 << 22

// Collector takes an operator's results, and tells it about the call that it is in.
type Collector[Out any] struct {
	rows     []Out
	origins  []int32
	requests []kernel.Request

	call *kernel.Call
	step int
	// stop is the earliest time of a timer that has changed in this call.
	stop    int64
	cleared bool

	window           int64
	stateful, timers bool
	// emitter is Emit as a map function takes it, made once.
	emitter any
}

// Emit adds a row to the results. It has the call's time and weight.
func (c *Collector[Out]) Emit(row Out) {
	if len(c.rows) >= maxEmitted {
		overflow("emitted rows")
	}
	c.rows = append(c.rows, row)
	c.origins = append(c.origins, int32(c.step))
}

func overflow(what string) { panic(fmt.Sprintf("one call has over %d %s", maxEmitted, what)) }

// Time returns the time of the event or of the timer, or the end of the window that is closing, in UTC.
func (c *Collector[Out]) Time() time.Time { return timeOf(c.call.Times[c.step]) }

func timeOf(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

// Window returns the bounds of a tumbling operator's window, and otherwise zero times.
func (c *Collector[Out]) Window() (start, end time.Time) {
	if c.window == 0 {
		return start, end
	}
	now := c.call.Times[c.step]
	if c.call.Rows[c.step] == kernel.Close {
		now--
	}
	first := now - (now%c.window+c.window)%c.window
	return timeOf(first), timeOf(first + c.window)
}

// Weight returns how many events, or keys, this one stands for: 1 unless the query
// is shedding. Results inherit it, so there is no need to scale them. It is 0 in
// OnTimer and OnClose if the key may have lost events, and results are then dropped.
func (c *Collector[Out]) Weight() float64 { return c.call.Weights[c.step] }

// SetTimer has OnTimer called for this key when event time reaches at. A key has
// at most one timer for each microsecond. A time that is not after [Collector.Time]
// stands for the next microsecond, and one at or after the end of a window is ignored.
//
// When the input ends, the timers that are still set fire, and can set no more.
func (c *Collector[Out]) SetTimer(at time.Time) {
	if !c.timers {
		panic("SetTimer needs a Keyed operator that has OnTimer")
	}
	c.ask(kernel.SetTimer, max(at.UnixMicro(), c.call.Times[c.step]+1))
}

// CancelTimer removes this key's timer for a time, if it has one.
func (c *Collector[Out]) CancelTimer(at time.Time) {
	// In order of time, an earlier timer has fired already.
	if micros := at.UnixMicro(); c.timers && (micros > c.call.Times[c.step] || !c.call.InOrder) {
		c.ask(kernel.CancelTimer, micros)
	}
}

func (c *Collector[Out]) ask(kind uint8, at int64) {
	if len(c.requests) >= maxEmitted {
		overflow("changes to timers")
	}
	if c.requests = append(c.requests, kernel.Request{Step: int32(c.step), Kind: kind, At: at}); c.call.InOrder {
		c.stop = min(c.stop, at)
	}
}

// Clear forgets the key, with its state and its timers, when the function returns.
// Without a window, nothing else ever frees a key. With one, OnClose is still called.
func (c *Collector[Out]) Clear() { c.cleared = c.stateful }
