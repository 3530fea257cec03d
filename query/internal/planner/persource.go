package planner

import (
	"slices"

	"github.com/weir-stream/weir/internal/plan"
)

// perSource reports whether no result of r depends on rows of two sources.
func (b *binder) perSource(r *relation) bool {
	var keys []id
	switch r.op {
	case limitOp, joinOp:
		return false
	case aggregateOp:
		keys = r.made
	case rankOp:
		keys = r.rank.Partition
	case overOp:
		keys = r.over.Partition
	case processOp:
		keys = r.process.State.Partition
	default:
		return !slices.ContainsFunc(r.inputs, func(input *relation) bool { return !b.perSource(input) })
	}
	return len(b.scans) == 1 && slices.Contains(keys, b.scans[0].id(plan.SiteColumn)) && b.perSource(r.inputs[0])
}
