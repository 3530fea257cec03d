package exec

import (
	"cmp"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// streamJoinStore holds the left and the right rows, each with its stamp, its
// number and whether it has matched. A row is written again when it first does.
// The node's clock is not stored, so rows do not age while a query is down.
type streamJoinStore struct {
	*streamJoin
	layouts [2][]batch.Type
	// restored lists rows that are not yet under their keys.
	restored [2][]int32
}

// identity names a kept row. Its number counts rows from 1, and is 0 for an id out of use.
type identity struct {
	stamp  batch.Time
	number int64
}

func (a identity) compare(b identity) int {
	if a.stamp != b.stamp {
		return cmp.Compare(a.stamp, b.stamp)
	}
	return cmp.Compare(a.number, b.number)
}

func (c *chain) addStreamJoin(j *streamJoin) {
	s, numbers := &streamJoinStore{streamJoin: j}, j.progress.position()
	for side := range j.sides {
		own := &j.sides[side]
		own.tracker, s.layouts[side] = &tracker{chain: c}, rowLayout(j.types[side], 3)
		numbers = append(append(numbers, &own.arrivals), times(&own.rows.Span.Start, &own.rows.Span.End)...)
	}
	c.add(part{kind: streamJoinPart, numbers: numbers, store: s})
}

func (s *joinSide) identify(row int32, as identity) {
	s.identities = state.Extend(s.identities, s.rows.Rows)
	s.identities[row] = as
}

func (s *streamJoinStore) size() (int, bool) { return s.meter.bytes, s.shrunk }

func (s *streamJoinStore) save(w *deltaWriter) {
	w.event(ageRecord, s.age)
	s.shrunk = false
	for side := range s.sides {
		s.sides[side].tracker.save(w, s.table(w, side))
	}
}

func (s *streamJoinStore) sweep(w *deltaWriter) bool {
	return s.sides[left].tracker.sweep(w, s.table(w, left)) && s.sides[right].tracker.sweep(w, s.table(w, right))
}

func (s *streamJoinStore) table(w *deltaWriter, side int) table {
	own := &s.sides[side]
	t := table{ids: len(own.identities), holds: func(id int32) bool { return own.identities[id].number != 0 }}
	if own.stamps.Len() == 0 {
		t.ids = 0
	}
	t.write = func(ids []int32, _ accum.Slice) {
		columns := w.columns(s.layouts[side], len(ids))
		rest := putRows(columns, own.rows, ids)
		for i, id := range ids {
			rest[0].Ints[i], rest[1].Ints[i], rest[2].Ints[i] = int64(own.identities[id].stamp), own.identities[id].number, oneIf(own.matched[id])
		}
		w.record(firstItems+recordTag(side), batch.Span{}, columns)
	}
	return t
}

func (s *streamJoinStore) restore(tag recordTag, r *deltaReader) error {
	if tag == ageRecord {
		s.age = batch.Time(r.Int())
		return nil
	}
	side := int(tag - firstItems)
	if side > right {
		return errDamaged
	}
	own := &s.sides[side]
	rest, err := r.readRows(s.layouts[side], len(s.types[side]), &s.keyers[side])
	if err != nil {
		return err
	}
	for _, row := range r.items.Selection {
		id := own.rows.Add(&r.items, row)
		own.identify(id, identity{batch.Time(rest[0].Ints[row]), rest[1].Ints[row]})
		own.matched = state.Extend(own.matched, own.rows.Rows)
		own.matched[id], s.restored[side] = rest[2].Ints[row] != 0, append(s.restored[side], id)
	}
	return s.charge()
}

func (s *streamJoinStore) settle() error {
	return cmp.Or(s.file(left, s.horizon(left)), s.file(right, s.horizon(right)))
}

func (s *streamJoinStore) discard() error {
	return cmp.Or(s.file(left, batch.MaxTime), s.file(right, batch.MaxTime))
}

// file puts restored rows under their keys, in the order in which they belong
// there, and removes all rows with stamps up to horizon.
func (s *streamJoinStore) file(side int, horizon batch.Time) error {
	own, compared := &s.sides[side], 0
	slices.SortFunc(s.restored[side], func(a, b int32) int {
		if compared++; compared%(16*chunkRows) == 0 {
			own.tracker.chain.reader.breathe()
		}
		return own.identities[a].compare(own.identities[b])
	})
	for rows := range slices.Chunk(s.restored[side], chunkRows) {
		own.tracker.chain.reader.breathe()
		keys, err := s.keyers[side].assign(own.keys, &own.rows.Batch, rows)
		if err != nil {
			return err
		}
		own.ofKey = state.Extend(own.ofKey, own.keys.Len())
		for i, row := range rows {
			own.file(keys[i], row)
		}
	}
	s.restored[side] = nil
	s.unlink(side, horizon)
	own.remove(s.expired)
	s.lonely = s.lonely[:0]
	return s.charge()
}

func (s *joinSide) file(key, row int32) {
	list, own := s.ofKey[key], s.identities[row]
	at, found := len(list), false
	if at > 0 && s.identities[list[at-1].row].compare(own) >= 0 {
		at, found = slices.BinarySearchFunc(list, own, func(kept stamped, own identity) int { return s.identities[kept.row].compare(own) })
	}
	if found {
		s.matched[list[at].row] = s.matched[list[at].row] || s.matched[row]
		s.remove([]int32{row})
		return
	}
	s.ofKey[key] = slices.Insert(list, at, stamped{own.stamp, row})
	s.stamps.Push(own.stamp, key)
}
