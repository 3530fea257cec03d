package scaling

import "time"

// budget holds a site to its node-hours in any 24 hours. The least nodes are
// paid for first, so it counts only those above them.
type budget struct {
	// hours are the node-hours of this hour and the 24 before it.
	hours [25]float64
	hour  int
	into  time.Duration
}

// spend bills the nodes for the time elapsed, and returns how many are affordable now.
func (b *budget) spend(l Limits, nodes int, elapsed, boot time.Duration) int {
	if l.NodeHours == 0 {
		return mostNodes
	}
	extra := float64(max(min(nodes, l.MaxNodes)-l.MinNodes, 0))
	for elapsed > 0 {
		part := min(elapsed, time.Hour-b.into)
		b.hours[b.hour] += extra * part.Hours()
		elapsed -= part
		if b.into += part; b.into == time.Hour {
			b.hour, b.into = (b.hour+1)%len(b.hours), 0
			b.hours[b.hour] = 0
		}
	}
	left := l.NodeHours - 24*float64(l.MinNodes)
	for _, spent := range b.hours {
		left -= spent
	}
	// A node is worth starting only if it can be paid for well beyond its boot.
	stay := max(5*boot, time.Minute).Hours()
	keep := min(extra, left/time.Minute.Hours())
	return l.MinNodes + int(min(max(left/stay, keep, 0), mostNodes))
}
