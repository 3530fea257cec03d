package exec

import (
	"errors"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// threshold is an operator.Threshold.
type threshold struct {
	link
	keyer keyer
	panes panes[*groups]
	meter meter
	least float64
	// states has all columns, of which the last are counts. shown has the others.
	states, shown *batch.Batch
	closed        batch.Time
	withheld      int64
}

// Threshold returns the operator for the states of f, which compiles, and their
// types. The last calls of f are COUNT_KEPT, the first of them of all rows, and
// do not reach out. A group passes if each of those is 0 or at least least.
func Threshold(f *plan.Fragment, counts int, least int64, env *operator.Env, out operator.Operator) (operator.Threshold, []batch.Type, error) {
	n, c := f.Root.Aggregate, compiler{env: env}
	if n == nil || counts < 1 || counts > len(n.Calls) {
		return nil, nil, errors.New("a threshold needs an aggregate that counts its rows")
	}
	resolved, err := c.resolve(n.Calls)
	if err != nil {
		return nil, nil, err
	}
	calls := accum.New(resolved, accum.Independent)
	var types []batch.Type
	var keys []int
	for i, key := range n.Keys {
		types, keys = append(types, key.Type), append(keys, i)
	}
	types = slices.Concat(types, []batch.Type{batch.Int}, calls.Layout())
	t := &threshold{link: link{out}, meter: meter{memory: env.Memory}, least: float64(least), states: batch.New(types), closed: batch.MinTime}
	t.shown = &batch.Batch{Columns: t.states.Columns[:len(types)-counts], Weight: 1}
	t.panes.create = func() *groups { return &groups{keys: state.NewKeys(t.keyer.types), states: calls.NewStates()} }
	t.keyer, err = c.columnKeyer(keys, types)
	return t, types, err
}

func (t *threshold) Push(b *batch.Batch) error {
	if b.Span.End <= t.closed {
		return nil
	}
	p := t.panes.get(b.Span)
	for rows := range slices.Chunk(state.Selected(b), chunkRows) {
		ids, err := t.keyer.assign(p.held.keys, b, rows)
		if err != nil {
			return err
		}
		p.held.states.Grow(p.held.keys.Len())
		if err := p.held.states.Load(ids, b.Columns[len(t.keyer.types)+1:], rows); err != nil {
			return err
		}
	}
	t.panes.measure(p)
	return t.meter.set(t.panes.bytes)
}

func (t *threshold) Advance(p operator.Progress) error {
	t.closed = max(t.closed, p.Watermark)
	if err := t.panes.close(t.closed, t.release); err != nil {
		return err
	}
	return t.meter.set(t.panes.bytes)
}

func (t *threshold) release(span batch.Span, g *groups) error {
	keys, counts := len(t.keyer.types), t.states.Columns[len(t.shown.Columns):]
	var passed []int32
	for ids := range slices.Chunk(state.Sequence(g.keys.Len()), g.batchRows()) {
		if err := g.states.Save(ids, t.states.Columns[keys+1:]); err != nil {
			return err
		}
		var rows int64
		passed = passed[:0]
		for i, id := range ids {
			if slices.ContainsFunc(counts, func(n *batch.Vector) bool { return n.Floats[i] > 0 && n.Floats[i] < t.least }) {
				t.withheld += int64(counts[0].Floats[i])
			} else {
				passed, rows = append(passed, id), rows+int64(counts[0].Floats[i])
			}
		}
		if len(passed) == 0 {
			continue
		}
		// Saving again leaves nothing of the others in the columns.
		if err := g.states.Save(passed, t.states.Columns[keys+1:]); err != nil {
			return err
		}
		g.keys.Columns(passed, t.shown.Columns)
		t.shown.Columns[keys].Fill(batch.Int, batch.Value{}, len(passed))
		t.shown.Rows, t.shown.Span, t.shown.Columns[keys].Ints[0] = len(passed), span, rows
		if err := t.out.Push(t.shown); err != nil {
			return err
		}
	}
	return nil
}

func (t *threshold) Due(watermark batch.Time) bool { return t.panes.ends.Due(watermark) }
func (t *threshold) Withheld() int64               { return t.withheld }

func (t *threshold) HoldsUntil(begunBy batch.Time) batch.Time {
	until := batch.MinTime
	for span := range t.panes.open {
		if span.Start <= begunBy {
			until = max(until, span.End)
		}
	}
	return until
}
