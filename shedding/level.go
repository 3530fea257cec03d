package shedding

import "math"

// patience is the share of a gap that the other nodes close while a report is on
// its way. Above π/2 they overshoot together and oscillate.
const patience = 1.5

// A leveller moves every query towards one level of SIC ÷ weight, the highest
// that the node can afford. It is themis without prices, and fair with them.
type leveller struct {
	prices *prices
	plan   plan
	fill   filler
	last   float64   // the level of the last round
	views  []view    // for each query
	floors []float64 // for each point
	leans  []float64 // for each point, the factor on its query's target
}

// A view is what a node believes about a query.
type view struct {
	reported bool
	others   Part    // zero unless reported
	own      Part    // Loose and Dear are zero without prices
	worth    float64 // of the points here
	sic      float64 // what today's keep rates imply, everywhere
	gain     float64 // the share of its gap that all nodes close in this round
	step     float64 // the SIC that each point here adds for a unit of gap
}

func (l *leveller) Decide(r *Round) {
	l.plan.follow(r)
	l.level(&l.plan.Round)
	l.plan.remember(r)
	l.fit(r)
}

// level takes one step towards the fair allocation.
func (l *leveller) level(r *Round) {
	l.observe(r)
	if !l.fill.start(r) {
		l.fill.finish(r)
		return
	}
	l.floors = r.floors(l.floors[:0])
	l.leans = resized(l.leans, len(r.Points))
	for i := range l.leans {
		l.leans[i] = 1
	}
	if l.prices != nil {
		l.prices.survey(r, l.views, l.floors)
		l.pace(r, restingShare)
		l.prices.lean(r, l.views, l.last, l.floors, l.leans)
	} else {
		l.pace(r, 1)
	}
	l.aim(r, func(q *Query) float64 { return q.MinSIC })
	if l.fill.grant(r) && l.grantFloors(r) {
		l.aim(r, func(q *Query) float64 { return q.Weight })
		l.last = l.fill.raise(r, l.last, math.MaxFloat32)
	}
	l.fill.finish(r)
	if l.prices != nil {
		l.prices.publish(r, l.floors)
	}
}

// fit scales the plan to this round's own costs and capacity, minimums first.
func (l *leveller) fit(r *Round) {
	if l.fill.start(r) {
		l.floors = r.floors(l.floors[:0])
		for i := range l.plan.Points {
			p := &l.plan.Points[i]
			owed := min(1, r.Queries[p.Query].MinSIC/max(l.views[p.Query].sic, tiny))
			l.fill.ramps[i].aim(0, owed*p.Keep)
		}
		if l.fill.grant(r) && l.grantFloors(r) {
			for i := range l.plan.Points {
				l.fill.ramps[i].aim(0, l.plan.Points[i].Keep)
			}
			l.fill.raise(r, 1, 1/leastKeep)
		}
	}
	l.fill.finish(r)
}

func (l *leveller) observe(r *Round) {
	l.views = resized(l.views, len(r.Queries))
	clear(l.views)
	for i := range r.Points {
		p := &r.Points[i]
		v := &l.views[p.Query]
		v.own.SIC += p.Worth * p.Keep
		v.own.Points++
		v.worth += p.Worth
	}
	for i := range l.views {
		v := &l.views[i]
		if v.others, v.reported = r.Queries[i].Others(); v.reported {
			v.sic = v.own.SIC + v.others.SIC
		} else if v.own.Points > 0 {
			v.sic = v.own.SIC / v.worth // as if its other sources fared as these do
		}
	}
}

// pace divides each query's gap among its points. One that rests on a bound
// counts as the given share of a loose one. Only the other nodes' moves are seen
// late, so only their share of the gap limits the gain.
func (l *leveller) pace(r *Round, resting float64) {
	movers := func(p Part) float64 { return float64(p.Loose) + resting*float64(p.Points-p.Loose) }
	for i := range l.views {
		v := &l.views[i]
		here, there := max(movers(v.own), 1), movers(v.others)
		if !v.reported {
			v.gain, v.step = 1, v.worth/here
			continue
		}
		unseen := max(r.Queries[i].Age, 1) * there / (here + there)
		v.gain = patience / max(unseen, patience)
		v.step = v.gain / (here + there)
	}
}

// aim has each point close its share of the gap between its query's SIC and
// level × target. Points whose query has no target get nothing more.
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

// grantFloors serves every floor, or the same share of each, and reports whether
// all were served.
func (l *leveller) grantFloors(r *Round) bool {
	for i, floor := range l.floors {
		l.fill.ramps[i].aim(0, floor)
	}
	return l.fill.grant(r)
}
