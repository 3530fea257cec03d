package runtime

import (
	"math"
	"time"

	"github.com/weir-stream/weir/internal/machine"
)

// takeTurn steps a feed. If that is a capped guest's, and its rows cannot be shed,
// it first waits until the guest can pay. The caller holds f.stepping.
func (f *feed) takeTurn() (pause time.Duration) {
	g := f.guest
	if !g.isCapped() || f.urgency() == sheddable {
		return f.stepAndNote()
	}
	f.stepping.Unlock()
	paid := g.await(f.engine)
	if f.stepping.Lock(); paid {
		defer func() { <-g.turn }()
	}
	switch {
	case f.over || !f.adopt():
		return 0
	case !paid:
		// Its homes must go on hearing from it.
		f.hungry.Store(f.backlog || f.live)
		f.settle(&wave{now: now(), held: true})
		return 0
	}
	began, cpu, booked := time.Now(), machine.CPUTime(), f.booked
	pause = f.stepAndNote()
	// As in a worker, time in which the whole process was kept from the CPU does not count.
	const mostUnclaimed = 20 * time.Millisecond
	g.unclaimed = min(g.unclaimed, mostUnclaimed) + machine.CPUTime() - cpu
	took := min(max(time.Since(began), time.Duration((f.booked-booked)*1e9)), g.unclaimed)
	g.unclaimed, g.balance = g.unclaimed-took, g.balance-took.Seconds()
	return pause
}

func (f *feed) stepAndNote() (pause time.Duration) {
	pause = f.step(math.MaxInt64)
	f.hungry.Store(f.backlog && !f.held.Load() && f.urgency() != sheddable)
	return pause
}

// await takes the guest's turn once it is out of debt, or gives up in time for a heartbeat.
func (g *Guest) await(e *Engine) (paid bool) {
	const savings = 0.25 // seconds
	patience := time.NewTimer(dormantTick)
	defer patience.Stop()
	select {
	case g.turn <- struct{}{}:
	case <-patience.C:
		return false
	case <-e.ctx.Done():
		return false
	}
	for e.ctx.Err() == nil {
		pace := g.pace.get()
		g.balance, g.paidAt = min(g.balance+pace*time.Since(g.paidAt).Seconds(), pace*savings), time.Now()
		if g.balance >= 0 || !g.isCapped() {
			// A guest's rows never come before the node's own.
			e.budget.admit(e.ctx, sheddable)
			return true
		}
		g.Curb(CurbCPU)
		select {
		case <-time.After(min(time.Duration(-g.balance/pace*1e9)+time.Millisecond, RoundPeriod)):
		case <-patience.C:
			<-g.turn
			return false
		}
	}
	<-g.turn
	return false
}
