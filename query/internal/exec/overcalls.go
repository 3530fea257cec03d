package exec

import (
	"math"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
	"github.com/weir-stream/weir/query/internal/expr"
)

// numbering is ROW_NUMBER, RANK or DENSE_RANK, by name.
type numbering string

func (n numbering) compute(p *peers, out *batch.Vector) error {
	for i, place := range p.places {
		switch n {
		case "row_number":
			out.Ints[place] = p.before + int64(i) + 1
		case "rank":
			out.Ints[place] = p.before + 1
		default:
			out.Ints[place] = p.group + 1
		}
	}
	return nil
}

func (numbering) forget(int32) {}
func (numbering) bytes() int   { return 0 }

// copyValue sets value i of to. It does not clone text.
func copyValue(to *batch.Vector, i int32, from *batch.Vector, j int32) {
	switch {
	case from.IsNull(int(j)):
		to.SetNull(int(i))
	case to.Type == batch.Float:
		to.Floats[i] = from.Floats[j]
	case to.Type.InTexts():
		to.Texts[i] = from.Texts[j]
	default:
		to.Ints[i] = from.Ints[j]
	}
}

type lag struct {
	value, fallback expr.Evaluator
	offset          int64
	// recent lists the last values of each partition, which are rows of values.
	recent      [][]int32
	values      *state.Rows
	rows, taken batch.Batch
	text        state.Texts
}

func (l *lag) compute(p *peers, out *batch.Vector) error {
	if err := l.evaluate(p); err != nil {
		return err
	}
	recent := l.recent[p.partition]
	for i, place := range p.places {
		if recent = append(recent, l.values.Add(&l.taken, int32(i))); int64(len(recent)) > l.offset {
			copyValue(out, place, l.values.Columns[0], recent[0])
			l.values.Remove(recent[0])
			recent = dropFirst(recent)
			continue
		}
		l.rows.Selection = p.rows[i : i+1]
		fallback, err := l.fallback.Eval(&l.rows)
		if err != nil {
			return err
		}
		keepValue(out, place, fallback, &l.text)
	}
	l.recent[p.partition] = recent
	return nil
}

// evaluate puts the values of the peers in taken.
func (l *lag) evaluate(p *peers) error {
	l.rows = *p.from
	l.rows.Selection = p.rows
	values, err := l.value.Eval(&l.rows)
	l.taken.Columns = append(l.taken.Columns[:0], values)
	l.recent = state.Extend(l.recent, int(p.partition)+1)
	return err
}

func (l *lag) reaches(_ *batch.Batch, _, _ int32, later int64) bool { return later < l.offset }

func (l *lag) replay(p *peers) error {
	if err := l.evaluate(p); err != nil {
		return err
	}
	recent := l.recent[p.partition]
	if recent = append(recent, l.values.Add(&l.taken, 0)); int64(len(recent)) > l.offset {
		l.values.Remove(recent[0])
		recent = dropFirst(recent)
	}
	l.recent[p.partition] = recent
	return nil
}

// keepValue sets value i of to from the first of from, whose text will not last.
func keepValue(to *batch.Vector, i int32, from *batch.Vector, text *state.Texts) {
	if copyValue(to, i, from, 0); to.Type.InTexts() && !from.IsNull(0) {
		to.Texts[i] = text.Clone(from.Texts[0])
	}
}

func (l *lag) forget(partition int32) {
	if int(partition) >= len(l.recent) {
		return
	}
	for _, row := range l.recent[partition] {
		l.values.Remove(row)
	}
	l.recent[partition] = l.recent[partition][:0]
}

func (l *lag) bytes() int { return l.values.Bytes() + 24*len(l.recent) }

// framed is an aggregate over a frame that ends at the current row. Each frame
// is a two-stacks queue of states, so a row costs the same however long it is.
type framed struct {
	call plan.OverCall
	// by is what a RANGE is measured in.
	by     plan.SortKey
	frames []frame
	// charge accounts for all of the operator's state. Sets of distinct values can
	// outgrow any limit within one step.
	charge func() error
	// states holds, in slots, the steps and total of every frame.
	states      *accum.States
	slots       int32
	free        []int32
	scratch     *accum.States
	rows        batch.Batch
	result      []*batch.Vector
	text        state.Texts
	ids         []int32
	into, other [1]int32
}

// frame holds steps, each a row or a run of peers. Each of the first front
// steps includes the later ones among those, and total includes all the rest.
// A frame with no start needs only its total.
type frame struct {
	steps   []step
	front   int
	total   int32
	started bool
}

type step struct {
	position int64
	slot     int32
}

func (f *framed) frame(partition int32) *frame {
	f.frames = state.Extend(f.frames, int(partition)+1)
	fr := &f.frames[partition]
	if !fr.started {
		fr.total, fr.started = f.newSlot(), true
	}
	return fr
}

func (f *framed) reaches(from *batch.Batch, row, last int32, later int64) bool {
	if f.call.Range {
		return uint64(f.positionOf(from, last)-f.positionOf(from, row)) <= uint64(f.call.Preceding)
	}
	return later < f.call.Preceding
}

func (f *framed) replay(p *peers) error {
	if f.call.Range {
		return f.enter(f.frame(p.partition), f.position(p), p, 0, 1)
	}
	return f.enter(f.frame(p.partition), p.before, p, 0, 1)
}

func (f *framed) compute(p *peers, out *batch.Vector) error {
	fr := f.frame(p.partition)
	if f.call.Range {
		return f.advance(fr, f.position(p), p, 0, len(p.rows), out)
	}
	for i := range p.rows {
		if err := f.advance(fr, p.before+int64(i), p, i, i+1, out); err != nil {
			return err
		}
	}
	return nil
}

// position says where peers lie in a RANGE. It rises along the order.
func (f *framed) position(p *peers) int64 {
	if f.call.Preceding <= 0 {
		return p.group
	}
	return f.positionOf(p.from, p.rows[0])
}

func (f *framed) positionOf(from *batch.Batch, row int32) int64 {
	switch v := from.Columns[f.by.Column]; {
	case v.IsNull(int(row)) && f.by.NullsFirst:
		return math.MinInt64
	case v.IsNull(int(row)):
		return math.MaxInt64
	case f.by.Descending:
		return ^v.Ints[row]
	default:
		return v.Ints[row]
	}
}

// enter moves a frame on by one step, the peers from first up to end.
func (f *framed) enter(fr *frame, position int64, p *peers, first, end int) error {
	slot, bounded := fr.total, f.call.Preceding >= 0
	if bounded {
		slot = f.newSlot()
	}
	f.rows, f.ids = *p.from, batch.Resize(f.ids, end-first)
	f.rows.Selection = p.rows[first:end]
	for i := range f.ids {
		f.ids[i] = slot
	}
	if err := f.states.Add(f.ids, &f.rows); err != nil || !bounded {
		return err
	}
	return f.slide(fr, step{position, slot})
}

// advance enters a step, and gives its rows their result.
func (f *framed) advance(fr *frame, position int64, p *peers, first, end int, out *batch.Vector) error {
	if err := f.enter(fr, position, p, first, end); err != nil {
		return err
	}
	states, slot := f.states, fr.total
	if fr.front > 0 {
		states, slot = f.scratch, 0
		states.Reset()
		states.Grow(1)
		f.merge(states, 0, fr.steps[0].slot)
		f.merge(states, 0, fr.total)
	}
	f.into[0] = slot
	if err := states.Results(f.into[:], f.result); err != nil {
		return err
	}
	for _, place := range p.places[first:end] {
		keepValue(out, place, f.result[0], &f.text)
	}
	return nil
}

func (f *framed) slide(fr *frame, next step) error {
	for len(fr.steps) > 0 && uint64(next.position-fr.steps[0].position) > uint64(f.call.Preceding) {
		if fr.front == 0 {
			for i := len(fr.steps) - 2; i > 0; i-- {
				f.merge(f.states, fr.steps[i].slot, fr.steps[i+1].slot)
				if err := f.charge(); err != nil {
					return err
				}
			}
			fr.front = len(fr.steps)
			f.clear(fr.total)
		}
		f.release(fr.steps[0].slot)
		fr.steps, fr.front = dropFirst(fr.steps), fr.front-1
	}
	fr.steps = append(fr.steps, next)
	f.merge(f.states, fr.total, next.slot)
	return nil
}

func (f *framed) merge(states *accum.States, into, from int32) {
	f.into[0], f.other[0] = into, from
	states.Merge(f.into[:], f.states, f.other[:])
}

func (f *framed) newSlot() int32 {
	if n := len(f.free); n > 0 {
		slot := f.free[n-1]
		f.free = f.free[:n-1]
		return slot
	}
	f.slots++
	f.states.Grow(int(f.slots))
	return f.slots - 1
}

func (f *framed) clear(slot int32) {
	f.into[0] = slot
	f.states.Clear(f.into[:])
}

func (f *framed) release(slot int32) {
	f.clear(slot)
	f.free = append(f.free, slot)
}

func (f *framed) forget(partition int32) {
	if int(partition) >= len(f.frames) || !f.frames[partition].started {
		return
	}
	fr := &f.frames[partition]
	for _, s := range fr.steps {
		f.release(s.slot)
	}
	f.release(fr.total)
	*fr = frame{steps: fr.steps[:0]}
}

func (f *framed) bytes() int { return f.states.Bytes() + 16*int(f.slots) + 40*len(f.frames) }
