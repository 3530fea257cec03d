package runtime

import (
	"math"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

// throttle puts a ceiling on a cursor's keep rate when its edge cannot carry the
// output, whether the link, the home or the sink is to blame. It matches the rate
// to what the edge drains, less or more as needed to hold a short queue.
type throttle struct {
	// ceiling is 1 while the edge keeps up.
	ceiling float64
	// stalled says that rows are so far behind that none should be added.
	stalled bool

	at   batch.Time
	made int64
	// bytes were produced in keptSeconds: time, weighted by the keep rate. Both fade.
	bytes, keptSeconds float64
}

// step takes the edge's state and the keep rate since the last step.
func (t *throttle) step(at batch.Time, edge flow, keep float64, options plan.Options) {
	const (
		period    = 100 * batch.Millisecond
		fading    = 0.9
		growth    = 1.5
		smoothing = 0.3
		lowest    = 1e-5
		// The shares of max_lag at which the queue is held, and at which rows are no longer added.
		target, stall = 0.1, 0.5
	)
	maxLag := options.MaxLag.Seconds()
	queue := edge.delay.Seconds() - min(edge.quickest.Seconds(), maxLag/4)
	t.stalled = queue > stall*maxLag
	elapsed := between(t.at, at)
	if elapsed < period {
		return
	}
	if t.at != 0 {
		t.bytes = fading*t.bytes + float64(edge.made-t.made)
		t.keptSeconds = fading*t.keptSeconds + keep*elapsed.Seconds()
	}
	t.at, t.made = at, edge.made

	switch {
	case t.ceiling == 1 && queue < 2*target*maxLag, t.bytes == 0:
	case edge.delay == 0:
		t.ceiling = min(1, t.ceiling*growth)
	default:
		// An edge that keeps less tolerates a longer queue, which pulls those on one link together.
		tolerated := target * maxLag * min(max(1+0.4*math.Log(options.Weight/t.ceiling), 0.5), 3.5)
		sustainable := edge.drainRate / (t.bytes / t.keptSeconds)
		wanted := sustainable * max(0.25, 1-(queue-tolerated)/(maxLag/4))
		if wanted > t.ceiling/2 {
			wanted = t.ceiling + smoothing*(wanted-t.ceiling)
		}
		t.ceiling = min(max(wanted, lowest), t.ceiling*growth, 1)
	}
}
