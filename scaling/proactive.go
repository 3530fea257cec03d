package scaling

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-stream/weir/scaling/internal/forecast"
)

const (
	// A node is started if the chance that it will be needed is above startChance,
	// and kept while that is above keepChance.
	startChance = 0.4
	keepChance  = 0.25
	// It is needed once the others would be fuller than startShare, or than keepShare.
	startShare = 0.98
	keepShare  = 0.95

	// slotsPerBoot sets how often the policy plans.
	slotsPerBoot = 8
	// moveRate is the bytes a second at which a node hands over state, if its network is not known.
	moveRate = 50e6
	// moveWorth is how many times longer than the move a node must have been spare.
	moveWorth = 20
)

// proactive is the decision model. It sizes the site for the rate that may come
// when a node that is started now will serve. So its headroom is small for a
// load that it forecasts well, and large for one that it does not.
type proactive struct {
	limits      Limits
	workload    forecast.Model
	performance performance

	slot  usage
	since time.Duration
	// start is the last slot's plan, and kept the most nodes worth keeping in the last slots.
	start plan
	kept  recentPeak
	short spell
	// before is the rate in the last observation, and mean that of the last slot or few seconds.
	before, mean float64
}

// plan is the size for a forecast.
type plan struct {
	nodes            int
	resource, method string
	expected, rate   float64
}

func (p *proactive) plan(s *situation) Decision {
	length := max(time.Second, s.boot/slotsPerBoot)
	if share := float64(s.step) / float64(length); share > 0 {
		p.workload.Observe(s.Rate, share)
		p.slot.add(s, share)
	}
	// Observations come only about once a second, so a slot may end a little early.
	if elapsed := s.At - p.since; elapsed >= length-time.Second/4 {
		p.since = s.At
		p.endSlot(s, elapsed)
	}

	total := s.total()
	d := Decision{Nodes: total, Demand: p.performance.cores(p.start.rate)}
	keep, known := p.kept.peak()
	switch short := p.short.extend(p.start.nodes > total, s.step); {
	case short >= patience(0):
		// A leap late in a slot is only partly in its mean.
		p.cover(min(s.Rate, p.before) * catchUp(s))
		d.Nodes, d.Demand = p.start.nodes, p.performance.cores(p.start.rate)
		d.Reason = fmt.Sprintf("%.0f rows a second are expected in %v (by %s) and %.0f are possible, which takes the %s of %d nodes",
			p.start.expected, s.boot.Round(time.Second), p.start.method, p.start.rate, p.start.resource, d.Nodes)
	case known && keep < total && s.Booting == 0:
		d.Nodes = keep
		d.Reason = fmt.Sprintf("no forecast of the last %v has needed more than %d nodes, and %.0f rows a second are expected",
			p.hold(s).Round(time.Second), keep, p.start.expected)
	}
	p.before = s.Rate
	return d
}

// cover raises the plan to a rate.
func (p *proactive) cover(rate float64) {
	p.start.rate = max(p.start.rate, rate)
	nodes, resource := p.performance.nodes(p.limits, p.start.rate, startShare)
	p.start.nodes, p.start.resource = whole(nodes), resource
}

func (p *proactive) endSlot(s *situation, length time.Duration) {
	// No forecast explains away a rate that has held for two slots, or bursts that are only seconds apart.
	was := p.mean
	p.mean += min(float64(length)/float64(2*patience(0)), 1) * (p.slot.rate - p.mean)
	held := max(min(p.performance.last.rate, p.slot.rate), min(was, p.mean))
	p.performance.learn(p.slot)
	p.slot = usage{}
	// A new node is of use once it has booted and taken its share of the state.
	ahead := int((s.boot+p.moveTime(s)+patience(0))/length) + 1
	f := p.workload.EndSlot(s.clock, length, ahead)

	p.start = plan{method: f.Method, expected: f.Rate}
	p.cover(max(f.Exceeded(startChance), held) * catchUp(s))
	worth, _ := p.performance.nodes(p.limits, max(f.Exceeded(keepChance), p.performance.last.rate, held)*catchUp(s), keepShare)
	p.kept.add(whole(worth), s.At, p.hold(s))
}

// moveTime is how long one node's share of the state takes to move.
func (p *proactive) moveTime(s *situation) time.Duration {
	rate := p.limits.NodeNetwork
	if rate == 0 {
		rate = moveRate
	}
	return time.Duration(min(s.Memory/float64(s.Nodes)/rate, longestBoot.Seconds()/moveWorth) * float64(time.Second))
}

// hold is how long a plan stands. The slower state is to move, the longer.
func (p *proactive) hold(s *situation) time.Duration {
	return holdTime(s.boot) + moveWorth*p.moveTime(s)
}

// recentPeak is the highest count of a while, which it keeps in parts.
type recentPeak struct {
	parts [9]int
	begun int
	since time.Duration
	most  int
}

func (r *recentPeak) add(count int, at, while time.Duration) {
	if r.begun == 0 || at-r.since >= while/time.Duration(len(r.parts)) {
		r.parts[r.begun%len(r.parts)] = 0
		r.begun, r.since = r.begun+1, at
	}
	part := &r.parts[(r.begun-1)%len(r.parts)]
	*part = max(*part, count)
	r.most = slices.Max(r.parts[:])
}

// peak reports false until the whole while has been seen.
func (r *recentPeak) peak() (int, bool) { return r.most, r.begun > len(r.parts) }
