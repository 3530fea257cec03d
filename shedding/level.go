package shedding

import "math"

// patience over a report's age is the share of a gap that the federation closes
// in a round. Closing more, on old news, makes sites overshoot together.
const patience = 1.5

// A leveller moves every query towards one level of SIC ÷ weight, the highest
// that the node can afford. It is themis without prices, and fair with them.
type leveller struct {
	prices *prices
	fill   filler
	views  []view    // for each query
	floors []float64 // for each point
	leans  []float64 // for each point, the factor on its query's target
}

// A view is what a node believes about a query.
type view struct {
	others Part    // zero without a report
	sic    float64 // what today's keep rates imply, everywhere
	worth  float64 // of the points here
	points float64 // here
	gain   float64 // the share of its gap to close in this round
	step   float64 // the SIC that each point here adds for a unit of gap
}

func (l *leveller) Decide(r *Round) {
	if !l.fill.start(r) {
		l.fill.finish(r)
		return
	}
	l.observe(r)
	l.floors = r.Floors(l.floors[:0])
	l.leans = resized(l.leans, len(r.Points))
	for i := range l.leans {
		l.leans[i] = 1
	}
	if l.prices != nil {
		l.prices.lean(r, l.views, l.floors, l.leans)
	}
	if l.grantMinimums(r) && l.grantFloors(r) {
		l.aim(r, func(q *Query) float64 { return q.Weight })
		l.fill.raise(r, math.MaxFloat32)
	}
	l.fill.finish(r)
	if l.prices != nil {
		l.prices.publish(r, l.floors)
	}
}

func (l *leveller) observe(r *Round) {
	l.views = resized(l.views, len(r.Queries))
	clear(l.views)
	for i := range r.Points {
		p := &r.Points[i]
		v := &l.views[p.Query]
		v.sic += p.Worth * p.Keep
		v.worth += p.Worth
		v.points++
	}
	for i := range l.views {
		v, q := &l.views[i], &r.Queries[i]
		if v.points == 0 {
			continue
		}
		others, known := q.Others()
		v.others, v.gain = others, 1
		if !known {
			// Suppose that its other sources fare as these do.
			v.sic /= v.worth
			v.step = v.worth / v.points
			continue
		}
		v.sic += others.SIC
		if others.Points > 0 {
			v.gain = patience / max(q.Age, patience)
		}
		v.step = v.gain / (v.points + float64(others.Points))
	}
}

// aim has each point close its share of the gap between its query's SIC and
// level × target. Points whose query has no target stay where they are.
func (l *leveller) aim(r *Round, target func(*Query) float64) {
	for i := range r.Points {
		p := &r.Points[i]
		v := &l.views[p.Query]
		if t := target(&r.Queries[p.Query]); t > 0 {
			step := v.step / p.Worth
			l.fill.ramps[i].aim(p.Keep-step*v.sic, step*t*l.leans[i])
		} else {
			l.fill.ramps[i].aim(0, 0)
		}
	}
}

// grantMinimums serves every MinSIC, or the same share of each, and reports
// whether all were served.
func (l *leveller) grantMinimums(r *Round) bool {
	l.aim(r, func(q *Query) float64 { return q.MinSIC })
	return l.fill.raise(r, 1)
}

// grantFloors does the same for the floors.
func (l *leveller) grantFloors(r *Round) bool {
	for i, floor := range l.floors {
		l.fill.ramps[i].aim(0, floor)
	}
	return l.fill.raise(r, 1)
}
