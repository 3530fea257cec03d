package scaling

import "time"

// bootTimer learns how long a node takes to start. It times the oldest of the
// nodes that are booting, from the request to the first arrival.
type bootTimer struct {
	estimate       time.Duration
	asked, last    time.Duration
	nodes, booting int
	timing, seen   bool
}

func (b *bootTimer) observe(o *Observation) {
	switch {
	case b.timing && o.Nodes > b.nodes:
		b.estimate += (min(o.At-b.asked, longestBoot) - b.estimate) / 2
		b.timing = false
	case b.timing && o.Booting < b.booting:
		b.timing = false // It failed or was called off.
	case b.seen && b.booting == 0 && o.Booting > 0:
		b.timing, b.asked = true, b.last
	}
	b.nodes, b.booting, b.last, b.seen = o.Nodes, o.Booting, o.At, true
}
