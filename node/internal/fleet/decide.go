package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/scaling"
)

// mostFixedShare is the most of a node that is taken to go to its merely running.
const mostFixedShare = 0.25

// decide asks the policy how many nodes should serve.
func (s *steward) decide(l *ledger) {
	o := s.observe(l)
	d := s.policy.Decide(o)
	figures := client.Figures{
		Serving: o.Nodes, Booting: o.Booting, Rate: o.Rate, Demand: o.Demand, Used: o.Used, Busiest: o.Busiest, Shed: o.Shed,
		BacklogMS: o.Backlog.Milliseconds(), StateBytes: int64(o.Memory), Bottleneck: d.Bottleneck,
	}
	// A policy that is asked again while a provider fails says the same again.
	if d.Reason != "" && (d.Nodes != l.Wanted || d.Bottleneck != s.bottleneck) {
		l.note(client.ScalingEvent{Kind: client.Decided, From: o.Nodes + o.Booting, To: d.Nodes, Reason: d.Reason, Figures: &figures})
	}
	l.Wanted, s.bottleneck = d.Nodes, d.Bottleneck

	reason := d.Reason
	if wait := s.starts.until - s.round; wait > 0 && o.Nodes+o.Booting < d.Nodes {
		reason = fmt.Sprintf("%s; after a failure, the next start is in %v", cmp.Or(reason, "a node is missing"), time.Duration(wait)*s.Round)
	}
	s.outlook.Store(&outlook{reason, figures})
}

// observe sums up the site. A node that is silent counts as it last was, until it is lost.
func (s *steward) observe(l *ledger) scaling.Observation {
	working := l.in(client.Working)
	_, present := s.lastingNodes()
	o := scaling.Observation{At: time.Since(s.began), Nodes: present + len(working)}
	// One that has just joined is a spare until this round ends. Those beyond what is wanted are to stay spares.
	o.Booting = min(len(l.in(client.Starting, client.Spare)), max(l.Wanted-o.Nodes, 0))
	var kept, serving, used, useful, fixed float64
	leastFixed := math.Inf(1)
	for _, id := range slices.Sorted(maps.Keys(s.nodes)) {
		h := s.nodes[id]
		if !h.heard || h.silence >= s.graceRounds() {
			continue
		}
		u := h.Usage
		used, useful = used+u.Used, useful+u.Useful
		o.Rate, kept, o.Demand, o.Memory = o.Rate+u.Rate, kept+u.Kept, o.Demand+u.Demand, o.Memory+float64(u.StateBytes)
		o.Backlog, o.Bottleneck = max(o.Backlog, u.Backlog), cmp.Or(o.Bottleneck, u.Bottleneck)
		if u.Budget > 0 && (h.lasting || slices.ContainsFunc(working, func(w *client.Worker) bool { return w.Node == id })) {
			serving++
			fixed, leastFixed = fixed+u.Fixed, min(leastFixed, u.Fixed, mostFixedShare*u.Budget)
			o.Used, o.Busiest = o.Used+u.Used/u.Budget, max(o.Busiest, u.Used/u.Budget)
		}
	}
	if useful > used && used > 0 {
		// Time that a busy machine gave to other processes was of no use.
		o.Demand *= used / useful
	}
	if serving > 0 {
		// What one node spends beyond the least, as on merging, is no cost of having a node.
		o.Fixed, o.Used, o.Demand = leastFixed, o.Used/serving, o.Demand+fixed-serving*leastFixed
	}
	if o.Rate > 0 {
		o.Shed = max(1-kept/o.Rate, 0)
	}
	return o
}

// staff brings the workers into line with what is wanted, and returns the names of those to start.
func (s *steward) staff(l *ledger) (added []string) {
	all, present := s.lastingNodes()
	room := max(l.MaxNodes-all, 0)
	working := min(max(l.Wanted-present, 0), room)
	kept := min(working+l.SpareNodes, room)

	// A drain can take long, and holds a place within the limit, so one that is wanted again is called off.
	draining, missing := l.in(client.Draining), kept-len(l.in(client.Starting, client.Working, client.Spare))
	for _, w := range draining[:min(max(missing, 0), len(draining))] {
		w.State = client.Spare
	}

	// The highest slots go first, and wait for any higher one that is starting if they must.
	joined, starting := l.in(client.Working, client.Spare), l.in(client.Starting)
	for _, w := range slices.Backward(joined[min(kept, len(joined)):]) {
		if s.traits.Ordered && len(starting) > 0 && starting[len(starting)-1].Slot > w.Slot {
			break
		}
		w.State = client.Draining
	}
	busy, spares := l.in(client.Working), l.in(client.Spare)
	for _, w := range busy[min(working, len(busy)):] {
		w.State = client.Spare
	}
	for _, w := range spares[:min(max(working-len(busy), 0), len(spares))] {
		w.State = client.Working
	}

	for s.round >= s.starts.until {
		live := l.in(client.Starting, client.Working, client.Spare)
		// A slot below one in use runs anyway. Once it works again, the highest can go.
		gap := s.traits.Ordered && len(live) > 0 && l.freeSlot() < live[len(live)-1].Slot
		if !gap && (len(live) >= kept || len(l.Workers) >= room) {
			break
		}
		added = append(added, l.add(s.Site))
	}
	return added
}

// Steady returns a policy that keeps a site at one size, whatever its load.
func Steady(nodes int) scaling.Policy { return steady(nodes) }

type steady int

func (n steady) Decide(o scaling.Observation) scaling.Decision {
	d := scaling.Decision{Nodes: int(n)}
	if d.Nodes != o.Nodes+o.Booting {
		d.Reason = fmt.Sprintf("scaling is off, and --min-nodes is %d", n)
	}
	return d
}
