package runtime

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/machine"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/shedding"
)

// RoundPeriod is how often a Controller is stepped.
const RoundPeriod = 250 * time.Millisecond

// Controller measures an engine's cursors, and has a policy set their keep rates.
type Controller struct {
	engine *Engine

	mu       sync.Mutex
	policy   shedding.Policy
	capacity capacity
	number   uint64
	round    shedding.Round
	queries  map[QueryKey]*hostedQuery
	// order parallels the start of round.Queries, and cursors and then inlets round.Points.
	order   []*hostedQuery
	cursors []*Cursor
	inlets  []*Inlet
	parts   []QueryPart
	// guests parallels round.Guests.
	guests []*Guest
	// decoding is the cores that go to decoding at the present keep rates.
	decoding float64
	demand   demand
	// lent is the cores that go to siblings' errands, and resting says that none should.
	lent      float64
	resting   bool
	steppedAt time.Time
	traced    roundTrace
}

// hostedQuery is a query with cursors on this node.
type hostedQuery struct {
	key     QueryKey
	sources int
	history shed.History
	report  shedding.Report
	heard   uint64
	// index is its place in the round numbered seen.
	index int
	seen  uint64
}

// QueryPart is what this node gives one query.
type QueryPart struct {
	Query QueryKey
	Part  shedding.Part
}

// Load says where a node's CPU goes, in cores.
type Load struct {
	// Used covers the last ten seconds.
	Used float64
	// Fixed is what shedding cannot save, and Decoding what goes to decoding live rows.
	Fixed, Decoding float64
	// Shedding says that there is too little of it.
	Shedding bool
	// Demand is what it would take to keep every row of its tables, wherever that is spent.
	Demand float64
	// Offered and Kept are rows a second, summed over cursors.
	Offered, Kept float64
	// Backlog is how far behind the furthest of its tables is.
	Backlog time.Duration
	// Lately is what Used was in the last two seconds, and Useful the time that rows took then, by the clock.
	Lately, Useful float64
	// Bottleneck names a limit that more nodes would not lift, if there is one.
	Bottleneck string
	StateBytes int64
	// Instances counts those that it runs for queries on other nodes.
	Instances int
}

// NewController returns a controller that gives each shed point at least floor of an even split.
func (e *Engine) NewController(policy shedding.Policy, floor float64) *Controller {
	return &Controller{
		engine:   e,
		policy:   policy,
		capacity: capacity{budget: e.budget.cores},
		round:    shedding.Round{Floor: floor},
		queries:  map[QueryKey]*hostedQuery{},
	}
}

// SetPolicy changes the policy from the next round on.
func (c *Controller) SetPolicy(policy shedding.Policy) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.policy = policy
	for _, cursor := range c.cursors {
		cursor.point.Memo = shedding.Point{}.Memo
	}
}

// Hear takes a query's totals from its home, which include this node's part of the given round.
func (c *Controller) Hear(key QueryKey, sources int, report shedding.Report, round uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if q := c.queries[key]; q != nil && round >= q.heard {
		q.sources, q.report, q.heard = sources, report, round
	}
}

// Resting reports whether no live rows have come for some seconds, so that rounds would decide nothing.
func (c *Controller) Resting() bool {
	return between(batch.Time(c.engine.lastRows.Load()), now()) > dormancy
}

// Load returns where the CPU has lately gone.
func (c *Controller) Load() Load {
	c.mu.Lock()
	defer c.mu.Unlock()
	used, _ := c.capacity.over(recently.Std())
	lately, useful := c.capacity.over(2 * time.Second)
	return Load{
		Used: used, Lately: lately, Useful: useful, Fixed: max(0, c.capacity.fixed), Decoding: c.decoding, Shedding: c.capacity.overloaded,
		Demand: c.demand.all, Offered: c.demand.offered, Kept: c.demand.kept, Backlog: c.demand.backlog.Std(),
		Bottleneck: c.bottleneck(), StateBytes: c.engine.memory.Used(), Instances: int(c.engine.lodgers.Load()),
	}
}

// Step runs one round, and returns its number and what to tell each query's
// home. The parts are valid until the next Step.
func (c *Controller) Step() (round uint64, parts []QueryPart) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.number++
	c.capacity.record(usage{at: time.Now(), cpu: machine.CPUTime(), rows: time.Duration(c.engine.rowNanos.Load())})
	lag, maxLag := c.observe()
	for i, q := range c.order {
		q.history.Recall(&c.round.Queries[i], q.report, q.heard, c.number)
	}
	c.engine.mu.Lock()
	siblings := slices.Clone(c.engine.siblings)
	c.engine.mu.Unlock()
	elapsed := time.Since(c.steppedAt)
	c.lend(siblings, elapsed)
	c.steppedAt = time.Now()
	borrowed := c.borrow(siblings)
	c.weighInstances(siblings)
	if c.engine.sharing.Load() != nil {
		// Rows wait for a shared wave without the node being behind.
		lag = max(0, lag-batch.DurationOf(2*sharedTick))
	}
	// Policies do arithmetic with the capacity, so no limit is just a very high one.
	available := min(c.capacity.available(lag, maxLag, borrowed), math.MaxFloat32)
	// Keyed feeds skip blocks if decoding alone is too much, and must leave the others something.
	const leastLeft = 0.1
	c.round.Capacity = max(available-c.demand.inevitable, leastLeft*available)
	c.round.Budget = min(c.round.Capacity, c.capacity.lasting(borrowed))
	c.round.Step(c.policy)
	c.apply()
	c.applyGuests(elapsed)
	c.traceRound(lag)

	c.parts = c.parts[:0]
	for i, q := range c.order {
		q.history.Record(c.number, c.round.Queries[i].Part)
		c.parts = append(c.parts, QueryPart{q.key, c.round.Queries[i].Part})
	}
	return c.number, c.parts
}

// observe fills the round. It returns the age of the oldest live row that is
// waiting, and the least max_lag of the queries that could shed it.
func (c *Controller) observe() (lag, maxLag batch.Duration) {
	r := &c.round
	clear(c.cursors)
	r.Tables, r.Queries, r.Points, c.order, c.cursors = r.Tables[:0], r.Queries[:0], r.Points[:0], c.order[:0], c.cursors[:0]
	maxLag, c.demand = batch.Day, demand{}
	present := now()

	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	c.observeGuests()
	for _, f := range c.engine.feeds {
		if since := batch.Time(f.behindSince.Load()); since < present {
			behind := between(since, present)
			if f.keyed {
				// Decoding alone may be too much for it, and starving the others would not help.
				behind = min(behind, f.members[0].spec.Options.MaxLag/4)
			}
			lag = max(lag, behind)
		}
		rate := f.arrivals.perSecond.get()
		var cost, kept, most float64
		for _, cursor := range f.members {
			if cursor.spec.Fragment.Scan.Static || cursor.stopped.Load() {
				continue
			}
			if f.live && !cursor.spec.Options.Exact {
				maxLag = min(maxLag, cursor.spec.Options.MaxLag)
			}
			q, point := c.enrol(cursor), cursor.point
			point.Query, point.Table = q.index, len(r.Tables)
			point.Worth, point.Cost = 1/float64(max(1, q.sources)), rate*cursor.work.cost()
			point.Ceiling = cursor.ceiling()
			keep := cmp.Or(point.Keep, 1)
			cost, kept, most = cost+cursor.work.cost(), kept+keep*cursor.work.cost(), max(most, keep)
			c.demand.offered, c.demand.kept = c.demand.offered+rate, c.demand.kept+keep*rate
			c.demand.blocked = c.demand.blocked || cursor.carried.Load() < uint32(shed.KeepAll) || f.live && f.held.Load()
			cursor.sources.Store(int64(q.sources))
			r.Points, c.cursors = append(r.Points, point), append(c.cursors, cursor)
		}
		table, decoding := shedding.Table{}, f.decoding.cost()
		// Capped guests skip rows sooner than have the node decode them all.
		if f.keyed && !allOnCredit(f.members) {
			most, c.demand.inevitable = 1, c.demand.inevitable+rate*decoding
		} else {
			table.Decode = rate * decoding
		}
		c.weigh(f, rate, cost+decoding, kept+most*decoding)
		r.Tables = append(r.Tables, table)
	}
	clear(c.inlets)
	c.inlets = c.inlets[:0]
	for _, q := range c.engine.mergers {
		c.inlets = q.observeIntake(r, c.inlets)
		lag, maxLag = max(lag, q.oldestWaiting(present)), min(maxLag, q.plan.Options.MaxLag)
	}
	for _, point := range r.Points[len(c.cursors):] {
		c.demand.all += point.Cost
	}
	for key, q := range c.queries {
		if q.seen != c.number {
			delete(c.queries, key)
		}
	}
	return lag, maxLag
}

// enrol gives a cursor's query a place in this round.
func (c *Controller) enrol(cursor *Cursor) *hostedQuery {
	q := c.queries[cursor.spec.Query]
	if q == nil {
		q = &hostedQuery{key: cursor.spec.Query, sources: cursor.spec.Sources}
		c.queries[q.key] = q
	}
	if q.seen != c.number {
		q.seen, q.index = c.number, len(c.order)
		options := cursor.spec.Options
		c.order = append(c.order, q)
		c.round.Queries = append(c.round.Queries, shedding.Query{Weight: options.Weight, MinSIC: options.MinSIC, Exact: options.Exact, Guest: cursor.spec.Guest.place()})
	}
	return q
}

func (c *Controller) apply() {
	points := c.round.Points[:len(c.cursors)]
	c.decoding = c.demand.inevitable
	most := 0.0
	for i, point := range points {
		c.cursors[i].point = point
		c.cursors[i].allowed.Store(uint32(shed.RateOf(point.Keep)))
		most = max(most, point.Keep)
		if i+1 == len(points) || points[i+1].Table != point.Table {
			c.decoding += most * c.round.Tables[point.Table].Decode
			most = 0
		}
	}
	for inlets, points := c.inlets, c.round.Points[len(c.cursors):]; len(inlets) > 0; {
		n := 1
		for n < len(inlets) && inlets[n].query == inlets[0].query {
			n++
		}
		inlets[0].query.limitIntake(inlets[:n], points[:n])
		inlets, points = inlets[n:], points[n:]
	}
	if !slices.ContainsFunc(c.round.Points, isShedding) {
		c.capacity.overloaded = false
	}
}
