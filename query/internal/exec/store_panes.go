package exec

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/accum"
)

// paneStore is the store of an operator that keeps panes.
type paneStore[T contents] struct {
	panes  *panes[T]
	router *router
	meter  *meter
	// unsent is set for results that have no window.
	unsent *changes
	// tables counts those of a pane, and table describes one.
	tables int
	table  func(w *deltaWriter, p *pane[T], index int) table
	// read reads a record of items, and returns the pane that it has changed, if any.
	read func(r *deltaReader, index int) (*pane[T], error)

	// unswept lists the panes that this lap has yet to finish.
	lap     int
	unswept []batch.Span
}

func (s *paneStore[T]) size() (int, bool) {
	return s.panes.bytes, s.panes.removed || s.unsent != nil && s.unsent.taken
}

func (s *paneStore[T]) save(w *deltaWriter) {
	ps := s.panes
	if ps.removed {
		w.event(closedRecord, ps.removedTo)
		ps.removed = false
	}
	if s.unsent != nil && s.unsent.taken {
		w.event(sentRecord)
		s.unsent.taken = false
	}
	for _, span := range ps.touched {
		if p := ps.open[span]; p != nil && p.touched {
			p.touched = false
			for i := range s.tables {
				p.trackers[i].save(w, s.table(w, p, i))
			}
		}
	}
	ps.touched = ps.touched[:0]
}

func (s *paneStore[T]) sweep(w *deltaWriter) bool {
	if s.lap != w.lap {
		// The panes that end first come last, since they may close before their turn.
		s.lap, s.unswept = w.lap, slices.AppendSeq(s.unswept[:0], maps.Keys(s.panes.open))
		slices.SortFunc(s.unswept, func(a, b batch.Span) int { return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start)) })
	}
	for n := len(s.unswept); n > 0; n-- {
		p := s.panes.open[s.unswept[n-1]]
		for i := 0; p != nil && i < s.tables; i++ {
			if !s.panes.tracker(p, i).sweep(w, s.table(w, p, i)) {
				return false
			}
		}
		s.unswept = s.unswept[:n-1]
	}
	return true
}

func (s *paneStore[T]) restore(tag recordTag, r *deltaReader) error {
	switch index := int(tag) - int(firstItems); {
	case tag == closedRecord:
		s.remove(batch.Time(r.Int()))
	case tag == sentRecord && s.unsent != nil:
		s.forgetUnsent()
	case index < s.tables:
		p, err := s.read(r, index)
		if err != nil || p == nil {
			return err
		}
		s.panes.measure(p)
	default:
		return errDamaged
	}
	return s.meter.set(s.panes.bytes)
}

// paneOf returns the pane of the items just read, or nil if none of them is kept.
func (s *paneStore[T]) paneOf(r *deltaReader) (*pane[T], error) {
	valid := r.pane == batch.AllTime
	if grid := s.router.grid; s.router.windowed() {
		valid = isWindow(r.pane) && (grid == nil || grid.isPane(r.pane))
	}
	if !valid {
		return nil, errDamaged
	}
	if r.items.Len() == 0 {
		return nil, nil
	}
	return s.panes.get(r.pane), nil
}

func (s *paneStore[T]) remove(limit batch.Time) {
	s.panes.discard(limit)
	if s.unsent != nil && len(s.panes.open) == 0 {
		s.forgetUnsent()
	}
}

func (s *paneStore[T]) forgetUnsent() {
	s.unsent.take()
	s.unsent.taken = false
}

func (s *paneStore[T]) settle() error { return nil }

func (s *paneStore[T]) discard() error {
	s.remove(batch.MaxTime)
	return s.meter.set(0)
}

// aggregateStore holds groups: the key, the rows of the whole pane, whether the
// group's result has yet to be sent, and its states. Hopping windows are built
// again from their panes, which are kept for that.
type aggregateStore struct {
	paneStore[*groups]
	of     *aggregate
	layout []batch.Type
	sets   bool
}

func (c *chain) addAggregate(a *aggregate) {
	states := a.calls.NewStates()
	s := &aggregateStore{of: a, sets: states.HasSets()}
	s.layout = slices.Concat(a.keyer.types, []batch.Type{batch.Int, batch.Int}, states.StoredLayout())
	s.paneStore = paneStore[*groups]{panes: &a.panes, router: &a.router, meter: &a.meter, unsent: &a.changed, tables: 1, table: s.groups, read: s.readGroups}
	if a.panes.chain = c; a.slider != nil {
		a.panes.lingerUntil = func(pane batch.Span) batch.Time { return a.router.grid.end(a.router.grid.last(pane.Start)) }
	}
	c.add(part{kind: aggregatePart, numbers: times(&a.router.closed), store: s})
}

func (s *aggregateStore) groups(w *deltaWriter, p *pane[*groups], _ int) table {
	g := p.held
	t := table{ids: g.keys.Len(), write: func(ids []int32, slice accum.Slice) {
		columns := w.columns(s.layout, len(ids))
		g.keys.Columns(ids, columns)
		rest := columns[len(s.of.keyer.types):]
		for i, id := range ids {
			rest[0].Ints[i], rest[1].Ints[i] = g.rows, oneIf(s.of.changed.has(id))
		}
		w.export(g.states, ids, slice, rest[2:])
		w.record(firstItems, p.span, columns)
	}}
	if s.sets {
		t.members = g.states.Members
	}
	return t
}

func (s *aggregateStore) readGroups(r *deltaReader, _ int) (*pane[*groups], error) {
	keys := len(s.of.keyer.types)
	if err := r.readKeyed(s.layout, keys); err != nil {
		return nil, err
	}
	p, err := s.paneOf(r)
	if p == nil {
		return nil, err
	}
	g, rest := p.held, r.items.Columns[keys:]
	ids := r.assign(g.keys, keys)
	g.states.Grow(g.keys.Len())
	g.rows = rest[0].Ints[0]
	for i, row := range r.items.Selection {
		if rest[1].Ints[row] != 0 && !s.router.windowed() {
			s.of.changed.mark(ids[i])
		}
	}
	_, err = g.states.Import(ids, rest[2:], r.items.Selection)
	return p, err
}

func (s *aggregateStore) settle() error {
	s.of.elsewhere = !s.panes.chain.reader.keep.Has(0)
	if slider := s.of.slider; slider != nil {
		slider.restored, slider.sent = true, s.router.closed
	}
	return nil
}

// rankStore holds rows, and whether the partition of each has yet to be sent. A
// restore ranks them again, which removes those that have since lost their places.
type rankStore struct {
	paneStore[*ranking]
	of     *rank
	layout []batch.Type
}

func (c *chain) addRank(r *rank) {
	s := &rankStore{of: r, layout: rowLayout(r.types, 1)}
	s.paneStore = paneStore[*ranking]{panes: &r.panes, router: &r.router, meter: &r.meter, unsent: &r.changed, tables: 1, table: s.rows, read: s.readRows}
	r.panes.chain = c
	c.add(part{kind: rankPart, numbers: times(&r.router.closed), store: s})
}

// rows has no id out of use, since a row leaves only for one that takes its id.
func (s *rankStore) rows(w *deltaWriter, p *pane[*ranking], _ int) table {
	k := p.held
	return table{ids: k.rows.Rows, write: func(ids []int32, _ accum.Slice) {
		columns := w.columns(s.layout, len(ids))
		unsent := putRows(columns, k.rows, ids)[0].Ints
		clear(unsent)
		if len(s.unsent.ids) > 0 {
			partitions, err := s.of.keyer.assign(k.keys, &k.rows.Batch, ids)
			w.err = cmp.Or(w.err, err)
			for i, partition := range partitions {
				unsent[i] = oneIf(s.unsent.has(partition))
			}
		}
		w.record(firstItems, p.span, columns)
	}}
}

func (s *rankStore) readRows(r *deltaReader, _ int) (*pane[*ranking], error) {
	unsent, err := r.readRows(s.layout, len(s.of.types), &s.of.keyer)
	if err != nil || s.of.keep == s.of.offset {
		return nil, err
	}
	p, err := s.paneOf(r)
	if p == nil {
		return nil, err
	}
	partitions, err := s.of.partition(p.held, &r.items, r.items.Selection)
	for i, partition := range partitions {
		row := r.items.Selection[i]
		if s.of.offer(p.held, partition, &r.items, row); unsent[0].Ints[row] != 0 && !s.router.windowed() {
			s.unsent.mark(partition)
		}
	}
	return p, err
}

// windowJoinStore holds the left and the right rows.
type windowJoinStore struct {
	paneStore[*joinPane]
	of      *windowJoin
	layouts [2][]batch.Type
}

func (c *chain) addWindowJoin(j *windowJoin) {
	s := &windowJoinStore{of: j, layouts: [2][]batch.Type{rowLayout(j.types[left], 0), rowLayout(j.types[right], 0)}}
	s.paneStore = paneStore[*joinPane]{panes: &j.panes, router: &j.routers[left], meter: &j.meter, tables: 2, table: s.rows, read: s.readRows}
	j.panes.chain = c
	c.add(part{kind: windowJoinPart, numbers: append(j.progress.position(), times(&j.routers[left].closed, &j.routers[right].closed)...), store: s})
}

func (s *windowJoinStore) rows(w *deltaWriter, p *pane[*joinPane], side int) table {
	return table{ids: p.held.rows[side].Rows, write: func(ids []int32, _ accum.Slice) {
		columns := w.columns(s.layouts[side], len(ids))
		putRows(columns, p.held.rows[side], ids)
		w.record(firstItems+recordTag(side), p.span, columns)
	}}
}

func (s *windowJoinStore) readRows(r *deltaReader, side int) (*pane[*joinPane], error) {
	if _, err := r.readRows(s.layouts[side], len(s.of.types[side]), &s.of.keyers[side]); err != nil {
		return nil, err
	}
	p, err := s.paneOf(r)
	if p != nil {
		p.held.rows[side].Append(&r.items, r.items.Selection)
	}
	return p, err
}
