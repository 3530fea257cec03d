package scaling

import (
	"fmt"
	"time"
)

const (
	// The ds2 policy grows when demand passes fullShare of the nodes, to a size that it fills to targetShare.
	fullShare   = 0.95
	targetShare = 0.85
)

// patience is how long a shortage must last before it is believed.
func patience(boot time.Duration) time.Duration { return max(3*time.Second, boot/8) }

// holdTime is how long a node must have been spare before it is given back.
func holdTime(boot time.Duration) time.Duration { return max(30*time.Second, 5*boot/2) }

// room is the cores that a node has for rows.
func (l Limits) room(fixed float64) float64 { return max(l.NodeCores-fixed, l.NodeCores/10) }

// catchUp is the factor on demand that also works off the backlog within a hold time or two.
func catchUp(s *situation) float64 {
	if s.Backlog <= slightBacklog {
		return 1
	}
	return 1 + min(float64(s.Backlog)/float64(2*holdTime(s.boot)), 1)
}

// reactive is the ds2 policy. Every node runs every operator, so it applies the
// model to the site as one operator whose instances are nodes.
type reactive struct {
	limits       Limits
	demand       float64
	short, spare spell
	// peak is the highest demand of the spare spell.
	peak float64
}

func (r *reactive) plan(s *situation) Decision {
	if s.At == 0 {
		r.demand = s.Demand
	}
	room, total := r.limits.room(s.Fixed), s.total()
	r.demand += weight(s.step, patience(s.boot)/4) * (s.Demand - r.demand)
	r.demand = min(r.demand, 4*room*float64(r.limits.MaxNodes))
	demand := r.demand * catchUp(s)
	size := func(cores, share float64) int { return whole(cores / (room * share)) }

	short := r.short.extend(size(min(r.demand, s.Demand)*catchUp(s), fullShare) > total, s.step)
	if r.spare == 0 {
		r.peak = 0
	}
	r.peak = max(r.peak, demand)
	spare := r.spare.extend(size(demand, targetShare) < total, s.step)

	d := Decision{Nodes: total, Demand: demand}
	switch {
	case short >= patience(s.boot):
		d.Nodes = size(demand, targetShare)
		d.Reason = fmt.Sprintf("%.0f rows a second need %.2f cores, which is %d nodes of %.2f at %.0f%%", s.Rate, demand, d.Nodes, room, 100*targetShare)
	case spare >= holdTime(s.boot):
		d.Nodes, d.Demand = min(size(r.peak, targetShare), total), r.peak
		d.Reason = fmt.Sprintf("demand has not passed %.2f cores for %v, which is %d nodes of %.2f at %.0f%%", r.peak, holdTime(s.boot).Round(time.Second), d.Nodes, room, 100*targetShare)
		r.spare = 0
	}
	return d
}
