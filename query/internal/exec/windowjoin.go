package exec

import (
	"errors"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// windowJoin keeps both sides of each window, and joins them when it closes.
// Only then is it known which side is smaller, and only that one's keys are stored.
type windowJoin struct {
	pairer
	routers [2]router
	panes   panes[*joinPane]
	// first and next chain the right rows of each key.
	first, next []int32
	// keyOf holds the key of each row of the closing window, or -1 if it has no match.
	keyOf [2][]int32
	keyed []int32
}

type joinPane struct {
	keys *state.Keys
	rows [2]*state.Rows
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
	}
}

func (j *windowJoin) push(side int, b *batch.Batch) error {
	return j.routers[side].route(b, func(b *batch.Batch, span batch.Span, rows []int32) error {
		p := j.panes.get(span)
		// A left row whose key matches nothing stays, but will find no right row that has it.
		if side == right || !j.outer {
			var err error
			if rows, err = j.withKeys(side, b, rows); err != nil {
				return err
			}
		}
		held := p.held.rows[side]
		j.panes.touch(p, side).markRange(held.Rows, held.Rows+len(rows))
		held.Append(b, rows)
		j.panes.measure(p)
		return j.meter.set(j.panes.bytes)
	})
}

// withKeys returns the rows whose keys can match.
func (j *windowJoin) withKeys(side int, b *batch.Batch, rows []int32) ([]int32, error) {
	k := &j.keyers[side]
	doubtful := func(key state.Operand) bool { return key.HasNulls() || key.Type == batch.Float }
	if err := k.read(b, rows); err != nil || !slices.ContainsFunc(k.operands, doubtful) {
		return rows, err
	}
	j.keyed = j.keyed[:0]
	for i, row := range rows {
		if !k.matchesNothing(i) {
			j.keyed = append(j.keyed, row)
		}
	}
	return j.keyed, nil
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

// number fills keyOf for one side, by Keys.Assign or Keys.Find.
func (j *windowJoin) number(side int, held *state.Rows, identify func([]state.Operand, []int32)) error {
	k := &j.keyers[side]
	j.keyOf[side] = batch.Resize(j.keyOf[side], held.Rows)
	for first := 0; first < held.Rows; first += chunkRows {
		j.keyed = batch.Resize(j.keyed, min(chunkRows, held.Rows-first))
		for i := range j.keyed {
			j.keyed[i] = int32(first + i)
		}
		if err := k.read(&held.Batch, j.keyed); err != nil {
			return err
		}
		identify(k.operands, j.keyOf[side][first:][:len(j.keyed)])
	}
	return nil
}

// index numbers the keys of both sides, and chains the right rows.
func (j *windowJoin) index(p *joinPane) error {
	small := right
	if p.rows[left].Rows < p.rows[right].Rows {
		small = left
	}
	err := errors.Join(j.number(small, p.rows[small], p.keys.Assign), j.number(1-small, p.rows[1-small], p.keys.Find))
	if err != nil {
		return err
	}
	j.first, j.next = batch.Resize(j.first, p.keys.Len()), batch.Resize(j.next, len(j.keyOf[right]))
	for key := range j.first {
		j.first[key] = -1
	}
	for row, key := range slices.Backward(j.keyOf[right]) {
		if key >= 0 {
			j.next[row], j.first[key] = j.first[key], int32(row)
		}
	}
	return j.meter.set(j.panes.bytes + p.keys.Bytes())
}

func (j *windowJoin) join(span batch.Span, p *joinPane) error {
	if err := j.index(p); err != nil {
		return err
	}
	j.from = [2]*batch.Batch{&p.rows[left].Batch, &p.rows[right].Batch}
	j.from[left].Span = span
	j.matched = state.Extend(j.matched[:0], len(j.keyOf[left]))
	for row, key := range j.keyOf[left] {
		if key < 0 {
			continue
		}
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
