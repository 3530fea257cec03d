package runtime

import (
	"cmp"

	"github.com/weir-stream/weir/internal/batch"
)

// claim is what the controller needs to know of a query's keyed operators, in cores.
type claim struct {
	// unseen is the demand that it cannot measure itself, and movable all that siblings could meet.
	unseen, movable float64
	// used is what they take on each sibling.
	used       []seat
	bottleneck string
	// lag is how long rows have waited for them, if they are behind.
	lag batch.Duration
}

func (r *rescaler) claim() (c claim) {
	if r.load.behind && r.load.saturated {
		c.lag = r.load.lag
	}
	// Operators that take turns hold their seats while they wait for each other.
	// A second's CPU swings too much for a node to be asked for by it, so a heavy query claims them in every survey.
	const heavy = 0.55
	held, pressed := 0.0, r.load.saturated || r.cores() > heavy*r.seatCores()
	for i := range r.operators {
		o := &r.operators[i]
		hosts, vacate := o.hosts()
		if c.bottleneck = cmp.Or(c.bottleneck, o.bottleneck); len(hosts) == 0 && !vacate && !pressed || r.load.finite || o.trueRate() == 0 {
			continue
		}
		demand := o.offered(r.load) / o.trueRate()
		if r.query.shedsAtHome() {
			c.unseen += demand * (1 - o.shareAt(nil))
		} else {
			c.unseen += max(0, demand-o.usedAt(nil))
		}
		if !o.stats.Indivisible && o.bottleneck == "" && r.query.durable() && (len(hosts) > 0 || o.repays(2)) {
			if c.movable += demand; r.haste(o) > 1 {
				held = max(held, turnSeats*r.seatCores(), demand*r.haste(o))
			}
		}
		for _, s := range hosts {
			c.used = append(c.used, seat{s, o.usedAt(s)})
		}
	}
	idle := max(0, held-c.movable)
	c.unseen, c.movable = c.unseen+idle, c.movable+idle
	return c
}

func (e *Engine) setClaim(q *Query, c claim) {
	had, has := q.claiming, c.unseen > 0 || c.movable > 0 || c.used != nil || c.bottleneck != "" || c.lag > 0
	if q.claiming = has; !had && !has {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.claims[q] = c; !has {
		delete(e.claims, q)
	}
}

// weighInstances adds keyed operators to the round's demand, and notes what they leave of each sibling's offer.
// Their rows cost the round only what they cost here, so the cores that they borrow need no other account.
func (c *Controller) weighInstances(siblings []*Sibling) {
	used := map[*Sibling]float64{}
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	for _, each := range c.engine.claims {
		c.demand.all, c.demand.movable = c.demand.all+each.unseen, c.demand.movable+each.movable
		c.demand.hotKey, c.demand.backlog = max(c.demand.hotKey, each.bottleneck), max(c.demand.backlog, each.lag)
		c.demand.merging = c.demand.merging || each.lag > 0
		for _, s := range each.used {
			used[s.at] += s.cores
		}
	}
	for _, s := range siblings {
		s.lodging.used.set(used[s])
	}
}
