package site

import (
	"cmp"
	"math"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/runtime"
)

// latest returns the definition that a running query now has. The caller holds s.mu.
func (s *Site) latest(def *definition) *definition {
	if current := s.defined.get(queryKind, def.name); current != nil && current.ID == def.ID && current.plan != nil {
		return current
	}
	return def
}

// pinParallelism tells a query that has been prepared of its option. The caller holds s.mu.
func (s *Site) pinParallelism(q *homedQuery) {
	if q.run != nil {
		q.run.SetParallelism(s.latest(q.definition).plan.Parallelism)
	}
}

func (s *Site) logMove(q *homedQuery, m runtime.MoveReport) {
	log := s.config.Log.With("query", q.name, "operator", m.Operator, "key_groups", m.KeyGroups, "bytes", m.Bytes, "reason", m.Reason)
	switch {
	case q.shard == nil:
	case m.Err != nil:
		log.WarnContext(s.traceMove(q, m), "gave up moving key groups", "took", m.Took, "error", m.Err)
	case m.Took > 0:
		log.InfoContext(s.traceMove(q, m), "moved key groups", "took", m.Took)
	default:
		log.Info("moving key groups")
	}
}

func describeOperators(operators []runtime.OperatorStatus, home string) (list []client.Operator) {
	for _, o := range operators {
		described := client.Operator{
			Kind: o.Kind, TrueRate: math.Round(o.TrueRate), Selectivity: math.Round(o.Selectivity*1e4) / 1e4,
			Moves: o.Moves, Moving: o.Moving, Bottleneck: o.Bottleneck,
		}
		for _, in := range o.Instances {
			described.Instances = append(described.Instances, client.Instance{Node: cmp.Or(in.Node, home), KeyGroups: in.KeyGroups, Bytes: in.Bytes})
		}
		list = append(list, described)
	}
	return list
}
