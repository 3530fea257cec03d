package shedding

import "math"

const (
	leaning   = 0.3  // how hard a query leans away from its dearer points
	priceGain = 0.5  // the share of the mean excess that the price sheds in a round
	maxExcess = 5    // bounds the effect of a false report
	maxPrice  = 100  // keeps dearness within what a Part can carry
	looseness = 1.05 // a point within this factor of its floor rests on it
)

// prices tells a query where its SIC is cheapest. A point's dearness is the log
// of its cost for a unit of SIC, plus the log price of this node's CPU. At the
// optimum, all of a query's loose points are equally dear.
type prices struct {
	price float64
	own   []Part // for each query, its loose points here
}

func (c *prices) dear(p *Point) float64 { return math.Log(max(p.Cost, tiny)/p.Worth) + c.price }

func loose(p *Point, floor float64) bool { return p.Keep > looseness*floor && p.Keep < p.Ceiling }

// lean sets the factor on each point's target, and moves the price.
func (c *prices) lean(r *Round, views []view, floors, leans []float64) {
	c.own = resized(c.own, len(r.Queries))
	clear(c.own)
	for i := range r.Points {
		if p := &r.Points[i]; loose(p, floors[i]) {
			c.own[p.Query].Loose++
			c.own[p.Query].Dear += c.dear(p)
		}
	}
	var pull, count float64
	for i := range r.Points {
		p := &r.Points[i]
		v, own := &views[p.Query], &c.own[p.Query]
		n := own.Loose + v.others.Loose
		if n == 0 {
			continue
		}
		excess := clamp(c.dear(p)-(own.Dear+v.others.Dear)/float64(n), -maxExcess, maxExcess)
		leans[i] = math.Exp(-leaning * excess)
		if loose(p, floors[i]) {
			pull += v.gain * excess
			count++
		}
	}
	if count > 0 {
		c.price = clamp(c.price-priceGain*pull/count, -maxPrice, maxPrice)
	}
}

// publish puts the loose points into the parts.
func (c *prices) publish(r *Round, floors []float64) {
	for i := range r.Points {
		if p := &r.Points[i]; loose(p, floors[i]) {
			part := &r.Queries[p.Query].Part
			part.Loose++
			part.Dear += c.dear(p)
		}
	}
}
