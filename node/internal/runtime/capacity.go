package runtime

import (
	"math"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/batch"
)

// usage is the process's running totals at the end of a round.
type usage struct {
	at time.Time
	// cpu is all of it, and rows the part that grows with the rows kept.
	cpu, rows time.Duration
}

// capacity works out the cores that are left for live rows. It starts from the
// budget, takes off what was measured to go elsewhere, and corrects the rest
// from the backlog, so that a busy machine sheds more rather than falls behind.
type capacity struct {
	budget float64
	// rounds holds the last ten seconds.
	rounds []usage
	// fixed is the cores that shedding cannot save.
	fixed float64
	// trim is the share of the budget that the node turns out to get.
	trim float64
	// overloaded holds from when the backlog gets too long until all fits again.
	overloaded bool
}

func (c *capacity) record(u usage) {
	const smoothing = 0.25
	c.rounds = append(c.rounds, u)
	c.rounds = slices.Delete(c.rounds, 0, c.firstOf(recently.Std()))
	// Windows close once a second, so a shorter view would see the fixed cost swing.
	cpu, rows := c.over(time.Second)
	c.fixed += smoothing * (min(cpu-rows, c.budget*0.9) - c.fixed)
}

// firstOf returns the index of the round that ended about a period before the last.
func (c *capacity) firstOf(period time.Duration) int {
	first := len(c.rounds) - 1
	for first > 0 && c.rounds[len(c.rounds)-1].at.Sub(c.rounds[first].at) < period-RoundPeriod/2 {
		first--
	}
	return first
}

// over returns the mean cores used in the last period, by the kinds in usage.
func (c *capacity) over(period time.Duration) (cpu, rows float64) {
	if len(c.rounds) < 2 {
		return 0, 0
	}
	first, last := c.rounds[c.firstOf(period)], c.rounds[len(c.rounds)-1]
	elapsed := float64(last.at.Sub(first.at) + 1)
	return float64(last.cpu-first.cpu) / elapsed, float64(last.rows-first.rows) / elapsed
}

// available returns the cores to share out, given how far behind the node is
// the least max_lag of its queries, and the cores that siblings lend it. It is
// infinite until shedding is needed, so that a burst which can be worked off in time loses nothing.
func (c *capacity) available(lag, maxLag batch.Duration, borrowed float64) float64 {
	const (
		// The shares of max_lag at which shedding starts, and at which the backlog is then held.
		threshold, target = 0.2, 0.075
		// trimGain, per second, is slow enough for the loop not to ring.
		trimGain     = 0.15
		trimRecovery = 0.2
	)
	if !c.overloaded && lag.Seconds() < threshold*maxLag.Seconds() {
		return math.Inf(1)
	}
	if !c.overloaded {
		c.overloaded, c.trim = true, 1
	}
	horizon := min(max(0.75*maxLag.Seconds(), 0.5), 10)
	excess := (lag.Seconds() - target*maxLag.Seconds()) / horizon
	excess = min(max(excess, -0.25), 0.75)
	c.trim = min(max(c.trim*math.Exp(-trimGain*excess*RoundPeriod.Seconds()), 0.02), 1.05)
	if lag == 0 && c.trim < 1 {
		// With no backlog at all, whatever took the CPU away has gone.
		c.trim += trimRecovery * (1 - c.trim)
	}
	return (c.budget - c.fixed + borrowed) * c.trim * (1 - excess)
}
