package runtime

import (
	"math"
	"time"

	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/shedding"
)

const (
	// fragmentCost is the cores that a fragment is taken to cost before any row: its waves, markers and reports.
	fragmentCost = 1e-4
	// A guest may always run leastRoom fragments, and those that can wait at leastPace cores.
	leastRoom = 16
	leastPace = 0.002
	// crowdedRounds is how long a guest may have more fragments than it can pay for.
	crowdedRounds = 8
)

// tally is what a controller knows of one guest.
type tally struct {
	// place is as in shedding.Query, and fragments counts its cursors. Both are of this round.
	place, fragments int
	// sheddable is the cores that go to the rows which it keeps, where it could keep fewer.
	sheddable float64
	// least is what its rows would take at the lowest keep rate that there is.
	least float64
	// top is its highest keep rate so far at table.
	top   float64
	table int

	nanos, chores int64
	choreCores    float64
	crowdedFor    int
}

// observeGuests gives each guest with cursors a place in the round, if there are caps. The caller holds engine.mu.
func (c *Controller) observeGuests() {
	const smoothing = 0.1
	e, r := c.engine, &c.round
	r.Guests, r.Caps, r.Waiting, c.guests = r.Guests[:0], e.guestLimits.Caps, false, c.guests[:0]
	for _, g := range e.guests {
		g.tally.place, g.tally.fragments = 0, 0
	}
	for _, f := range e.feeds {
		for _, cursor := range f.members {
			switch g := cursor.spec.Guest; {
			case cursor.stopped.Load():
			case g == nil:
				r.Waiting = r.Waiting || f.hungry.Load()
			case e.guestLimits.capped():
				if g.tally.place == 0 {
					r.Guests, c.guests = append(r.Guests, shedding.Guest{}), append(c.guests, g)
					g.tally.place = len(r.Guests)
				}
				r.Guests[g.tally.place-1].Waiting = r.Guests[g.tally.place-1].Waiting || f.hungry.Load()
				fallthrough
			default:
				g.tally.fragments++
			}
		}
	}
	elapsed := time.Since(c.steppedAt)
	gain := 1 - math.Pow(1-smoothing, float64(elapsed)/float64(RoundPeriod))
	for _, g := range e.guests {
		t, nanos, chores := &g.tally, g.nanos.Load(), g.chores.Load()
		t.choreCores += gain * (float64(chores-t.chores)/float64(elapsed+1) - t.choreCores)
		fixed := t.choreCores + fragmentCost*float64(t.fragments)
		g.cores.set(g.cores.get() + gain*(fixed+float64(nanos-t.nanos)/float64(elapsed+1)-g.cores.get()))
		if t.nanos, t.chores = nanos, chores; t.place > 0 {
			r.Guests[t.place-1].Fixed = fixed
		} else {
			g.limit(e)
			g.earn(g.pace.get(), elapsed)
		}
	}
}

// earn adds to the guest's credit, of which it can save a second's worth.
func (g *Guest) earn(cores float64, elapsed time.Duration) {
	// Keep rates aim at the whole allowance, and their noise alone should skip no rows.
	const slack = 1.1
	cores *= slack
	most := cores * float64(time.Second)
	g.credit.Add(int64(min(cores*float64(elapsed), most-float64(g.credit.Load()))))
}

func (g *Guest) place() int {
	if g == nil {
		return 0
	}
	return g.tally.place
}

// applyGuests gives each guest what the round leaves for its feeds that can wait, and for its fragments.
func (c *Controller) applyGuests(elapsed time.Duration) {
	// Some of a crowded guest's allowance is left for rows.
	const mostFixed = 0.8
	r := &c.round
	if len(c.guests) == 0 {
		return
	}
	for _, g := range c.guests {
		g.tally.sheddable, g.tally.least, g.tally.table = 0, 0, -1
	}
	wanted := r.Waiting
	for _, p := range r.Points {
		wanted = wanted || r.Queries[p.Query].Guest == 0 && isShedding(p)
		if q := &r.Queries[p.Query]; q.Guest > 0 && !q.Exact {
			t := &c.guests[q.Guest-1].tally
			if t.table != p.Table {
				t.table, t.top = p.Table, 0
			}
			t.sheddable += p.Cost*p.Keep + r.Tables[p.Table].Decode*max(0, p.Keep-t.top)
			t.top, t.least = max(t.top, p.Keep), t.least+p.Cost*shed.Rate(1).Fraction()
		}
	}
	// Paced feeds pay in CPU time. A node that wants all that it can get shows how much of that there is.
	scale := 1.0
	if cpu, _ := c.capacity.over(2 * time.Second); wanted && r.Budget > 0 {
		scale = min(1, max(0, cpu-max(0, c.capacity.fixed))/r.Budget)
	}
	for i, g := range c.guests {
		t, decided := &g.tally, r.Guests[i]
		g.pace.set(max(leastPace, scale*(decided.Allowance-decided.Fixed-t.sheddable)))
		g.earn(max(leastPace, decided.Allowance-decided.Fixed), elapsed)
		each := fragmentCost + t.least/float64(t.fragments)
		room := max(leastRoom, int(min(mostFixed*decided.Allowance/each, math.MaxInt32)))
		if t.crowdedFor++; t.fragments <= room {
			t.crowdedFor = 0
		}
		g.room.Store(int64(room))
		if g.crowded.Store(t.crowdedFor > crowdedRounds); decided.Capped {
			g.Curb(CurbCPU)
		}
	}
}

// lasting returns the cores that guests may fill for good, and so leave the node able to work off a backlog.
func (c *capacity) lasting(borrowed float64) float64 {
	const usable = 0.95
	return usable * (c.budget - c.fixed + borrowed)
}
