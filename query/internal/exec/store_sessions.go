package exec

import (
	"slices"
	"sort"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// sessionStore holds sessions: the key, the start, the end, how far before that
// firstEnd is, checked, least, and the states. One replaces those of its key that
// end from its firstEnd to its end, since they are what it has grown from.
type sessionStore struct {
	*sessions
	layout []batch.Type
	sets   bool
}

func (c *chain) addSessions(s *sessions) {
	s.tracker = &tracker{chain: c}
	own := []batch.Type{batch.Int, batch.Int, batch.Int, batch.Int, batch.Float}
	c.add(part{kind: sessionPart, numbers: times(&s.closed), store: &sessionStore{
		sessions: s, layout: slices.Concat(s.keyer.types, own, s.states.StoredLayout()), sets: s.states.HasSets(),
	}})
}

func (s *sessionStore) size() (int, bool)         { return s.meter.bytes, false }
func (s *sessionStore) save(w *deltaWriter)       { s.tracker.save(w, s.table(w)) }
func (s *sessionStore) sweep(w *deltaWriter) bool { return s.tracker.sweep(w, s.table(w)) }

func (s *sessionStore) table(w *deltaWriter) table {
	t := table{ids: len(s.all), holds: func(id int32) bool { return s.all[id].key >= 0 }}
	t.write = func(ids []int32, slice accum.Slice) {
		columns := w.columns(s.layout, len(ids))
		s.keys.Columns(s.keysOf(ids), columns)
		own := columns[len(s.keyer.types):]
		for i, id := range ids {
			open := &s.all[id]
			own[0].Ints[i], own[1].Ints[i], own[2].Ints[i] = int64(open.Start), int64(open.End), int64(open.End-open.firstEnd)
			own[3].Ints[i], own[4].Floats[i], open.firstEnd = int64(open.checked), open.least, open.End
		}
		w.export(s.states, ids, slice, own[5:])
		w.record(firstItems, batch.Span{}, columns)
	}
	if s.sets {
		t.members = s.states.Members
	}
	return t
}

func (s *sessionStore) restore(tag recordTag, r *deltaReader) error {
	n := len(s.keyer.types)
	if tag != firstItems || r.readKeyed(s.layout, n) != nil {
		return errDamaged
	}
	own, ids := r.items.Columns[n:], r.assign(s.keys, n)
	s.ofKey = state.Extend(s.ofKey, s.keys.Len())
	for i, row := range r.items.Selection {
		span := batch.Span{Start: batch.Time(own[0].Ints[row]), End: batch.Time(own[1].Ints[row])}
		firstEnd := span.End - batch.Time(own[2].Ints[row])
		if span.Start >= span.End || firstEnd > span.End {
			return errDamaged
		}
		ids[i] = s.replace(firstEnd, session{Span: span, key: ids[i], firstEnd: span.End, checked: batch.Time(own[3].Ints[row]), least: own[4].Floats[row]})
	}
	if _, err := s.states.Import(ids, own[5:], r.items.Selection); err != nil {
		return err
	}
	return s.charge()
}

func (s *sessionStore) replace(firstEnd batch.Time, with session) int32 {
	list := s.ofKey[with.key]
	from := sort.Search(len(list), func(i int) bool { return s.all[list[i]].End >= firstEnd })
	to := from
	for to < len(list) && s.all[list[to]].End <= with.End {
		to++
	}
	if from == to {
		list = slices.Insert(list, from, s.start(with))
		s.states.Grow(len(s.all))
	} else {
		for _, id := range list[from+1 : to] {
			s.absorb(list[from], id)
		}
		list = slices.Delete(list, from+1, to)
	}
	s.ofKey[with.key], s.all[list[from]] = list, with
	return list[from]
}

func (s *sessionStore) settle() error  { return s.remove(s.closed) }
func (s *sessionStore) discard() error { return s.remove(batch.MaxTime) }

// remove forgets the sessions that end at or before limit.
func (s *sessionStore) remove(limit batch.Time) error {
	for s.ends.Due(limit) {
		s.collect(limit, false)
		s.forgetClosed()
	}
	return s.charge()
}
