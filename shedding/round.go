package shedding

import "slices"

// DefaultFloor is the usual value of Round.Floor.
const DefaultFloor = 0.5

const (
	leastKeep = 1.0 / (1 << 16) // the finest that a node can sample, so no point is ever starved altogether
	tiny      = 1e-12
	huge      = 1e12
)

// Round is all that a node knows when it decides, and what it decides. Reuse
// one, since it holds working memory. Costs are in cores, at the offered rate.
type Round struct {
	// Capacity is what is left for the costs below, Exact queries' included,
	// once the costs that shedding cannot lower have come off.
	Capacity float64
	// Floor is the share of an even split that every point is owed, from 0 to 1.
	Floor float64

	// A policy changes nothing in these but what Decide names.
	Tables  []Table
	Queries []Query
	Points  []Point

	// Guests, if there are any, are held to Caps. Step sees to that, and a
	// policy may ignore these fields and those that follow.
	Guests []Guest
	Caps   Caps
	// Budget, if set, is what guests may fill even if Capacity allows a burst beyond it.
	Budget float64
	// Waiting says that the node's own queries have work besides their points, which would take all that is left.
	Waiting bool

	tops   []float64 // a value for each table
	capper capper
}

// Table is an input that several points may share.
type Table struct {
	// Decode is the cost of decoding all of it. It is paid once, at the highest
	// keep rate of the table's points.
	Decode float64
}

// Query is a query with points on this node.
type Query struct {
	Weight float64 // SIC is shared in proportion to it; 0 means 1
	MinSIC float64 // served before any other query's share
	Exact  bool    // never shed, and served before MinSIC
	Guest  int     // its home's place in Round.Guests, from 1, or 0 if no cap applies

	Report Report  // the latest totals from its home
	Age    float64 // of Report, in rounds; +Inf if there is none from the last 6 s
	Sent   Part    // this node's share of Report

	Part Part // out: this node's share now, to send to the home

	slowed float64 // the share of its pace that a cap takes from an Exact query
}

// Others returns what the other nodes last gave the query, and false if there
// is no report recent enough to tell.
func (q *Query) Others() (Part, bool) {
	if !(q.Age < huge) || q.Report.Points == 0 {
		return Part{}, false
	}
	r, s := q.Report, q.Sent
	return Part{r.SIC - s.SIC, r.Points - s.Points, r.Loose - s.Loose, r.Dear - s.Dear}.bounded(), true
}

// Point is one query's reading of one source, or of one edge of raw rows.
type Point struct {
	Query, Table int     // indexes into the Round, which must be valid
	Worth        float64 // the SIC that all of it brings: 1 / the query's sources
	Cost         float64 // the marginal cost of keeping all of it; a guess, until measured
	Ceiling      float64 // the highest keep rate that is of use downstream; 0 means 1

	Keep float64    // in: the keep rate now, or 0 if new; out: the next
	Memo [4]float64 // the policy's own, carried from round to round
}

// Step runs one round. It brings the inputs into range, starts new points at an
// even split, calls the policy, and fills each query's Part. Whatever the policy
// does, every Keep is then positive and at most its Ceiling, and 1 if Exact,
// unless a cap slows that query: Keep is then the share of its rate at which it may read.
func (r *Round) Step(policy Policy) {
	r.tidy()
	for i := range r.Queries {
		r.Queries[i].Part, r.Queries[i].slowed = Part{}, 0
	}
	share := -1.0 // until a new point needs it
	for i := range r.Points {
		p := &r.Points[i]
		if !(p.Keep > 0) {
			if share < 0 {
				share = r.evenShare()
			}
			p.Keep = share * r.Queries[p.Query].Weight
		}
		p.Keep = r.allowed(p, p.Keep)
	}
	r.capper.impose(r)
	policy.Decide(r)
	for i := range r.Points {
		p := &r.Points[i]
		p.Keep = r.allowed(p, p.Keep)
		part := &r.Queries[p.Query].Part
		part.SIC += p.Worth * p.Keep
		part.Points++
	}
	r.capper.lift(r)
}

// Load returns the cost of the points' keep rates, decoding included.
func (r *Round) Load() float64 {
	tops, load := r.clearedTops(), 0.0
	for i := range r.Points {
		p := &r.Points[i]
		load += p.Cost * p.Keep
		tops[p.Table] = max(tops[p.Table], p.Keep)
	}
	return load + r.decoding(tops)
}

// Floors appends the keep rate that each point is owed, in the order of Points: Floor
// times its rate if the capacity were split by weight alone. Max-min fairness
// without it would starve big sources to feed small ones, and ruin the estimates.
func (r *Round) Floors(to []float64) []float64 {
	r.tidy()
	return r.floors(to)
}

func (r *Round) floors(to []float64) []float64 {
	share := r.evenShare()
	for i := range r.Points {
		p := &r.Points[i]
		to = append(to, r.allowed(p, r.Floor*min(1, share*r.Queries[p.Query].Weight)))
	}
	return to
}

// evenShare returns the keep rate for each unit of weight that uses the capacity
// that Exact queries leave.
func (r *Round) evenShare() float64 {
	const paid = 2 * huge // above any weight: an Exact query decodes the table, at the pace that this is raised by
	tops, left, demand := r.clearedTops(), r.Capacity, tiny
	for i := range r.Points {
		p := &r.Points[i]
		if q := &r.Queries[p.Query]; q.Exact {
			left -= p.Cost * (1 - q.slowed)
			tops[p.Table] = max(tops[p.Table], paid*(2-q.slowed))
		} else {
			demand += q.Weight * p.Cost
			tops[p.Table] = max(tops[p.Table], q.Weight)
		}
	}
	for t, weight := range tops {
		if weight >= paid {
			left -= r.Tables[t].Decode * (weight/paid - 1)
		} else {
			demand += weight * r.Tables[t].Decode
		}
	}
	return max(left, 0) / demand
}

// allowed returns the keep rate nearest to keep that p may have.
func (r *Round) allowed(p *Point, keep float64) float64 {
	switch {
	case r.Queries[p.Query].Exact:
		return 1 - r.Queries[p.Query].slowed
	case p.Ceiling < leastKeep:
		return p.Ceiling
	}
	return clamp(keep, leastKeep, p.Ceiling)
}

// tidy brings the inputs into range.
func (r *Round) tidy() {
	r.Capacity, r.Floor = clamp(r.Capacity, 0, huge), clamp(r.Floor, 0, 1)
	for i := range r.Tables {
		r.Tables[i].Decode = clamp(r.Tables[i].Decode, 0, huge)
	}
	for i := range r.Queries {
		q := &r.Queries[i]
		q.Weight, q.MinSIC = clamp(positiveOr(q.Weight, 1), 1e-6, 1e6), clamp(q.MinSIC, 0, 1)
	}
	for i := range r.Points {
		p := &r.Points[i]
		p.Worth, p.Cost = clamp(p.Worth, tiny, 1), clamp(p.Cost, 0, huge)
		p.Ceiling = min(positiveOr(p.Ceiling, 1), 1)
	}
}

func (r *Round) clearedTops() []float64 {
	r.tops = resized(r.tops, len(r.Tables))
	clear(r.tops)
	return r.tops
}

// decoding returns the cost of decoding each table at the given rate.
func (r *Round) decoding(rates []float64) float64 {
	cost := 0.0
	for t, rate := range rates {
		cost += r.Tables[t].Decode * rate
	}
	return cost
}

// clamp returns the value in [low, high] nearest to x, and low for NaN.
func clamp(x, low, high float64) float64 {
	if x > high {
		return high
	}
	if x > low {
		return x
	}
	return low
}

func positiveOr(x, fallback float64) float64 {
	if x > 0 {
		return x
	}
	return fallback
}

// resized returns a slice of n arbitrary items, never nil, in s's memory if they fit.
func resized[T any](s []T, n int) []T {
	return slices.Grow(s[:0], max(n, 1))[:n]
}
