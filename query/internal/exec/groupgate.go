package exec

import (
	"errors"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// groupGate passes those groups of a window that cannot have lost a row. Each
// holds one sampled key.
type groupGate struct {
	*gate
	plan.GroupGate
	keyColumns []*batch.Vector
	whole      []int32
}

func (c *compiler) groupGate(n *plan.Aggregate, keyTypes []batch.Type) (*groupGate, error) {
	if min(n.Gate.Before, n.Gate.After) < 0 || max(n.Gate.Before, n.Gate.After) > maxLength {
		return nil, errors.New("the rows of a group must be within 10,000 years of its window")
	}
	g, err := newGate(c.env, n.SampledKeys, keyTypes)
	return &groupGate{gate: g, GroupGate: *n.Gate, keyColumns: batch.New(keyTypes).Columns}, err
}

// admit returns the groups that are whole, and the weight of each.
func (g *groupGate) admit(window batch.Span, keys *state.Keys, groups []int32) (whole []int32, weight float64) {
	least := g.leastKeep(batch.Span{Start: window.Start.Add(-g.Before), End: window.End.Add(g.After)})
	if least == 1 {
		return groups, 1
	}
	keys.Columns(groups, g.keyColumns)
	g.whole = g.whole[:0]
	for i, hash := range g.of(g.keyColumns, state.Sequence(len(groups)), true) {
		if g.Salted {
			hash = absorb(hash, uint64(window.Start))
		}
		if ranksBelow(hash, least) {
			g.whole = append(g.whole, groups[i])
		}
	}
	return g.whole, 1 / least
}
