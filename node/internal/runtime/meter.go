package runtime

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/weir-stream/weir/internal/batch"
)

// gauge is a float64 that one goroutine writes and any may read.
type gauge struct{ bits atomic.Uint64 }

func (g *gauge) set(v float64) { g.bits.Store(math.Float64bits(v)) }
func (g *gauge) get() float64  { return math.Float64frombits(g.bits.Load()) }

// meter estimates what one more row costs, from the time that batches take.
type meter struct {
	seconds, rows float64
	perRow        gauge
	// strict says that no batch counts as an outlier.
	strict bool
}

// observe records a batch and returns the seconds to charge for it.
func (m *meter) observe(took time.Duration, rows int) float64 {
	const (
		memory = 0.98
		// A batch that takes this many times the usual was most likely preempted.
		outlier      = 3
		callOverhead = 20e-6
	)
	if rows == 0 {
		return 0
	}
	seconds := took.Seconds()
	if m.rows > 0 && !m.strict {
		seconds = min(seconds, outlier*m.perRow.get()*float64(rows)+callOverhead)
	}
	m.seconds = memory*m.seconds + seconds
	m.rows = memory*m.rows + float64(rows)
	m.perRow.set(m.seconds / m.rows)
	return seconds
}

// cost returns the seconds that a row takes, or a guess before the first batch.
func (m *meter) cost() float64 {
	const guess = 20e-9
	if perRow := m.perRow.get(); perRow > 0 {
		return perRow
	}
	return guess
}

// arrivalRate measures rows a second by their arrival times, so that a backlog
// being built up or worked off does not distort it.
type arrivalRate struct {
	since     batch.Time
	rows      int64
	perSecond gauge
	// seen is when the latest rows of a followed file were found.
	seen batch.Time
}

// found counts rows of a followed file. They came at some time before they were seen, and
// may take many blocks, so a period can end only where rows of a later look begin.
func (a *arrivalRate) found(rows int64, seen batch.Time, canWait bool) {
	if seen > a.seen && a.seen > a.since || canWait {
		a.observe(0, a.seen, canWait)
	}
	a.rows, a.seen = a.rows+rows, seen
}

func (a *arrivalRate) observe(rows int64, through batch.Time, canWait bool) {
	const period, longestSilence, smoothing = 100 * batch.Millisecond, 2 * batch.Second, 0.5
	if a.since == 0 || canWait || through < a.since {
		a.since, a.rows = through, 0
		return
	}
	a.rows += rows
	elapsed := between(a.since, through)
	// Rows that come in bursts are spread over the silence before each.
	if elapsed < period || a.rows == 0 && elapsed < longestSilence {
		return
	}
	rate := float64(a.rows) / elapsed.Seconds()
	// Jitter is smoothed, but a step in load counts at once.
	if old := a.perSecond.get(); old > 0 && rate > old/2 && rate < 2*old {
		rate = old + smoothing*(rate-old)
	}
	a.perSecond.set(rate)
	a.since, a.rows = through, 0
}
