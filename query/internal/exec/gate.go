package exec

import (
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
)

// gate holds back results that a shed row could have changed. A key that ranks
// below the lowest keep rate of some span has lost no row in it.
type gate struct {
	columnHasher
	env   *operator.Env
	probe batch.Batch
}

func newGate(env *operator.Env, columns []int, types []batch.Type) (*gate, error) {
	return &gate{columnHasher: columnHasher{columns: columns}, env: env}, checkColumns(types, columns...)
}

func (g *gate) leastKeep(span batch.Span) float64 {
	if g.env.Cover == nil {
		return 1
	}
	g.probe = batch.Batch{Span: span, Weight: 1}
	return min(g.env.Cover(&g.probe).LeastKeep, 1)
}

// unmatched narrows rows, which found no match in held.Span, to those that
// surely have none, and changes their weights to suit.
func (g *gate) unmatched(held *batch.Batch, rows []int32) []int32 {
	least := g.leastKeep(held.Span)
	if least == 1 {
		return rows
	}
	sure := rows[:0]
	for i, hash := range g.of(held.Columns, rows, false) {
		if row := rows[i]; hash == noKey {
			sure = append(sure, row)
		} else if ranksBelow(hash, least) {
			sure, held.Weights[row] = append(sure, row), 1/least
		}
	}
	return sure
}

// partition reports whether some rows of one key are all that it had, at the
// given lowest rate, and changes their weights to suit.
func (g *gate) partition(held *batch.Batch, rows []int32, least float64) bool {
	if !ranksBelow(g.of(held.Columns, rows[:1], true)[0], least) {
		return false
	}
	for _, row := range rows {
		held.Weights[row] = 1 / least
	}
	return true
}
