package runtime

import (
	"cmp"
	"fmt"
	"math"
	goruntime "runtime"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/scaling"
)

const (
	// An operator grows when it would use more than growAt of its seats in so many surveys in a row.
	growAt      = 0.75
	growSurveys = 2
	// It shrinks once it would have used under shrinkAt of fewer seats for shrinkAfter.
	shrinkAt    = 0.45
	shrinkAfter = 20 * batch.Second
	// A row goes to another core only if that saves leastSaving times what it costs. Another node costs twice as much.
	leastSaving = 1.5
	// Operators that take turns gain nothing from under turnSeats on other nodes, and wait turnSurveys for so many.
	turnSeats   = 2
	turnSurveys = 10
	// An operator that has left its home waits awaySurveys, since a stall on another node looks like a shortage.
	awaySurveys = 5
	// One with under minorPart of its query's keyed work, and of a seat, is not worth a move.
	minorPart = 0.2
	// A key is hot if its group has this share of what one seat should.
	hotShare = 0.8
)

// choose returns the seats that an operator should move to, if it should, and why.
func (r *rescaler) choose(o *keyedOperator, present batch.Time) (seats []seat, reason string) {
	hosts, vacate := o.hosts()
	width := cmp.Or(len(o.seats), min(len(o.stats.Instances), r.homeCores()))
	if !r.query.durable() && (r.obeyed < 2 || o.stats.RowsIn > 0 || o.moves > 0) {
		return nil, ""
	}
	if r.obeyed > 0 {
		o.bottleneck = ""
		return r.pinnedSeats(int(r.obeyed), hosts), fmt.Sprintf("its parallelism is %d", r.obeyed)
	}
	// Most operators are far from needing anything.
	if len(hosts) == 0 && !vacate && (!r.load.saturated || o.cores() < minorPart*min(r.cores(), r.seatCores())) {
		o.short, o.bottleneck = 0, ""
		return nil, ""
	}
	home, away := r.seatsFor(o, hosts)
	offered, all := o.offered(r.load), slices.Concat(home, away)
	pace := offered * r.haste(o)
	wider, least, patience := r.growth(o, home, away)
	judgedBy, strained := all, r.load.saturated
	if len(hosts) > 0 && o.shareAt(nil) == 0 {
		// More instances would not relieve a home that is itself the limit.
		judgedBy, strained, patience = wider, strained && !r.load.full, max(patience, awaySurveys)
	}
	needed, want := o.seatsNeeded(judgedBy, pace, growAt), max(least, o.seatsNeeded(wider, pace, growAt))
	if o.bottleneck = ""; needed > width && o.hottest*float64(width) >= hotShare {
		needed, want, o.bottleneck = width, width, fmt.Sprintf("one key of its %s has %.0f%% of the rows, and cannot be shared out", o.stats.Kind, 100*o.hottest)
	}
	if o.short++; min(needed, len(judgedBy)) <= width || !strained || o.settling {
		o.short = 0
	}
	fewer := o.seatsNeeded(all, pace, shrinkAt)
	if fewer >= width && fewer > len(home) || r.load.behind || o.spareSince == 0 {
		o.spareSince = present
	}
	switch wider = wider[:min(want, len(wider))]; {
	case vacate:
		return wider, "a node that has some of its key groups is to rest"
	case o.short >= patience && len(wider) <= width:
		o.short = 0
		return wider, "it leaves its home, which other work fills: " + o.describe(offered)
	case o.short >= patience:
		o.short = 0
		return wider, fmt.Sprintf("it grows from %d to %d instances: %s", width, len(wider), o.describe(offered))
	case len(hosts) > 0 && between(o.spareSince, present) >= shrinkAfter:
		o.spareSince = present
		return all[:min(fewer, len(all))], fmt.Sprintf("it shrinks from %d to %d instances: %s", width, fewer, o.describe(offered))
	default:
		return nil, ""
	}
}

// growth returns the seats that an operator would grow into, the fewest worth taking, and the surveys to wait first.
//
// One that takes turns, or has under half of its home's work, leaves. A share that stayed would have to be rebuilt there, by a node with no time for it.
func (r *rescaler) growth(o *keyedOperator, home, away []seat) (seats []seat, least, patience int) {
	switch inTurns := r.haste(o) > 1; {
	case len(away) == 0 || len(home) > 1 || !inTurns && o.usedAt(nil) > r.load.used/2:
		return slices.Concat(home, away), 1, growSurveys
	case !inTurns:
		return away, 1, growSurveys
	case len(away) < turnSeats:
		return slices.Concat(home, away), 1, turnSurveys
	default:
		return away, turnSeats, growSurveys
	}
}

// haste returns how many times faster than its rows come an operator must take them. A query's
// keyed operators take turns at each watermark, so each has only its part of the time.
func (r *rescaler) haste(o *keyedOperator) float64 {
	// It does not matter in a light query, to a small part of one, or to nearly all of it.
	const leastSeat = 0.4
	if own, all := o.cores(), r.cores(); all > leastSeat*r.seatCores() && own >= minorPart*all && own <= (1-minorPart)*all {
		return all / own
	}
	return 1
}

// cores returns those that all keyed operators have lately taken.
func (r *rescaler) cores() (sum float64) {
	for i := range r.operators {
		sum += r.operators[i].cores()
	}
	return sum
}

// seatCores returns those of a whole seat, on a node like this one.
func (r *rescaler) seatCores() float64 { return min(r.query.engine.budget.cores, 1) }

func (o *keyedOperator) describe(offered float64) string {
	if math.IsInf(offered, 1) {
		return fmt.Sprintf("input is waiting, cores are idle, and one takes %.0f rows a second", o.trueRate())
	}
	return fmt.Sprintf("%.0f rows a second are offered, and one core takes %.0f", offered, o.trueRate())
}

// seatsNeeded is DS2's answer if every seat were as good as the best, and more
// if the first ones are too small. It may be more than there are.
func (o *keyedOperator) seatsNeeded(seats []seat, offered, utilisation float64) int {
	if math.IsInf(offered, 1) {
		return len(seats)
	}
	best := slices.MaxFunc(seats, func(a, b seat) int { return cmp.Compare(a.cores, b.cores) }).cores
	// What reaches it is measured, so the operators before it need not be in the graph.
	needed, err := scaling.Parallelism([]scaling.Operator{{Offered: offered, TrueRate: o.trueRate() * best * utilisation, Selectivity: o.selectivity()}})
	if err != nil || o.trueRate() == 0 {
		return 1
	}
	n := 0
	for lacking := offered / o.trueRate() / utilisation; lacking > 0 && n < len(seats); n++ {
		lacking -= seats[n].cores
	}
	return max(1, n, needed[0])
}

func (r *rescaler) homeCores() int {
	return min(r.query.engine.lanes, goruntime.NumCPU(), maxInstances)
}

// seatsFor lists where an operator could usefully run: on its home's idle cores, and on siblings, the best first.
func (r *rescaler) seatsFor(o *keyedOperator, hosts []*Sibling) (home, away []seat) {
	budget := min(r.query.engine.budget.cores, float64(r.homeCores()))
	home = seatsAt(nil, min(max(budget-r.load.used+o.usedAt(nil), budget/20), budget))
	if !o.repays(1) {
		return home[:1], nil
	}
	if !o.repays(2) && len(hosts) == 0 || r.load.finite {
		return home, nil
	}
	for _, s := range r.candidates(hosts) {
		if cores := max(s.offer(), o.usedAt(s)); cores >= r.seatCores()/5 {
			away = append(away, seatsAt(s, cores)...)
		}
	}
	return home, away[:min(len(away), maxInstances-len(home))]
}

// candidates lists the siblings that can take instances: those that have some first, and then by their offers.
func (r *rescaler) candidates(hosts []*Sibling) []*Sibling {
	if !r.query.durable() {
		return nil
	}
	e, offers := r.query.engine, map[*Sibling]float64{}
	e.mu.Lock()
	others := slices.Clone(e.siblings)
	e.mu.Unlock()
	others = slices.DeleteFunc(others, func(s *Sibling) bool {
		offers[s] = s.offer()
		return slices.Contains(hosts, s) || offers[s] == 0 || now() < batch.Time(s.lodging.barredUntil.Load())
	})
	slices.SortStableFunc(others, func(a, b *Sibling) int { return cmp.Compare(offers[b], offers[a]) })
	return append(slices.Clone(hosts), others...)
}

// pinnedSeats spreads n equal seats over this node's cores, then one to each sibling, and then over all again.
func (r *rescaler) pinnedSeats(n int, hosts []*Sibling) []seat {
	round := slices.Repeat([]seat{{nil, 1}}, r.homeCores())
	for _, s := range r.candidates(hosts) {
		round = append(round, seat{s, 1})
	}
	return slices.Repeat(round, n/len(round)+1)[:n]
}

// pieces returns the operator's instances.
func (o *keyedOperator) pieces() []piece {
	pieces := make([]piece, len(o.stats.Instances))
	for i, instance := range o.stats.Instances {
		pieces[i].groups = instance.Groups
		if l, remote := instance.Line.(*remoteLine); remote {
			pieces[i].at = l.sibling
		}
	}
	return pieces
}

// hosts lists the siblings that have instances of the operator and can keep them, and reports whether any cannot.
func (o *keyedOperator) hosts() (hosts []*Sibling, vacate bool) {
	var resting []*Sibling
	for _, instance := range o.stats.Instances {
		switch l, remote := instance.Line.(*remoteLine); {
		case !remote:
		case l.unwelcome.Load():
			resting = append(resting, l.sibling)
			l.sibling.lodging.barredUntil.Store(int64(now().Add(2 * surveyPeriod)))
		case !slices.Contains(hosts, l.sibling):
			hosts = append(hosts, l.sibling)
		}
	}
	slices.SortFunc(hosts, func(a, b *Sibling) int { return cmp.Compare(a.name, b.name) })
	return slices.DeleteFunc(hosts, func(s *Sibling) bool { return slices.Contains(resting, s) }), resting != nil
}

// shareAt returns the share of the operator's key groups that a node has.
func (o *keyedOperator) shareAt(at *Sibling) (share float64) {
	for _, p := range o.pieces() {
		if p.at == at {
			share += float64(p.groups.Len()) / operator.KeyGroups
		}
	}
	return share
}
