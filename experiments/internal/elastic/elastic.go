// Package elastic drives a scaling policy in virtual time, on a fluid model of
// a site whose nodes take a while to boot.
//
// Work spreads evenly over the nodes that serve. What they cannot do at once
// waits for up to a second, and the rest is shed. A node is billed from the
// request for it, and stops at once. Moving state takes no time.
package elastic

import (
	"context"
	"math"
	"time"

	"github.com/weir-stream/weir/scaling"
)

const (
	// Boot is how long a node takes to start.
	Boot = 2 * time.Minute
	// RowsPerNode is the rows that a node can take in a second.
	RowsPerNode = 100_000
	// longestWait is in seconds.
	longestWait = 1
)

// Limits are those of the site. No trace comes near its most nodes.
func Limits() scaling.Limits {
	return scaling.Limits{MinNodes: 1, MaxNodes: 10_000, NodeCores: 1, Boot: Boot}
}

// Load is work in nodes, held flat between samples.
type Load struct {
	// Step is a whole number of seconds.
	Step    time.Duration
	Samples []float64
}

// Seconds is the load's length.
func (l Load) Seconds() int { return len(l.Samples) * int(l.Step/time.Second) }

// At returns the work in a second. The last sample goes on for ever.
func (l Load) At(second int) float64 {
	return l.Samples[min(second/int(l.Step/time.Second), len(l.Samples)-1)]
}

// Result is what a policy came to on a load.
type Result struct {
	// Shed is the share of all rows that were shed.
	Shed float64 `json:"shed_share"`
	// WaitMS is how long the mean row that was kept waited for a node.
	WaitMS    float64 `json:"mean_wait_ms"`
	NodeHours float64 `json:"node_hours"`
	// Rescales counts the decisions that changed the number of nodes.
	Rescales int `json:"rescales"`
	// Nodes holds the nodes that served at the start of each minute.
	Nodes []int `json:"-"`
}

// Run lets a policy observe the site once a second. The site starts with the
// nodes that the mean load of its first boot time fills to 80%.
func Run(ctx context.Context, load Load, policy scaling.Policy) (Result, error) {
	const boot = int(Boot / time.Second)
	var r Result
	var queue, offered, shed, waited, first float64
	for second := range boot {
		first += load.At(second) / float64(boot)
	}
	nodes := max(1, int(math.Ceil(first/0.8)))
	var ready []int // The second at which each booting node will serve, in order.

	for second := range load.Seconds() {
		for len(ready) > 0 && ready[0] <= second {
			nodes, ready = nodes+1, ready[1:]
		}
		if second%60 == 0 {
			if r.Nodes = append(r.Nodes, nodes); ctx.Err() != nil {
				return r, ctx.Err()
			}
		}
		work, capacity := load.At(second), float64(nodes)
		done := min(queue+work, capacity)
		lost := max(queue+work-done-longestWait*capacity, 0)
		queue = max(queue+work-done-lost, 0)
		offered, shed, waited = offered+work, shed+lost, waited+queue
		r.NodeHours += float64(nodes+len(ready)) / 3600

		o := scaling.Observation{
			At: time.Duration(second+1) * time.Second, Rate: work * RowsPerNode, Demand: work,
			Used: done / capacity, Busiest: done / capacity, Backlog: time.Duration(queue / capacity * float64(time.Second)),
			Nodes: nodes, Booting: len(ready),
		}
		if work > 0 {
			o.Shed = min(lost/work, 1)
		}
		want := policy.Decide(o).Nodes
		if want != nodes+len(ready) {
			r.Rescales++
		}
		for nodes+len(ready) < want {
			ready = append(ready, second+1+boot)
		}
		nodes = min(nodes, want)
		ready = ready[:want-nodes]
	}
	// By Little's law, the queue's sum over time is the sum of all waits.
	r.Shed, r.WaitMS = shed/offered, 1000*waited/(offered-shed)
	return r, nil
}
