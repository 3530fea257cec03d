package node

import (
	"cmp"
	"fmt"
	"math"
)

// The values of Placement.Tier.
const (
	edgeTier  = "edge"
	cloudTier = "cloud"
)

// Placement describes a node to those who choose where their queries run. Its fields follow the rules of Config's.
type Placement struct {
	// Tier is "edge", the default, or "cloud".
	Tier string `json:"tier,omitempty"`
	// Watts is the power that one busy core draws. 0 gives no figure.
	Watts *float64 `json:"watts,omitempty"`
}

func (p Placement) check() error {
	if p.Tier != "" && p.Tier != edgeTier && p.Tier != cloudTier {
		return fmt.Errorf("there is no tier %q: give --tier %s or %s", p.Tier, edgeTier, cloudTier)
	}
	if watts := p.watts(); watts < 0 || math.IsNaN(watts) || math.IsInf(watts, 0) {
		return fmt.Errorf("--watts must be a number of at least 0, and not %g", watts)
	}
	return nil
}

func (p Placement) or(last Placement) Placement {
	return Placement{cmp.Or(p.Tier, last.Tier), cmp.Or(p.Watts, last.Watts)}
}

func (p Placement) watts() float64 { return *cmp.Or(p.Watts, new(0.0)) }
