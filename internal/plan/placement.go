package plan

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
)

// AtHome is the Placement.Strategy of a query that never leaves its home.
const AtHome = "home"

// Placement says how to choose the site at which a query's Home runs. Its zero value is the default.
type Placement struct {
	// Strategy is AtHome, "rtr", "rtr+rp" or "auto", which is what an empty one means.
	Strategy string `json:"strategy,omitempty"`
	// RunAt, if set, is the site to use, whatever the estimates.
	RunAt string `json:"run_at,omitempty"`
	// EnergyWeight is the milliseconds of response time that one watt is worth.
	EnergyWeight float64 `json:"energy_weight,omitempty"`
	// MoveAfter is how long another site must be clearly better for, or 0 for the default.
	MoveAfter batch.Duration `json:"move_after,omitempty"`
}

// Windowed reports whether all state at and below a node goes when windows close, or is a table to
// look rows up in. It takes no account of users' operators.
func (q *Query) Windowed(n *Node) bool {
	switch {
	case n.Aggregate != nil && n.Aggregate.Window == nil, n.Rank != nil && n.Rank.Window == nil, n.Over != nil && n.Over.Extent == nil:
		return false
	case n.Join != nil && n.Join.Windows == nil && n.Join.Interval == nil && !slices.ContainsFunc(n.Inputs, q.static):
		return false
	}
	return !slices.ContainsFunc(n.Inputs, func(in *Node) bool { return !q.Windowed(in) })
}

func (q *Query) static(n *Node) bool {
	if n.Read != nil {
		return q.Fragments[n.Read.Fragment].Scan.Static
	}
	return !slices.ContainsFunc(n.Inputs, func(in *Node) bool { return !q.static(in) })
}
