package scaling

import "time"

// spikeFilter cuts a figure down to twice the highest of the 16 to 32 before it.
// So a lone absurd figure does no harm, bursts that recur pass whole, and a
// leap is believed one observation late.
type spikeFilter struct {
	earlier, lately float64
	count           int
}

func (f *spikeFilter) pass(x float64) float64 {
	const span = 16
	most := 2 * max(f.earlier, f.lately)
	if f.count%span == 0 {
		f.earlier, f.lately = f.lately, 0
	}
	f.count++
	f.lately = max(f.lately, x)
	return min(x, most)
}

// spikes filters the figures that sizes are worked out from.
type spikes struct{ rate, demand, fixed, memory, network, backlog spikeFilter }

func (s *spikes) pass(o *Observation) {
	o.Rate, o.Demand, o.Fixed = s.rate.pass(o.Rate), s.demand.pass(o.Demand), s.fixed.pass(o.Fixed)
	o.Memory, o.Network = s.memory.pass(o.Memory), s.network.pass(o.Network)
	o.Backlog = time.Duration(s.backlog.pass(float64(min(o.Backlog, 24*time.Hour))))
}
