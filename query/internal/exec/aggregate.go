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

const (
	// maxPartialBytes is the state at which a partial aggregate sends all that it
	// holds. It is lower with DISTINCT, since one group's set travels as one value.
	maxPartialBytes  = 8 << 20
	maxDistinctBytes = 4 << 20
	// statesBatchBytes is the size that a batch of states aims to stay within.
	statesBatchBytes = 512 << 10
)

// aggregate is every phase of an aggregation, over every window but a session.
//
// A batch of partial states holds the keys, a count and the columns of
// accum.States.Save. Its counts add up to the rows that it stands for, and its
// Span names its pane.
type aggregate struct {
	results
	phase  plan.Phase
	keyer  keyer
	calls  *accum.Calls
	router router
	panes  panes[*groups]
	meter  meter
	// partialBytes is the most that a Partial holds.
	partialBytes int
	// slider combines panes into hopping windows, unless the phase is Partial.
	slider *slider
	// changed is for results without a window, which outlive their emission.
	changed changes
	// snapshots makes those results come out whole whenever any has changed.
	snapshots bool
	// unit hashes the key by which rows were sampled, if margins need it.
	unit columnHasher
	// unscaled is the input of whole groups, whose rows stand only for themselves.
	unscaled batch.Batch
	// elsewhere says that another instance has key group 0, and so any result with no key.
	elsewhere bool
}

func (a *aggregate) newGroups() *groups {
	return &groups{keys: state.NewKeys(a.keyer.types), states: a.calls.NewStates()}
}

func (a *aggregate) Push(b *batch.Batch) (err error) {
	if a.groupGate != nil {
		a.unscaled = *b
		a.unscaled.Weight, a.unscaled.Weights = 1, nil
		b = &a.unscaled
	}
	if a.phase == plan.Final {
		err = a.merge(b)
	} else {
		err = a.router.route(b, a.add)
	}
	if err != nil {
		return err
	}
	return a.charge()
}

func (a *aggregate) charge() error {
	if a.slider != nil {
		return a.meter.set(a.panes.bytes + a.slider.bytes)
	}
	return a.meter.set(a.panes.bytes)
}

// add takes rows of input or, in a Final, of states.
func (a *aggregate) add(b *batch.Batch, span batch.Span, rows []int32) error {
	p := a.panes.get(span)
	g := p.held
	ids, err := a.keyer.assign(g.keys, b, rows)
	if err != nil {
		return err
	}
	g.states.Grow(g.keys.Len())
	g.rows += int64(len(rows))
	a.panes.touch(p, 0).markAll(ids)
	if a.phase == plan.Final {
		err = g.states.Load(ids, b.Columns[len(a.keyer.types)+1:], rows)
	} else {
		if len(a.unit.columns) > 0 && (b.Weight != 1 || len(b.Weights) > 0) {
			a.calls.SetUnits(a.unit.byRow(b, rows))
		}
		err = g.states.Add(ids, &a.keyer.chunk)
	}
	if err != nil {
		return err
	}
	a.panes.measure(p)
	switch {
	case a.phase == plan.Partial && a.panes.bytes > a.partialBytes:
		return a.panes.close(batch.MaxTime, a.sendStates)
	case a.phase != plan.Partial && !a.router.windowed():
		for _, id := range ids {
			a.changed.mark(id)
		}
	}
	return a.charge()
}

func (a *aggregate) merge(b *batch.Batch) error {
	span, open := batch.AllTime, true
	if grid := a.router.grid; a.router.windowed() {
		if !isWindow(b.Span) || grid != nil && !grid.isPane(b.Span) {
			return errBadWindow
		}
		span, open = grid.after(b.Span, a.router.closed)
	}
	if !open {
		return a.miss(b)
	}
	for rows := range slices.Chunk(state.Selected(b), chunkRows) {
		if err := a.add(b, span, rows); err != nil {
			return err
		}
	}
	return nil
}

func (a *aggregate) miss(b *batch.Batch) error {
	for _, row := range state.Selected(b) {
		n := b.Columns[len(a.keyer.types)].Ints[row]
		if n < 0 || n > 1<<48 {
			return errors.New("a site sent a partial aggregate with an impossible number of rows")
		}
		a.env.Missed += n
	}
	return nil
}

func (a *aggregate) Advance(p operator.Progress) error {
	if a.router.closed == batch.MaxTime {
		return a.out.Advance(p)
	}
	a.router.closed = max(a.router.closed, p.Watermark)
	if p.Flush || p.Ended() || a.panes.ends.Due(p.Watermark) || a.slider != nil && (a.slider.restored || a.slider.due <= p.Watermark) {
		if err := a.complete(p); err != nil {
			return err
		}
		if err := a.charge(); err != nil {
			return err
		}
	}
	return a.out.Advance(p)
}

func (a *aggregate) complete(p operator.Progress) error {
	switch {
	case a.phase == plan.Partial && p.Flush:
		return a.panes.close(batch.MaxTime, a.sendStates)
	case a.phase == plan.Partial:
		return a.panes.close(p.Watermark, a.sendStates)
	case a.slider != nil:
		return a.slider.advance(p.Watermark, &a.panes, &a.results)
	case a.router.windowed():
		return a.panes.close(p.Watermark, func(span batch.Span, g *groups) error {
			return a.sendWindow(span, g.keys, g.states, state.Sequence(g.keys.Len()))
		})
	default:
		return a.sendChanges(p.Ended())
	}
}

func (a *aggregate) sendStates(span batch.Span, g *groups) error {
	b, keys := a.batch, len(a.keyer.types)
	for ids := range slices.Chunk(state.Sequence(g.keys.Len()), g.batchRows()) {
		b.Rows, b.Span = len(ids), span
		g.keys.Columns(ids, b.Columns)
		b.Columns[keys].Fill(batch.Int, batch.Value{}, len(ids))
		b.Columns[keys].Ints[0], g.rows = g.rows, 0
		if err := g.states.Save(ids, b.Columns[keys+1:]); err != nil {
			return err
		}
		if err := a.out.Push(b); err != nil {
			return err
		}
	}
	return nil
}

func (a *aggregate) sendChanges(ended bool) error {
	g := a.panes.get(batch.AllTime).held
	if ended && len(a.keyer.types) == 0 && g.keys.Len() == 0 && !a.elsewhere {
		g.keys.Assign(nil, nil)
		g.states.Grow(1)
		a.changed.mark(0)
	}
	ids := a.changed.take()
	if a.snapshots && len(ids) > 0 {
		ids = state.Sequence(g.keys.Len())
	}
	if err := a.sendWindow(batch.AllTime, g.keys, g.states, ids); err != nil || !ended {
		return err
	}
	return a.panes.close(batch.MaxTime, func(batch.Span, *groups) error { return nil })
}

// results is the output of an aggregation.
type results struct {
	link
	env   *operator.Env
	batch *batch.Batch
	// firstKey and firstCall are columns of batch. The window comes before them.
	firstKey, firstCall int
	hasMargin           bool
	// complete says that shedding takes whole results, and no rows from the others.
	complete bool
	// groupGate is set if that is so of an aggregate that is no session.
	groupGate *groupGate
}

// sendWindow sends the given groups, which have the same ids in keys and states.
func (r *results) sendWindow(span batch.Span, keys *state.Keys, states *accum.States, groups []int32) error {
	if r.groupGate != nil {
		groups, r.batch.Weight = r.groupGate.admit(span, keys, groups)
	}
	for ids := range slices.Chunk(groups, emitRows) {
		if r.firstKey > 0 {
			r.batch.Columns[0].Fill(batch.Timestamp, batch.Value{Int: int64(span.Start)}, len(ids))
			r.batch.Columns[1].Fill(batch.Timestamp, batch.Value{Int: int64(span.End)}, len(ids))
		}
		keys.Columns(ids, r.batch.Columns[r.firstKey:])
		if err := r.send(span, states, ids); err != nil {
			return err
		}
	}
	return nil
}

// send completes a batch whose windows and keys are in place.
func (r *results) send(span batch.Span, states *accum.States, ids []int32) error {
	r.batch.Rows, r.batch.Span = len(ids), span
	if err := states.Results(ids, r.batch.Columns[r.firstCall:]); err != nil {
		return err
	}
	if r.hasMargin && r.env.Cover != nil {
		coverage := r.env.Cover(r.batch)
		if r.complete {
			coverage.SIC, coverage.Kept = 1, 1
		}
		states.Qualify(ids, r.batch.Columns[r.firstCall:], coverage)
	}
	return r.out.Push(r.batch)
}
