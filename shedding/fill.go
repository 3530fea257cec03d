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
type filler struct {
	ramps     []ramp
	topSlopes []float64 // for each table, of its highest ramp
}

// start grants every point the least that it may have, or everything if that
// fits. It reports whether anything is left to decide.
func (f *filler) start(r *Round) bool {
	f.ramps = resized(f.ramps, len(r.Points))
	tops, load := r.clearedTops(), 0.0
	for i := range r.Points {
		p := &r.Points[i]
		low, high := r.allowed(p, 0), r.allowed(p, 1)
		if p.Cost == 0 && r.Tables[p.Table].Decode == 0 {
			low = high
		}
		f.ramps[i] = ramp{low: low, high: high, cost: p.Cost, table: p.Table}
		load += p.Cost * high
		if high > tops[p.Table] {
			tops[p.Table] = high
		}
	}
	if load+r.decoding(tops) > r.Capacity {
		return true
	}
	for i := range f.ramps {
		f.ramps[i].low = f.ramps[i].high
	}
	return false
}

// raise grants the highest level, up to limit, that fits the capacity, and
// returns it. A good guess saves time.
func (f *filler) raise(r *Round, guess, limit float64) float64 {
	level := f.search(r, guess, limit)
	for i := range f.ramps {
		f.ramps[i].low = f.ramps[i].at(level)
	}
	return level
}

// grant raises the level towards 1, and reports whether it got there.
func (f *filler) grant(r *Round) bool { return f.raise(r, 1, 1) == 1 }

// search finds the level. Load is piecewise linear in it, so Newton's method ends
// in a few passes; bisection takes over when it strays or dawdles.
func (f *filler) search(r *Round, guess, limit float64) float64 {
	slack := 1e-6 * r.Capacity
	level, low, high := guess, 0.0, limit
	for pass := range 100 {
		load, slope := f.load(r, level)
		spare := r.Capacity - load
		if spare >= 0 && (spare <= slack || level == limit) {
			return level
		}
		if pass == 0 {
			low, high = f.span()
			if least, _ := f.load(r, low); least > r.Capacity-slack {
				return low
			}
			high = min(high, limit)
		}
		if spare >= 0 {
			low = max(low, level)
		} else {
			high = min(high, level)
		}
		level += (spare - slack/2) / slope
		if !(level > low && level < high) || pass%8 == 7 {
			level = math.Sinh((math.Asinh(low) + math.Asinh(high)) / 2) // the bounds may be far apart
		}
	}
	return low
}

// span returns levels at which every ramp is at its low end, and at its high end.
func (f *filler) span() (low, high float64) {
	for i := range f.ramps {
		if p := &f.ramps[i]; p.slope > 0 {
			if from := (p.low - p.base) / p.slope; from < low {
				low = from
			}
			if to := (p.high - p.base) / p.slope; to > high {
				high = to
			}
		}
	}
	return low, high
}

// load returns the cost of a level, and how fast it grows there.
func (f *filler) load(r *Round, level float64) (load, slope float64) {
	tops := r.clearedTops()
	f.topSlopes = resized(f.topSlopes, len(tops))
	clear(f.topSlopes)
	for i := range f.ramps {
		p := &f.ramps[i]
		keep, rise := p.base+p.slope*level, p.slope
		if !(keep > p.low) {
			keep, rise = p.low, 0
		} else if keep >= p.high {
			keep, rise = p.high, 0
		}
		load += p.cost * keep
		slope += p.cost * rise
		if keep > tops[p.table] {
			tops[p.table], f.topSlopes[p.table] = keep, rise
		}
	}
	return load + r.decoding(tops), slope + r.decoding(f.topSlopes)
}

// finish makes what was granted the points' keep rates.
func (f *filler) finish(r *Round) {
	for i := range f.ramps {
		r.Points[i].Keep = f.ramps[i].low
	}
}
