package scaling

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Observation is the state of a whole site since the last observation.
type Observation struct {
	// At is the time on any steady clock.
	At time.Duration
	// Rate is the rows offered each second, whether they are shed or not.
	Rate float64
	// Demand is the cores of useful time that keeping all of them would take.
	Demand float64
	// Fixed is the cores that each node spends whatever it keeps.
	Fixed float64
	// Used and Busiest are the mean and the highest share of a node's cores in use.
	Used, Busiest float64
	// Shed is the share of rows being shed.
	Shed float64
	// Backlog is how far behind the furthest query is.
	Backlog time.Duration
	// Bottleneck names a limit that more nodes cannot lift, if one is known.
	Bottleneck string
	// Memory is the bytes of state, and Network the bytes a second between nodes.
	Memory, Network float64
	// Nodes serve. Booting have been asked for and do not serve yet.
	Nodes, Booting int
}

// Limits describe a site's nodes, and bound what a policy may ask for.
type Limits struct {
	MinNodes, MaxNodes int
	// NodeCores is the CPU budget of one node.
	NodeCores float64
	// NodeMemory is the bytes of state that a node can hold, and NodeNetwork the
	// bytes that it can send in a second. Zero means no limit.
	NodeMemory, NodeNetwork float64
	// Boot is a first guess at how long a node takes to start. A policy learns the rest.
	Boot time.Duration
	// NodeHours caps the node-hours of any 24 hours, booting included. Zero means no cap.
	NodeHours float64
}

// Decision is what a policy wants, and why.
type Decision struct {
	// Nodes is how many should serve or boot.
	Nodes int
	// Reason is a sentence with the figures. It is empty if there is nothing to
	// change and nothing holds the policy back.
	Reason string
	// Bottleneck is set while the policy holds that more nodes would not help.
	Bottleneck string
	// Demand is the cores that the policy planned for.
	Demand float64
	// Boot is how long it takes a node to start, as learnt so far.
	Boot time.Duration
}

// Policy decides how many nodes a site should have.
type Policy interface {
	Decide(Observation) Decision
}

// NewPolicy returns the policy called ds2, proactive or threshold.
func NewPolicy(name string, limits Limits) (Policy, error) {
	switch name {
	case "ds2":
		return within(limits, &guarded{planner: &reactive{limits: limits}, limits: limits})
	case "proactive":
		return NewProactive(limits, nil)
	case "threshold":
		return within(limits, &threshold{limits: limits})
	}
	return nil, fmt.Errorf("there is no scaling policy %q: use ds2, proactive or threshold", name)
}

// NewProactive returns the proactive policy with a forecast in place of its own,
// unless that is nil. The forecast takes the recent rate, and returns the rate
// one boot time ahead. It is ignored while it does worse than "no change".
func NewProactive(limits Limits, forecast func(recent float64) float64) (Policy, error) {
	p := &proactive{limits: limits}
	p.workload.Given = forecast
	return within(limits, &guarded{planner: p, limits: limits})
}

func within(limits Limits, p planner) (Policy, error) {
	if err := limits.check(); err != nil {
		return nil, err
	}
	return &bounded{planner: p, limits: limits, boot: bootTimer{estimate: limits.Boot}}, nil
}

const (
	mostNodes   = 1 << 20
	longestBoot = time.Hour
	// largest is beyond any real figure, and leaves room to square it.
	largest = 1e18
)

func (l Limits) check() error {
	switch {
	case l.MinNodes < 1 || l.MaxNodes < l.MinNodes || l.MaxNodes > mostNodes:
		return fmt.Errorf("cannot scale between %d and %d nodes: the least must be 1 or more, and the most between that and %d", l.MinNodes, l.MaxNodes, mostNodes)
	case !sane(l.NodeCores, l.NodeMemory, l.NodeNetwork, l.NodeHours) || l.NodeCores == 0:
		return errors.New("cannot scale: a node's cores must be above 0, and its memory, its network and the cap on node-hours 0 or more")
	case l.Boot < 0 || l.Boot > longestBoot:
		return fmt.Errorf("cannot scale with a boot time of %v: give one between 0 and %v", l.Boot, longestBoot)
	case l.NodeHours > 0 && l.NodeHours < 24*float64(l.MinNodes):
		return fmt.Errorf("%g node-hours a day do not pay for the least of %d nodes: allow %d or more", l.NodeHours, l.MinNodes, 24*l.MinNodes)
	}
	return nil
}

func sane(figures ...float64) bool {
	for _, f := range figures {
		if !(f >= 0 && f <= largest) {
			return false
		}
	}
	return true
}

// situation is a sound observation, and what has been learnt around it.
type situation struct {
	Observation
	// step is the time since the last one. At is the sum of the steps.
	step time.Duration
	// clock also counts the gaps, and so tells the time of day.
	clock time.Duration
	boot  time.Duration
	// most is the most nodes that the limits allow now.
	most int
}

func (s *situation) total() int { return s.Nodes + s.Booting }

// planner is a policy that leaves bad input and the limits to bounded.
type planner interface {
	plan(*situation) Decision
}

// longestStep is the most time that one observation can stand for, so that a
// gap is not taken for a long spell of whatever comes after it.
const longestStep = 15 * time.Second

// longestGap is as far back as any policy remembers.
const longestGap = 25 * time.Hour

// bounded keeps bad observations from a planner, and its decisions within the limits.
type bounded struct {
	planner planner
	limits  Limits
	boot    bootTimer
	budget  budget
	spikes  spikes
	clock   time.Duration
	now     situation
	last    time.Duration
	started bool
}

func (b *bounded) Decide(o Observation) Decision {
	var elapsed time.Duration
	if b.started && o.At > b.last {
		elapsed = min(max(o.At-b.last, 0), longestGap)
		b.clock = (b.clock + elapsed) % (365 * 24 * time.Hour)
	}
	b.started, b.last = true, o.At
	o.Nodes, o.Booting = min(max(o.Nodes, 0), mostNodes), min(max(o.Booting, 0), mostNodes)
	total := o.Nodes + o.Booting
	affordable := b.budget.spend(b.limits, total, elapsed, b.boot.estimate)

	d := Decision{Nodes: total}
	if o.Nodes > 0 && o.Backlog >= 0 && sane(o.Rate, o.Demand, o.Fixed, o.Used, o.Busiest, o.Shed, o.Memory, o.Network) {
		step := min(elapsed, longestStep)
		o.At, o.Used, o.Busiest, o.Shed = b.now.At+step, min(o.Used, 1), min(o.Busiest, 1), min(o.Shed, 1)
		b.spikes.pass(&o)
		b.boot.observe(&o)
		b.now = situation{Observation: o, step: step, clock: b.clock, boot: b.boot.estimate, most: min(b.limits.MaxNodes, affordable)}
		d = b.planner.plan(&b.now)
	}
	d.Boot = b.boot.estimate

	switch {
	case d.Nodes > affordable && affordable < b.limits.MaxNodes:
		d.limit(affordable, fmt.Sprintf("the cap of %g node-hours a day allows %d", b.limits.NodeHours, affordable))
	case d.Nodes > b.limits.MaxNodes:
		d.limit(b.limits.MaxNodes, fmt.Sprintf("the site may have at most %d", b.limits.MaxNodes))
	case d.Nodes < b.limits.MinNodes && total == b.limits.MinNodes:
		d.Nodes, d.Reason = total, ""
	case d.Nodes < b.limits.MinNodes:
		d.limit(b.limits.MinNodes, fmt.Sprintf("the site must have at least %d", b.limits.MinNodes))
	}
	return d
}

func (d *Decision) limit(nodes int, why string) {
	if d.Reason != "" {
		why = d.Reason + ", but " + why
	}
	d.Nodes, d.Reason = nodes, why
}

// whole rounds a count of nodes or instances up, past any error of arithmetic.
func whole(n float64) int {
	if !(n > 1) {
		return 1
	}
	return int(math.Ceil(min(n, mostNodes) - 1e-9))
}

// spell measures how long something has been true without a break.
type spell time.Duration

func (p *spell) extend(holds bool, step time.Duration) time.Duration {
	if *p += spell(step); !holds {
		*p = 0
	}
	return time.Duration(*p)
}

// weight is that of a new value in a mean that forgets with the given time constant.
func weight(step, memory time.Duration) float64 {
	return 1 - math.Exp(-float64(step)/float64(memory))
}
