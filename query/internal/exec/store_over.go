package exec

import (
	"cmp"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// overStore holds rows, each with the fields of heldRow, and partitions: the key,
// born, rows, groups, last, and the states of the frames that have no start.
//
// LAG and the other frames reorder their state as they go, so it is not stored.
// The rows that it came from are kept instead, as the partition's history, and
// are replayed when the first row after a restore comes to that partition.
type overStore struct {
	of                         *over
	rowTracker, keyTracker     tracker
	rowLayout, partitionLayout []batch.Type
	bounded                    []boundedFunction
	totals                     []*framed
	sets                       bool

	// held is indexed by row, and pasts by partition.
	held  []heldRow
	pasts []past
	// spent lists rows to remove, and restored those that have yet to join a history.
	spent, restored []int32
	slots           []int32
}

// boundedFunction is an overFunction whose state comes from a partition's last rows.
type boundedFunction interface {
	// reaches reports whether a row can matter to those after the last, which came so many later.
	reaches(from *batch.Batch, row, last int32, later int64) bool
	// replay takes one row, and computes nothing.
	replay(p *peers) error
}

type heldRow struct {
	// number is that of the row's arrival, and 0 for an id out of use.
	number int64
	span   batch.Span
	// born is 0 while the row waits. Then it is its partition's, and place its place there.
	born, place int64
}

type past struct {
	// born is the number of the first row. It tells apart partitions that had the same key.
	born    int64
	history []int32
	// stale says that the history has yet to be replayed.
	stale bool
}

func (c *chain) addOver(o *over) {
	s := &overStore{of: o, rowTracker: tracker{chain: c}, keyTracker: tracker{chain: c}}
	for _, v := range o.rows.Columns {
		s.rowLayout = append(s.rowLayout, v.Type)
	}
	s.rowLayout, s.partitionLayout = rowLayout(s.rowLayout, 5), appended(o.keyer.types, batch.Int, batch.Int, batch.Int, batch.Int)
	for _, function := range o.functions {
		switch f := function.(type) {
		case *lag:
			if f.offset > 0 {
				s.bounded = append(s.bounded, f)
			}
		case *framed:
			if f.call.Preceding > 0 {
				s.bounded = append(s.bounded, f)
			} else if f.call.Preceding < 0 {
				s.totals, s.sets = append(s.totals, f), s.sets || f.states.HasSets()
				s.partitionLayout = append(s.partitionLayout, f.states.StoredLayout()...)
			}
		}
	}
	o.store = s
	c.add(part{kind: overPart, numbers: append(times(&o.closed), &o.arrivals), store: s})
}

func (s *overStore) hold(row int32, as heldRow) {
	s.held = state.Extend(s.held, s.of.rows.Rows)
	s.held[row] = as
}

// take notes peers that are about to be computed.
func (s *overStore) take(p *peers) error {
	s.pasts = state.Extend(s.pasts, int(p.partition)+1)
	own := &s.pasts[p.partition]
	if p.before == 0 {
		own.born = s.held[p.rows[0]].number
	}
	if err := s.replay(p.partition, own); err != nil {
		return err
	}
	s.keyTracker.mark(p.partition)
	if len(s.bounded) == 0 || s.of.closed == batch.MaxTime {
		s.spent = append(s.spent, p.rows...)
		return nil
	}
	for i, row := range p.rows {
		s.held[row].born, s.held[row].place = own.born, p.before+int64(i)
		s.rowTracker.mark(row)
		s.extend(own, row)
	}
	return nil
}

func (s *overStore) replay(partition int32, own *past) error {
	if !own.stale {
		return nil
	}
	own.stale = false
	p := &peers{partition: partition, from: &s.of.rows.Batch}
	for i, row := range own.history {
		p.before, p.rows = s.held[row].place, own.history[i:i+1]
		for _, f := range s.bounded {
			if err := f.replay(p); err != nil {
				return err
			}
		}
	}
	return nil
}

// extend adds a row to a history, and drops those that no longer matter.
func (s *overStore) extend(own *past, last int32) {
	own.history = append(own.history, last)
	for len(own.history) > 1 && !s.matters(own.history[0], last) {
		s.spent = append(s.spent, own.history[0])
		own.history = dropFirst(own.history)
	}
}

func (s *overStore) matters(row, last int32) bool {
	for _, f := range s.bounded {
		if f.reaches(&s.of.rows.Batch, row, last, s.held[last].place-s.held[row].place) {
			return true
		}
	}
	return false
}

func (s *overStore) forget(partition int32) {
	own := &s.pasts[partition]
	s.spent = append(s.spent, own.history...)
	*own = past{history: own.history[:0]}
	s.removeSpent()
}

func (s *overStore) removeSpent() {
	for _, row := range s.spent {
		s.held[row].number = 0
		s.of.rows.Remove(row)
	}
	s.spent = s.spent[:0]
}

func (s *overStore) size() (int, bool) { return s.of.meter.bytes, false }

func (s *overStore) save(w *deltaWriter) {
	if s.of.closed != batch.MaxTime {
		s.rowTracker.save(w, s.rows(w))
		s.keyTracker.save(w, s.partitions(w))
	}
}

func (s *overStore) sweep(w *deltaWriter) bool {
	return s.of.closed == batch.MaxTime || s.rowTracker.sweep(w, s.rows(w)) && s.keyTracker.sweep(w, s.partitions(w))
}

func (s *overStore) rows(w *deltaWriter) table {
	t := table{ids: len(s.held), holds: func(id int32) bool { return s.held[id].number != 0 }}
	t.write = func(ids []int32, _ accum.Slice) {
		columns := w.columns(s.rowLayout, len(ids))
		rest := putRows(columns, s.of.rows, ids)
		for i, id := range ids {
			h := &s.held[id]
			for c, field := range [...]int64{h.number, int64(h.span.Start), int64(h.span.End), h.born, h.place} {
				rest[c].Ints[i] = field
			}
		}
		w.record(firstItems, batch.Span{}, columns)
	}
	return t
}

func (s *overStore) partitions(w *deltaWriter) table {
	o := s.of
	t := table{ids: len(o.partitions), holds: func(id int32) bool { return o.partitions[id].rows > 0 }}
	t.write = func(ids []int32, slice accum.Slice) {
		columns := w.columns(s.partitionLayout, len(ids))
		o.keys.Columns(ids, columns)
		rest := columns[len(o.keyer.types):]
		for i, id := range ids {
			p := &o.partitions[id]
			rest[0].Ints[i], rest[1].Ints[i], rest[2].Ints[i], rest[3].Ints[i] = s.pasts[id].born, p.rows, p.groups, int64(p.last)
		}
		rest = rest[4:]
		for _, f := range s.totals {
			rest = w.export(f.states, s.slotsOf(f, ids), slice, rest)
		}
		w.record(secondItems, batch.Span{}, columns)
	}
	if s.sets {
		t.members = s.members
	}
	return t
}

func (s *overStore) members(partition int32) (n int) {
	for _, f := range s.totals {
		n = max(n, f.states.Members(f.frame(partition).total))
	}
	return n
}

func (s *overStore) slotsOf(f *framed, partitions []int32) []int32 {
	s.slots = s.slots[:0]
	for _, id := range partitions {
		s.slots = append(s.slots, f.frame(id).total)
	}
	return s.slots
}

func (s *overStore) restore(tag recordTag, r *deltaReader) error {
	switch tag {
	case firstItems:
		return cmp.Or(s.readRows(r), s.of.charge())
	case secondItems:
		return cmp.Or(s.readPartitions(r), s.of.charge())
	default:
		return errDamaged
	}
}

func (s *overStore) readRows(r *deltaReader) error {
	o := s.of
	rest, err := r.readRows(s.rowLayout, len(o.rows.Columns), &o.keyer)
	if err != nil {
		return err
	}
	for _, row := range r.items.Selection {
		id, span := o.rows.Add(&r.items, row), batch.Span{Start: batch.Time(rest[1].Ints[row]), End: batch.Time(rest[2].Ints[row])}
		s.hold(id, heldRow{rest[0].Ints[row], span, rest[3].Ints[row], rest[4].Ints[row]})
		if s.held[id].born == 0 {
			o.waiting.Push(o.timeOf(&r.items, row), arrival{s.held[id].number, id, span})
		} else {
			s.restored = append(s.restored, id)
		}
	}
	return nil
}

func (s *overStore) readPartitions(r *deltaReader) (err error) {
	o, keys := s.of, len(s.of.keyer.types)
	if err := r.readKeyed(s.partitionLayout, keys); err != nil {
		return err
	}
	rest, ids := r.items.Columns[keys:], r.assign(o.keys, keys)
	o.partitions, s.pasts = state.Extend(o.partitions, o.keys.Len()), state.Extend(s.pasts, o.keys.Len())
	for i, row := range r.items.Selection {
		id, born := ids[i], rest[0].Ints[row]
		p := partition{rest[1].Ints[row], rest[2].Ints[row], batch.Time(rest[3].Ints[row])}
		if p.rows <= 0 {
			return errDamaged
		}
		if o.partitions[id].rows == 0 && o.reach >= 0 {
			o.idle.Push(p.last, id)
		}
		if s.pasts[id].born != born {
			o.empty(id)
		}
		o.partitions[id], s.pasts[id].born, s.pasts[id].stale = p, born, true
	}
	rest = rest[4:]
	for _, f := range s.totals {
		if rest, err = f.states.Import(s.slotsOf(f, ids), rest, r.items.Selection); err != nil {
			return err
		}
	}
	return nil
}

func (s *overStore) settle() error {
	o := s.of
	if o.closed == batch.MaxTime {
		return s.discard()
	}
	slices.SortFunc(s.restored, func(a, b int32) int { return cmp.Compare(s.held[a].place, s.held[b].place) })
	for rows := range slices.Chunk(s.restored, chunkRows) {
		if err := o.keyer.read(&o.rows.Batch, rows); err != nil {
			return err
		}
		o.keys.Find(o.keyer.operands, o.keyer.ids)
		for i, id := range o.keyer.ids {
			if id >= 0 && s.pasts[id].born == s.held[rows[i]].born {
				s.extend(&s.pasts[id], rows[i])
			} else {
				s.spent = append(s.spent, rows[i])
			}
		}
	}
	s.restored = nil
	if o.closed > batch.MinTime {
		s.removeWaiting(o.closed - 1)
	}
	s.removeSpent()
	o.forgetIdle()
	return o.charge()
}

func (s *overStore) removeWaiting(limit batch.Time) {
	for s.of.waiting.Due(limit) {
		_, a := s.of.waiting.Pop()
		s.spent = append(s.spent, a.row)
	}
}

func (s *overStore) discard() error {
	o := s.of
	s.spent, s.restored = append(s.spent, s.restored...), nil
	s.removeWaiting(batch.MaxTime)
	s.removeSpent()
	for id := range o.partitions {
		if o.partitions[id].rows > 0 {
			o.keys.Delete(int32(id))
			o.empty(int32(id))
		}
	}
	o.idle = state.Timers[int32]{}
	return o.meter.set(0)
}
