package exec

import (
	"math"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/state"
	"github.com/weir-stream/weir/query/internal/expr"
)

// The inputs of a join.
const (
	left  = 0
	right = 1
)

// pairer is what all joins share: it turns pairs of rows into output.
type pairer struct {
	link
	types    [2][]batch.Type
	keyers   [2]keyer
	on       *expr.Filter
	outer    bool
	progress confluence
	meter    meter
	// gate is set if both inputs were sampled by the same key.
	gate *gate

	// from holds the rows that pairs refers to, and lead is the side whose span
	// and watermarks the output takes.
	from  [2]*batch.Batch
	lead  int
	pairs [2][]int32
	// matched is set for each left row that is in a pair for which On holds.
	matched []bool
	// newlyMatched is told of each, if they are rows that a durable join has kept.
	newlyMatched *tracker
	// lonely lists left rows to be sent with NULLs.
	lonely []int32
	batch  *batch.Batch
}

// matchesNothing reports whether the key of the i-th row last read by k has a NULL or
// a NaN. Keys would find those equal, as GROUP BY does, but = does not.
func (k *keyer) matchesNothing(i int) bool {
	for _, key := range k.operands {
		if row := key.Rows[i]; key.IsNull(int(row)) || key.Type == batch.Float && math.IsNaN(key.Floats[row]) {
			return true
		}
	}
	return false
}

// pair offers a row of the given side and one of the other.
func (p *pairer) pair(side int, row, other int32) error {
	p.pairs[side], p.pairs[1-side] = append(p.pairs[side], row), append(p.pairs[1-side], other)
	if len(p.pairs[left]) < emitRows {
		return nil
	}
	return p.sendPairs()
}

func (p *pairer) sendPairs() (err error) {
	b, pairs := p.batch, p.pairs
	if len(pairs[left]) == 0 {
		return nil
	}
	p.pairs = [2][]int32{pairs[left][:0], pairs[right][:0]}
	gather(b.Columns, p.from[left], pairs[left])
	gather(b.Columns[len(p.types[left]):], p.from[right], pairs[right])
	inherit(b, p.from[p.lead], pairs[p.lead])
	b.Selection, b.Weights = nil, batch.Resize(b.Weights, b.Rows)
	for i := range b.Weights {
		l, r := state.WeightOf(p.from[left], pairs[left][i]), state.WeightOf(p.from[right], pairs[right][i])
		if b.Weights[i] = l * r; p.gate != nil {
			// Samples are nested, so the lower rate alone decides on a pair.
			b.Weights[i] = max(l, r)
		}
	}
	foldWeights(b)
	if p.on != nil {
		if b.Selection, err = p.on.Select(b); err != nil || len(b.Selection) == 0 {
			return err
		}
	}
	if p.outer {
		for _, i := range state.Selected(b) {
			if row := pairs[left][i]; !p.matched[row] {
				p.matched[row] = true
				p.newlyMatched.mark(row)
			}
		}
	}
	return p.out.Push(b)
}

// sendLonely sends the lonely rows, which are rows of from.
func (p *pairer) sendLonely(from *batch.Batch) error {
	for rows := range slices.Chunk(p.lonely, emitRows) {
		gather(p.batch.Columns, from, rows)
		for _, v := range p.batch.Columns[len(p.types[left]):] {
			v.Fill(v.Type, batch.Value{Null: true}, len(rows))
		}
		inherit(p.batch, from, rows)
		p.batch.Selection = nil
		if err := p.out.Push(p.batch); err != nil {
			return err
		}
	}
	p.lonely = p.lonely[:0]
	return nil
}
