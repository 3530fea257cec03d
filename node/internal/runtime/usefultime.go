package runtime

import (
	"math"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/machine"
	"github.com/weir-stream/weir/internal/operator"
)

// keyedOperator is what the rescaler knows of one.
type keyedOperator struct {
	stats operator.KeyedStats
	// These sums fade slowly, since windows close in bursts. Times are in seconds.
	rowsIn, rowsOut, useful, shipping float64
	// rate is the rows that it has lately taken in a second, and hottest the share of them in one key group.
	rate, hottest float64
	// demanded is what that rate would be if no row were shed or held back.
	demanded float64

	// seats are those that it was last arranged for.
	seats []seat
	moves int
	// short counts the surveys in a row that found it too narrow. It has been too wide since spareSince.
	short      int
	spareSince batch.Time
	// settling says that it has not been measured since it moved.
	settling   bool
	bottleneck string
}

// queryLoad is how a query fared between the last two surveys.
type queryLoad struct {
	// pressure is the rows that its sources were offered for each that it took.
	pressure float64
	// used is the cores that the whole process took.
	used float64
	// saturated says that the query, or its node, had little time to spare, and behind that rows are waiting.
	saturated, behind bool
	// full says that its node had none.
	full bool
	// finite says that all its input can wait.
	finite bool

	// The rest are totals at the last survey.
	at                  batch.Time
	cpu, busy, occupied time.Duration
	offered, kept       int64
	lag                 batch.Duration
}

// measure takes a survey's figures.
func (r *rescaler) measure(present batch.Time, stats []operator.KeyedStats) {
	r.lines = r.lines[:0]
	for i := range stats {
		for _, instance := range stats[i].Instances {
			r.split = r.split || instance.Line != nil
			if l, remote := instance.Line.(*remoteLine); remote {
				r.lines = append(r.lines, l)
			}
		}
	}
	elapsed := between(r.load.at, present)
	if elapsed < surveyPeriod/2 {
		for i := range stats {
			r.operators[i].stats.Instances = stats[i].Instances
		}
		return
	}
	was := r.load
	r.load.observe(r.query, present)
	// Time in which the machine ran other processes was of no use.
	honest := min(1, float64(r.load.cpu-was.cpu+1)/float64(r.load.busy-was.busy+1))
	for i := range stats {
		r.operators[i].observe(&stats[i], elapsed.Seconds(), honest, r.load.pressure)
	}
}

func (l *queryLoad) observe(q *Query, present batch.Time) {
	const busyQuery, busyNode, fullNode, mostCatchingUp = 0.6, 0.8, 0.9, 4
	was := *l
	*l = queryLoad{at: present, cpu: machine.CPUTime(), busy: time.Duration(q.busy.Load()) + q.saver.spent, occupied: q.occupied, pressure: 1, finite: !q.live}
	q.mu.Lock()
	for _, in := range q.known {
		if !in.source.Live || in.link != connected {
			continue
		}
		l.offered, l.kept, l.lag = l.offered+in.latest.counts.Offered, l.kept+in.latest.counts.Kept, max(l.lag, in.latest.lag)
		if len(in.inbox) > 0 {
			l.lag = max(l.lag, in.latest.lag+between(in.inbox[0].at, present))
		}
	}
	q.mu.Unlock()
	if was.at == 0 {
		return
	}
	elapsed := between(was.at, present).Seconds()
	if offered, kept := l.offered-was.offered, l.kept-was.kept; kept > 0 && offered > kept {
		l.pressure = float64(offered) / float64(kept)
	}
	// Rows that are not shed show as lag. While that falls, more are taken than are offered.
	covered := elapsed - (l.lag - was.lag).Seconds()
	l.pressure *= min(max(elapsed/max(covered, 1e-9), 1.0/mostCatchingUp), mostCatchingUp)
	l.used, l.behind = (l.cpu-was.cpu).Seconds()/elapsed, l.lag > batch.Second
	l.full = l.used > fullNode*q.engine.budget.cores
	l.saturated = (l.occupied-was.occupied).Seconds() > busyQuery*elapsed || l.used > busyNode*q.engine.budget.cores
}

func (o *keyedOperator) observe(stats *operator.KeyedStats, elapsed, honest, pressure float64) {
	const fading, smoothing, fewestRows = 0.8, 0.5, 1000
	rows := float64(stats.RowsIn - o.stats.RowsIn)
	if rows > 0 {
		o.rowsIn, o.rowsOut, o.useful, o.shipping = fading*o.rowsIn, fading*o.rowsOut, fading*o.useful, fading*o.shipping
	}
	o.rowsIn, o.rowsOut = o.rowsIn+rows, o.rowsOut+float64(stats.RowsOut-o.stats.RowsOut)
	if o.shipping += honest * (stats.Shipping - o.stats.Shipping).Seconds(); stats.Instances[0].Line != nil {
		honest = 1 // Workers see to that.
	}
	o.useful += honest * (stats.Useful - o.stats.Useful).Seconds()
	o.rate += smoothing * (rows/elapsed - o.rate)
	// Jitter is smoothed, but a step up counts at once.
	if demanded := pressure * rows / elapsed; demanded > 2*o.demanded {
		o.demanded = demanded
	} else {
		o.demanded += smoothing * (demanded - o.demanded)
	}
	var most, routed int64
	for group, n := range stats.GroupRows {
		n -= o.stats.GroupRows[group]
		most, routed = max(most, n), routed+n
	}
	if routed >= fewestRows {
		o.hottest = float64(most) / float64(routed)
	}
	o.stats, o.settling = *stats, false
}

func (o *keyedOperator) trueRate() float64 {
	if o.useful <= 0 {
		return 0
	}
	return o.rowsIn / o.useful
}

func (o *keyedOperator) selectivity() float64 { return o.rowsOut / max(1, o.rowsIn) }

// offered returns the rows a second to plan for. Input that can wait has no limit, if the operator is what it waits for.
func (o *keyedOperator) offered(load queryLoad) float64 {
	const leastShare = 0.35
	if load.finite && o.rate > leastShare*o.trueRate() && o.trueRate() > 0 {
		return math.Inf(1)
	}
	return o.demanded
}

// cores returns those that it has lately taken, and usedAt the part of them on one node.
func (o *keyedOperator) cores() float64 { return o.rate * o.useful / max(1, o.rowsIn) }

func (o *keyedOperator) usedAt(at *Sibling) float64 { return o.cores() * o.shareAt(at) }

// repays reports whether its rows cost clearly more to work on than so many times what they cost to send.
func (o *keyedOperator) repays(times float64) bool {
	const guessPerRow = 40e-9
	shipping := o.shipping
	if len(o.stats.Instances) == 1 && o.stats.Instances[0].Line == nil {
		shipping = guessPerRow * (o.rowsIn + o.rowsOut)
	}
	return o.useful > leastSaving*times*shipping
}
