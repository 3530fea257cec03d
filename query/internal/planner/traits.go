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
	default:
		return !slices.ContainsFunc(r.inputs, func(input *relation) bool { return !b.perSource(input) })
	}
	return len(b.scans) == 1 && slices.Contains(keys, b.scans[0].id(plan.SiteColumn)) && b.perSource(r.inputs[0])
}

// unsampled says why dropping random rows could make r invent results, or is "".
func (b *binder) unsampled(r *relation) string {
	if !slices.ContainsFunc(b.scans[r.firstScan:r.lastScan+1], func(s *scan) bool { return !s.Static }) {
		return ""
	}
	switch {
	case r.op == joinOp && r.isLookup():
	case r.op == joinOp && r.join.Outer:
		return "an outer join would report rows as unmatched when their match was shed"
	case r.op == joinOp && slices.ContainsFunc(r.inputs, (*relation).raw):
		return "a join of raw rows needs both rows of each pair"
	case r.op == windowOp && r.bounds.Kind == plan.Session:
		return "shedding a row could split a session in two"
	case r.op == overOp:
		return "OVER computes each row from the rows before it"
	case r.op == rankOp && r.rank.Number && r.raw():
		return "ROW_NUMBER would give a shed row's place to another"
	}
	for _, input := range r.inputs {
		if reason := b.unsampled(input); reason != "" {
			return reason
		}
	}
	return ""
}

// raw reports whether some rows of r are sampled rows, not estimates from them.
func (r *relation) raw() bool {
	if r.op == scanOp {
		return !r.scan.Static
	}
	return r.op != aggregateOp && slices.ContainsFunc(r.inputs, (*relation).raw)
}
