package shedding

import "math"

// A ramp is a point's keep rate as a function of a level that the whole node
// shares: base + slope × level, held between low and high.
type ramp struct {
	base, slope float64
	low, high   float64
	cost        float64
	table       int
}

func (p *ramp) aim(base, slope float64) { p.base, p.slope = base, slope }

func (p *ramp) at(level float64) float64 { return clamp(p.base+p.slope*level, p.low, p.high) }

// A filler hands out a node's capacity in stages. Each stage aims the ramps and
// raises the level; what it grants becomes the low end for the next.
type filler struct{ ramps []ramp }

// start grants every point the least that it may have, or everything if that
// fits. It reports whether anything is left to decide.
func (f *filler) start(r *Round) bool {
	f.ramps = resized(f.ramps, len(r.Points))
	for i := range r.Points {
		p := &r.Points[i]
		high := p.Ceiling
		if r.Queries[p.Query].Exact {
			high = 1
		}
		f.ramps[i] = ramp{low: high, high: high, cost: p.Cost, table: p.Table}
	}
	if f.load(r, 0) <= r.Capacity {
		return false
	}
	for i := range r.Points {
		p := &r.Points[i]
		if free := p.Cost == 0 && r.Tables[p.Table].Decode == 0; !free && !r.Queries[p.Query].Exact {
			f.ramps[i].low = min(leastKeep, p.Ceiling)
		}
	}
	return true
}

// raise grants the highest level, up to limit, that fits the capacity, and
// reports whether that is the limit.
func (f *filler) raise(r *Round, limit float64) bool {
	level := f.search(r, limit)
	for i := range f.ramps {
		f.ramps[i].low = f.ramps[i].at(level)
	}
	return level == limit
}

// search finds the level. Load is piecewise linear in it, so interpolation ends
// in a few passes; every other step bisects, in case it does not.
func (f *filler) search(r *Round, limit float64) float64 {
	over := f.load(r, limit) - r.Capacity
	if over <= 0 {
		return limit
	}
	low, high := 0.0, 0.0
	for i := range f.ramps {
		if p := &f.ramps[i]; p.slope > 0 {
			low, high = min(low, (p.low-p.base)/p.slope), max(high, (p.high-p.base)/p.slope)
		}
	}
	if high < limit {
		over = f.load(r, high) - r.Capacity
	}
	high = min(high, limit)
	under := r.Capacity - f.load(r, low)
	slack := 1e-6 * r.Capacity
	for step := 0; step < 128 && under > slack; step++ {
		level := low + (high-low)*(under-slack/2)/(under+over)
		if step%2 == 1 {
			level = math.Sinh((math.Asinh(low) + math.Asinh(high)) / 2) // the bounds may be far apart
		}
		if excess := f.load(r, level) - r.Capacity; excess > 0 {
			high, over = level, excess
		} else {
			low, under = level, -excess
		}
	}
	return low
}

func (f *filler) load(r *Round, level float64) float64 {
	tops, load := r.clearedTops(), 0.0
	for i := range f.ramps {
		p := &f.ramps[i]
		keep := p.at(level)
		load += p.cost * keep
		if keep > tops[p.table] {
			tops[p.table] = keep
		}
	}
	return load + r.decoding(tops)
}

// finish makes what was granted the points' keep rates.
func (f *filler) finish(r *Round) {
	for i := range f.ramps {
		r.Points[i].Keep = f.ramps[i].low
	}
}
