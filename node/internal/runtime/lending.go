package runtime

import (
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
)

// demand is what a node's live input asks of it in one round. Costs are in cores.
type demand struct {
	// all is the cost of keeping every row, and portable the part that siblings could take.
	all, portable float64
	// inevitable is the part that goes to decoding for keyed feeds, which shedding does not save.
	inevitable float64
	// atPresentRates is the cost of the rows that are being kept.
	atPresentRates float64
	// offered and kept are rows a second, summed over cursors.
	offered, kept float64
	// backlog is how far behind the furthest feed is.
	backlog batch.Duration
	// movable is the part that keyed operators could take to siblings, and hotKey why one cannot.
	movable float64
	hotKey  string
	// blocked says that some edge cannot carry its output.
	blocked bool
	// merging says that some query is behind for the work of its keyed operators.
	merging bool
}

// weigh adds a feed to the round's demand. cost is that of keeping one row for all its cursors, and kept at their rates.
func (c *Controller) weigh(f *feed, rate, cost, kept float64) {
	// Sending a row must save more than it costs, and leave the CPU for sending the next.
	const leastGain, mostShipping, forgetting = 2, 0.5, 0.98
	shipping, budget := f.shippingCost(), c.capacity.budget
	if cpu, rows := c.capacity.over(recently.Std()); rows > cpu && cpu > 0 {
		// Costs are by the clock, which a busy machine stretches.
		budget *= rows / cpu
	}
	portable := f.live && !f.table.Traits().Partitioned && f.table.key != "" && cost > leastGain*shipping && rate*shipping < mostShipping*budget
	f.keptCost.set(kept)
	c.demand.all, c.demand.atPresentRates = c.demand.all+rate*cost, c.demand.atPresentRates+rate*kept
	if f.portable.Store(portable); portable {
		c.demand.portable += rate * cost
	} else {
		f.packing.set(forgetting * f.packing.get())
	}
	c.demand.backlog = max(c.demand.backlog, batch.Duration(f.lag.Load()))
}

// borrow decides what goes to which sibling, and returns the cores that they add.
func (c *Controller) borrow(siblings []*Sibling) (extra float64) {
	const (
		// A node keeps work up to this share of what it has, and spreads what is more. Spreading
		// costs CPU, so a lower share would make a load that fits one node seem to need two.
		comfort = 0.75
		// A wave takes about this long when all are busy, and at most twice as long.
		waveTime = 150 * batch.Millisecond
	)
	d, own := c.demand, max(c.capacity.budget-c.capacity.fixed-c.lent, c.capacity.budget/20)
	plan, offered := &sharing{}, 0.0
	for _, s := range siblings {
		if cores := s.offer() - s.lodging.used.get(); cores > 0 {
			plan.siblings, plan.fractions, offered = append(plan.siblings, s), append(plan.fractions, cores), offered+cores
		}
	}
	extra = min(offered, d.portable)
	kept := min(d.all, own+extra)
	away := min(d.all-comfort*own, kept*offered/(own+offered), extra)
	if away <= 0 {
		c.engine.sharing.Store(nil)
		return extra
	}
	for i := range plan.fractions {
		plan.fractions[i] *= min(1, away/(d.portable*kept/d.all)) / offered
	}
	// Rows that cannot be shed make a wave dearer, so it takes fewer of them.
	plan.span = batch.Duration(float64(waveTime) * min(2, (own+extra)/max(d.atPresentRates, 1e-9)))
	c.engine.sharing.Store(plan)
	return extra
}

// lend tells each sibling how many of this node's cores it may use. This node's own tables come first.
func (c *Controller) lend(siblings []*Sibling, elapsed time.Duration) {
	const usable, smoothing, leastChange = 0.95, 0.3, 0.02
	budget, borrowers := c.capacity.budget, 0.0
	c.lent = 0
	for _, s := range siblings {
		nanos := s.nanos.Load()
		s.lent += smoothing * (float64(nanos-s.lastNanos)/float64(elapsed+1) - s.lent)
		if s.lastNanos, c.lent = nanos, c.lent+s.lent; s.lent > leastChange*budget {
			borrowers++
		}
	}
	free := usable*budget - c.capacity.fixed - c.demand.all - c.lent
	for _, s := range siblings {
		grant := s.lent + free/max(1, borrowers)
		if c.resting || grant < 2*leastChange*budget {
			grant = 0
		}
		if change := grant - s.granted; change > leastChange*budget || change < -leastChange*budget {
			s.granted = grant
			s.send(wire.AppendFloat([]byte{offerKind}, grant))
		}
	}
}

// Rest says whether this node is to lend nothing to its siblings.
func (c *Controller) Rest(resting bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if resting != c.resting {
		c.resting = resting
		c.engine.resting.Store(resting)
		c.engine.lastRows.Store(int64(now()))
	}
}

// bottleneck names a limit that more nodes would not lift, if there is one.
func (c *Controller) bottleneck() string {
	const most = 0.7
	d, budget := c.demand, c.capacity.budget
	switch {
	case d.blocked && d.hotKey == "" && !d.merging:
		return "a sink or a link takes results more slowly than they come"
	case !d.blocked && !c.capacity.overloaded && d.backlog < batch.Second:
		return ""
	case d.hotKey != "":
		return d.hotKey
	case d.all-d.portable-d.movable > budget-c.capacity.fixed:
		return "one node is overloaded by merging raw rows, or by rows that cost more to send than to read"
	case c.capacity.fixed > most*budget && c.engine.sharing.Load() != nil:
		return "one node spends its CPU on handing out rows and merging results"
	default:
		return ""
	}
}
