package scaling

import (
	"fmt"
	"time"
)

const (
	thresholdShare  = 0.8
	thresholdWindow = 30 * time.Second
	thresholdHold   = 5 * time.Minute
)

// threshold is the baseline, after SEEP (Castro Fernandez et al., SIGMOD 2013).
// It adds a node when the mean CPU of the last 30 s exceeds 80% and none is
// booting. It removes one after five minutes in which the rest would have kept
// that mean under 80%.
type threshold struct {
	limits Limits
	// seconds holds the share in use in each of the last seconds on this many nodes.
	seconds [thresholdWindow / time.Second]float64
	filled  int
	nodes   int
	spare   spell
}

func (t *threshold) plan(s *situation) Decision {
	if s.Nodes != t.nodes {
		t.nodes, t.filled, t.spare = s.Nodes, 0, 0
	}
	for range s.At/time.Second - (s.At-s.step)/time.Second {
		t.seconds[t.filled%len(t.seconds)] = s.Used
		t.filled++
	}
	var used float64
	known := t.seconds[:min(t.filled, len(t.seconds))]
	for _, share := range known {
		used += share / float64(len(known))
	}
	nodes := float64(s.Nodes)
	spare := t.spare.extend(used*nodes < thresholdShare*(nodes-1), s.step)

	d := Decision{Nodes: s.total(), Demand: used * nodes * t.limits.NodeCores}
	switch {
	case s.Booting > 0:
	case len(known) == len(t.seconds) && used > thresholdShare:
		d.Nodes++
		d.Reason = fmt.Sprintf("CPU was at %.0f%% for %v, above %.0f%%", 100*used, thresholdWindow, 100*thresholdShare)
	case spare >= thresholdHold:
		d.Nodes--
		d.Reason = fmt.Sprintf("one node fewer would have stayed under %.0f%% of CPU for %v", 100*thresholdShare, thresholdHold)
	}
	return d
}
