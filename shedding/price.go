package shedding

import "math"

// Changing these calls for a run of the simulator's experiments.
const (
	leaning      = 0.25 // how hard a query leans away from its dearer points
	maxExcess    = 5    // bounds the effect of a false report
	looseness    = 1.05 // a point within this factor of its floor rests on it
	restingShare = 0.3  // a resting point seldom moves, so the loose ones close more of a gap

	priceGain = 1     // the share of its distance from its neighbours' that a price closes
	priceLeak = 0.001 // only differences matter, so this keeps prices near a newcomer's 0
	maxPrice  = 100
	stallGain = 0.5 // the share of the worst stall that a price closes
	stallBand = 0.1 // a query this near its target is not stalled

	blamePower = 3    // how sharply decoding is charged to a table's highest keep rates
	blameGain  = 0.2  // how fast that charge becomes lasting
	blameLeak  = 0.08 // and how fast it is forgiven
	maxBlame   = 12   // a log weight further below 0 is as good as none
)

// prices tells a query where its SIC is cheapest. A point's dearness is the log
// of its cost for a unit of SIC, plus the log price of this node's CPU. At the
// optimum, all of a query's loose points are equally dear.
type prices struct {
	price  float64
	costs  []float64 // for each point, its dearness without the price
	blames []float64 // for each table, the sum over its points
}

func (c *prices) dear(point int) float64 { return c.costs[point] + c.price }

func loose(p *Point, floor float64) bool { return p.Keep > looseness*floor && p.Keep < p.Ceiling }

// survey finds each point's dearness, and each query's loose points.
func (c *prices) survey(r *Round, views []view, floors []float64) {
	c.blame(r)
	for i := range r.Points {
		p := &r.Points[i]
		cost := p.Cost
		if sum := c.blames[p.Table]; sum > 0 {
			cost += r.Tables[p.Table].Decode * c.costs[i] / sum
		}
		c.costs[i] = math.Log(max(cost, tiny) / p.Worth)
		if loose(p, floors[i]) {
			views[p.Query].own.Loose++
			views[p.Query].own.Dear += c.dear(i)
		}
	}
}

// blame leaves in costs each point's weight in its table's decoding. At the
// optimum the points with the highest keep rate share all of it, in whatever
// parts keep them level; the lasting weights find those parts, as in the
// exponential method of multipliers.
func (c *prices) blame(r *Round) {
	c.costs, c.blames = resized(c.costs, len(r.Points)), resized(c.blames, len(r.Tables))
	clear(c.costs)
	clear(c.blames)
	tops := r.clearedTops()
	for i := range r.Points {
		p := &r.Points[i]
		tops[p.Table] = max(tops[p.Table], p.Keep)
	}
	for i := range r.Points {
		p := &r.Points[i]
		if r.Tables[p.Table].Decode == 0 {
			continue
		}
		now := blamePower * math.Log(p.Keep/tops[p.Table])
		p.Memo[memoBlame] = clamp((1-blameLeak)*p.Memo[memoBlame]+blameGain*now, -maxBlame, 0)
		if blame := now + p.Memo[memoBlame]; blame > -maxBlame {
			c.costs[i] = math.Exp(blame)
			c.blames[p.Table] += c.costs[i]
		}
	}
}

// lean sets the factor on each point's target, and moves the price. It is given
// the level of the last round.
func (c *prices) lean(r *Round, views []view, level float64, floors, leans []float64) {
	// The price changes a point's excess only as far as its query is loose elsewhere.
	var pull, leverage, stall float64
	for i := range r.Points {
		p := &r.Points[i]
		v := &views[p.Query]
		n := float64(v.own.Loose + v.others.Loose)
		if n == 0 {
			continue
		}
		excess := clamp(c.dear(i)-(v.own.Dear+v.others.Dear)/n, -maxExcess, maxExcess)
		leans[i] = nearExp(-leaning * excess)
		if v.others.Loose == 0 {
			continue
		}
		if loose(p, floors[i]) {
			pull += v.gain * excess
			leverage += float64(v.others.Loose) / n
			continue
		}
		q := &r.Queries[p.Query]
		if s := v.gain * stalled(p, excess, v.sic, max(level*q.Weight, q.MinSIC)); math.Abs(s) > math.Abs(stall) {
			stall = s
		}
	}
	c.price = clamp((1-priceLeak)*c.price-priceGain*pull/max(leverage, 1)-stallGain*stall, -maxPrice, maxPrice)
}

// stalled returns how much of a resting point's excess is surely wrong: it rests
// on its floor though its query is below this node's target, or on its ceiling
// though the query is above. Without this, a node that shares no loose query with
// another would never learn that its price is off.
func stalled(p *Point, excess, sic, target float64) float64 {
	gap := (target - sic) / max(target, sic, tiny)
	if p.Keep < p.Ceiling {
		return max(0, min((gap-stallBand)/leaning, excess))
	}
	return min(0, max((gap+stallBand)/leaning, excess))
}

// nearExp is within 1% of e to the x for x between ±1.25, and several times faster.
func nearExp(x float64) float64 { return (12 + x*(x+6)) / (12 + x*(x-6)) }

// publish puts the loose points into the parts.
func (c *prices) publish(r *Round, floors []float64) {
	for i := range r.Points {
		if p := &r.Points[i]; loose(p, floors[i]) {
			part := &r.Queries[p.Query].Part
			part.Loose++
			part.Dear += c.dear(i)
		}
	}
}
