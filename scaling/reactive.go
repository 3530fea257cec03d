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
	limits Limits
	// quick follows demand within the patience. slow also sees bursts with pauses between them.
	quick, slow  float64
	short, spare spell
	// peak is the highest demand of the spare spell.
	peak  float64
	total int
}

func (r *reactive) plan(s *situation) Decision {
	room, total := r.limits.room(s.Fixed), s.total()
	size := func(cores, share float64) int { return whole(cores / (room * share)) }
	r.quick += weight(s.step, patience(s.boot)/4) * (s.Demand - r.quick)
	r.slow += weight(s.step, 2*patience(s.boot)) * (s.Demand - r.slow)
	demand := max(r.quick, r.slow) * catchUp(s)

	if total != r.total {
		r.total, r.short, r.spare = total, 0, 0
	}
	if r.spare == 0 {
		r.peak = 0
	}
	r.peak = max(r.peak, r.quick*catchUp(s))
	short := r.short.extend(size(demand, fullShare) > total, s.step)
	spare := r.spare.extend(size(r.peak, targetShare) < total, s.step)
	// The tail of a fall does not count, so that the nodes go in one step.
	if spare <= 2*patience(s.boot) {
		r.peak = r.quick * catchUp(s)
	}

	d := Decision{Nodes: total, Demand: demand}
	switch fewest := max(size(r.peak, targetShare), whole(r.limits.holding(s.Memory))); {
	case short >= patience(s.boot):
		d.Nodes = size(demand, targetShare)
		d.Reason = fmt.Sprintf("%.0f rows a second need %.2f cores, which is %d nodes of %.2f at %.0f%%", s.Rate, demand, d.Nodes, room, 100*targetShare)
	case spare >= holdTime(s.boot) && fewest < total:
		d.Nodes, d.Demand = fewest, r.peak
		d.Reason = fmt.Sprintf("demand has settled at %.2f cores or less for %v, so %d nodes of %.2f are enough", r.peak, holdTime(s.boot).Round(time.Second), d.Nodes, room)
	}
	return d
}
