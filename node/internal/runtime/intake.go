package runtime

import (
	"math"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/shedding"
)

// A home that takes raw rows can be overloaded by them. Each such inlet is a shed
// point of the home's, but nothing is dropped there: its keep rate goes upstream
// as a limit, so that no site works on rows that another would drop.

// intake is the controller's view of an inlet of raw rows.
type intake struct {
	point shedding.Point
	// limit is the last that was sent upstream, or 0.
	limit         shed.Rate
	offered, kept int64
	// rate is the rows a second that the source is offered.
	rate float64
}

// mergingCost estimates what a row that a source keeps costs at its query's home.
type mergingCost struct {
	busy          int64
	seconds, rows float64
}

func sendsRawRows(f plan.Fragment) bool { return f.Root.Aggregate == nil && !f.Scan.Static }

func (q *Query) shedsAtHome() bool {
	return !q.plan.Options.Exact && slices.ContainsFunc(q.plan.Fragments, sendsRawRows)
}

// enlist shows a query to the controller, if its home is a place to shed.
func (e *Engine) enlist(q *Query) (leave func()) {
	if !q.shedsAtHome() {
		return func() {}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.mergers = append(e.mergers, q)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.mergers = slices.DeleteFunc(e.mergers, func(other *Query) bool { return other == q })
	}
}

// sheddable reports whether the inlet is now a shed point. The caller holds query.mu.
func (in *Inlet) sheddable() bool {
	return in.link == connected && in.source.Live && !in.over() && !in.latest.canWait && in.latest.offer > 0 &&
		sendsRawRows(in.query.plan.Fragments[in.source.Fragment])
}

// observeIntake adds a query's inlets to a round, as a query of their own, and to inlets.
func (q *Query) observeIntake(r *shedding.Round, inlets []*Inlet) []*Inlet {
	// Windows close in bursts, so the estimates span a few seconds.
	const fading = 0.875
	q.mu.Lock()
	defer q.mu.Unlock()
	first, cost := len(inlets), &q.merging
	cost.rows *= fading
	for _, in := range q.inlets {
		if !in.sheddable() {
			continue
		}
		counts, seen := in.latest.counts, &in.intake
		if counts.Offered > seen.offered {
			q.engine.lastRows.Store(int64(now()))
		}
		cost.rows += float64(max(0, counts.Kept-seen.kept))
		seen.rate += (1 - fading) * (float64(max(0, counts.Offered-seen.offered))/RoundPeriod.Seconds() - seen.rate)
		seen.offered, seen.kept = counts.Offered, counts.Kept
		inlets = append(inlets, in)
	}
	busy := q.busy.Load()
	q.engine.rowNanos.Add(busy - cost.busy)
	cost.seconds, cost.busy = fading*cost.seconds+float64(busy-cost.busy)/1e9, busy
	if len(inlets) == first {
		return inlets
	}
	for _, in := range inlets[first:] {
		point := in.intake.point
		point.Query, point.Table, point.Worth = len(r.Queries), len(r.Tables), 1/float64(len(inlets)-first)
		point.Cost = in.intake.rate * cost.seconds / max(1, cost.rows)
		// Leaving room above what the source offers lets the two rise together.
		point.Ceiling = min(1, 2*in.latest.offer.Fraction())
		r.Points = append(r.Points, point)
	}
	options := q.plan.Options
	r.Tables = append(r.Tables, shedding.Table{})
	r.Queries = append(r.Queries, shedding.Query{Weight: options.Weight, MinSIC: options.MinSIC, Age: math.Inf(1)})
	return inlets
}

// limitIntake sends upstream the keep rates that a round chose for one query's inlets.
func (q *Query) limitIntake(inlets []*Inlet, points []shedding.Point) {
	q.mu.Lock()
	defer q.mu.Unlock()
	limits, shared := make([]shed.Rate, len(inlets)), shed.KeepAll
	for i, in := range inlets {
		in.intake.point, limits[i] = points[i], shed.KeepAll
		if isShedding(points[i]) {
			limits[i] = shed.RateOf(points[i].Keep)
		}
		if in.scan.Keyed && in.sheddable() {
			shared = min(shared, limits[i], in.latest.offer)
		}
	}
	for i, in := range inlets {
		limit := limits[i]
		if in.scan.Keyed {
			// A pair survives at the lower of its two rates, so a higher one is wasted.
			limit = shared
		}
		if in.upstream != nil && limit != in.intake.limit {
			in.intake.limit = limit
			in.upstream.Limit(limit)
		}
	}
}

// isShedding reports whether it is this node's CPU that holds a point down.
func isShedding(p shedding.Point) bool { return p.Keep < p.Ceiling*0.9999 }

// oldestWaiting returns the age of the oldest raw rows that are waiting for the
// CPU, which those behind a slow sink or a lookup's table are not.
func (q *Query) oldestWaiting(present batch.Time) (age batch.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.writingSince != 0 || slices.ContainsFunc(q.inlets, func(in *Inlet) bool { return in.scan.Static && !in.over() }) {
		return 0
	}
	for _, in := range q.inlets {
		if len(in.inbox) > 0 && in.sheddable() {
			age = max(age, between(in.inbox[0].at, present))
		}
	}
	return age
}
