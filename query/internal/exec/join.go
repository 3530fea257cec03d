package exec

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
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
	// lonely lists left rows to be sent with NULLs.
	lonely []int32
	batch  *batch.Batch
}

// hasNullKey reports whether the i-th row last read by k can match nothing.
func (k *keyer) hasNullKey(i int) bool {
	for _, key := range k.operands {
		if key.IsNull(int(key.Rows[i])) {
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
			p.matched[pairs[left][i]] = true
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

// windowJoin keeps both sides of each window, and joins them when it closes.
type windowJoin struct {
	pairer
	routers [2]router
	panes   panes[*joinPane]
	// first and next chain the right rows of each key.
	first, next []int32
}

type joinPane struct {
	keys *state.Keys
	rows [2]*state.Rows
	// keyOf holds the key of each of rows.
	keyOf [2][]int32
}

func (j *windowJoin) newPane() *joinPane {
	return &joinPane{
		keys: state.NewKeys(j.keyers[left].types),
		rows: [2]*state.Rows{state.NewRows(j.types[left]), state.NewRows(j.types[right])},
	}
}

func (p *joinPane) bytes() int { return p.keys.Bytes() + p.rows[left].Bytes() + p.rows[right].Bytes() }

func (p *joinPane) reset() {
	p.keys.Reset()
	for side := range p.rows {
		p.rows[side].Reset()
		p.keyOf[side] = p.keyOf[side][:0]
	}
}

func (j *windowJoin) push(side int, b *batch.Batch) error {
	return j.routers[side].route(b, func(b *batch.Batch, span batch.Span, rows []int32) error {
		p := j.panes.get(span)
		held := p.held
		keys, err := j.keyers[side].assign(held.keys, b, rows)
		if err != nil {
			return err
		}
		for i, row := range rows {
			// A left row with a NULL key stays, but will find no right row that has one.
			if side == left && j.outer || !j.keyers[side].hasNullKey(i) {
				held.rows[side].Add(b, row)
				held.keyOf[side] = append(held.keyOf[side], keys[i])
			}
		}
		j.panes.measure(p)
		return j.meter.set(j.panes.bytes)
	})
}

func (j *windowJoin) advance(side int, p operator.Progress) error {
	p = j.progress.advance(side, p)
	j.routers[left].closed, j.routers[right].closed = p.Watermark, p.Watermark
	if j.panes.ends.Due(p.Watermark) {
		if err := j.panes.close(p.Watermark, j.join); err != nil {
			return err
		}
		if err := j.meter.set(j.panes.bytes); err != nil {
			return err
		}
	}
	return j.out.Advance(p)
}

func (j *windowJoin) join(span batch.Span, p *joinPane) error {
	j.first, j.next = batch.Resize(j.first, p.keys.Len()), batch.Resize(j.next, len(p.keyOf[right]))
	for key := range j.first {
		j.first[key] = -1
	}
	for row, key := range slices.Backward(p.keyOf[right]) {
		j.next[row], j.first[key] = j.first[key], int32(row)
	}
	j.from = [2]*batch.Batch{&p.rows[left].Batch, &p.rows[right].Batch}
	j.from[left].Span = span
	j.matched = state.Extend(j.matched[:0], len(p.keyOf[left]))
	for row, key := range p.keyOf[left] {
		for other := j.first[key]; other >= 0; other = j.next[other] {
			if err := j.pair(left, int32(row), other); err != nil {
				return err
			}
		}
	}
	if err := j.sendPairs(); err != nil || !j.outer {
		return err
	}
	for row, matched := range j.matched {
		if !matched {
			j.lonely = append(j.lonely, int32(row))
		}
	}
	if j.gate != nil && len(j.lonely) > 0 {
		j.lonely = j.gate.unmatched(j.from[left], j.lonely)
	}
	return j.sendLonely(j.from[left])
}
