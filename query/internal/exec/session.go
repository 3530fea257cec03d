package exec

import (
	"slices"
	"sort"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// sessions aggregates each key's runs of rows that are less than a gap apart.
type sessions struct {
	results
	keyer   keyer
	time    int
	gap     batch.Time
	closed  batch.Time
	meter   meter
	tracker *tracker

	keys *state.Keys
	// ofKey lists each key's open sessions, in order of their ends.
	ofKey [][]int32
	// all and states are indexed by session.
	all    []session
	states *accum.States
	free   []int32
	// ends has one entry for each session that is not free, at or before its end.
	ends state.Timers[int32]

	// ids and rows are those that wait to be added to states, or to be sent.
	ids, rows, timely []int32
	one, other        [1]int32

	// gate is set if rows were sampled by key. The fields after it are its scratch.
	gate       *gate
	keyColumns []*batch.Vector
	whole      []int32
	rates      map[batch.Span]float64
}

type session struct {
	batch.Span
	// key is -1 once the session has closed, or become part of another.
	key int32
	// least is the lowest keep rate that the session had met by the time checked.
	least   float64
	checked batch.Time
	// firstEnd is the earliest end that it, or a part of it, has had since it was last stored.
	firstEnd batch.Time
}

func (s *sessions) Push(b *batch.Batch) error {
	for rows := range slices.Chunk(state.Selected(b), chunkRows) {
		if err := s.dropLate(b, rows); err != nil {
			return err
		}
		if len(s.timely) == 0 {
			continue
		}
		keys, err := s.keyer.assign(s.keys, b, s.timely)
		if err != nil {
			return err
		}
		s.ofKey = state.Extend(s.ofKey, s.keys.Len())
		for i, row := range s.timely {
			if err := s.place(b, row, keys[i]); err != nil {
				return err
			}
		}
		if err := s.addWaiting(); err != nil {
			return err
		}
	}
	return s.charge()
}

func (s *sessions) charge() error {
	if s.ends.Len() == 0 {
		return s.meter.set(0)
	}
	return s.meter.set(s.keys.Bytes() + s.states.Bytes() + 96*s.ends.Len())
}

func (s *sessions) dropLate(b *batch.Batch, rows []int32) error {
	s.timely = s.timely[:0]
	for _, row := range rows {
		switch t := batch.Time(b.Columns[s.time].Ints[row]); {
		case b.Columns[s.time].IsNull(int(row)):
			s.env.Late++
		case !inRange(t):
			return errTimeRange
		case t+s.gap <= watermarkOf(b, row):
			s.env.Late++
		case t+s.gap <= s.closed:
			s.env.Missed++
		default:
			s.timely = append(s.timely, row)
		}
	}
	return nil
}

// place finds a row's session, which the row may start, extend or join to others.
func (s *sessions) place(b *batch.Batch, row, key int32) error {
	t, list := batch.Time(b.Columns[s.time].Ints[row]), s.ofKey[key]
	// A session that the row's watermark has passed is over, even if no Advance has said so.
	after := max(t, watermarkOf(b, row))
	from := sort.Search(len(list), func(i int) bool { return s.all[list[i]].End > after })
	to := from
	for to < len(list) && s.all[list[to]].Start < t+s.gap {
		to++
	}
	if from == to {
		list = slices.Insert(list, from, s.start(session{Span: batch.Span{Start: t, End: t + s.gap}, key: key, least: 1, checked: t, firstEnd: t + s.gap}))
	} else if to > from+1 {
		if err := s.addWaiting(); err != nil {
			return err
		}
		for _, id := range list[from+1 : to] {
			s.absorb(list[from], id)
		}
		list = slices.Delete(list, from+1, to)
	}
	s.all[list[from]].cover(batch.Span{Start: t, End: t + s.gap})
	s.ofKey[key], s.ids, s.rows = list, append(s.ids, list[from]), append(s.rows, row)
	return nil
}

func (s *session) cover(other batch.Span) { s.Span = hull(s.Span, other) }

func (s *sessions) start(opened session) int32 {
	id := int32(len(s.all))
	if n := len(s.free); n > 0 {
		id, s.free = s.free[n-1], s.free[:n-1]
	}
	s.all = state.Extend(s.all, int(id)+1)
	s.all[id] = opened
	s.ends.Push(opened.End, id)
	return id
}

func (s *sessions) absorb(into, from int32) {
	s.one[0], s.other[0] = into, from
	s.states.Merge(s.one[:], s.states, s.other[:])
	s.states.Clear(s.other[:])
	s.all[into].cover(s.all[from].Span)
	s.all[into].least = min(s.all[into].least, s.all[from].least)
	s.all[into].firstEnd = min(s.all[into].firstEnd, s.all[from].firstEnd)
	s.all[from].key = -1
}

func (s *sessions) addWaiting() error {
	s.states.Grow(len(s.all))
	if len(s.ids) == 0 {
		return nil
	}
	s.keyer.chunk.Selection = s.rows
	if s.gate != nil {
		// A session that comes out has all its rows, so they stand for no others.
		s.keyer.chunk.Weight, s.keyer.chunk.Weights = 1, nil
	}
	s.tracker.markAll(s.ids)
	err := s.states.Add(s.ids, &s.keyer.chunk)
	s.ids, s.rows = s.ids[:0], s.rows[:0]
	return err
}

func (s *sessions) Advance(p operator.Progress) error {
	s.closed = max(s.closed, p.Watermark)
	for s.ends.Due(p.Watermark) {
		s.collect(p.Watermark, s.gate != nil)
		if err := s.sendClosed(); err != nil {
			return err
		}
		if err := s.charge(); err != nil {
			return err
		}
	}
	return s.out.Advance(p)
}

// collect puts in ids the next sessions that end at or before limit.
func (s *sessions) collect(limit batch.Time, rememberRates bool) {
	for len(s.ids) < emitRows && s.ends.Due(limit) {
		switch at, id := s.ends.Pop(); {
		case s.all[id].key < 0:
			s.free = append(s.free, id)
		case s.all[id].End > at:
			if rememberRates {
				s.remember(id, at)
			}
			s.ends.Push(s.all[id].End, id)
		default:
			s.ids = append(s.ids, id)
		}
	}
}

func (s *sessions) sendClosed() error {
	if len(s.ids) == 0 {
		return nil
	}
	if ids := s.admit(); len(ids) > 0 {
		starts, ends := s.batch.Columns[0], s.batch.Columns[1]
		starts.Reset(batch.Timestamp, len(ids))
		ends.Reset(batch.Timestamp, len(ids))
		for i, id := range ids {
			starts.Ints[i], ends.Ints[i] = int64(s.all[id].Start), int64(s.all[id].End)
		}
		s.keys.Columns(s.keysOf(ids), s.batch.Columns[s.firstKey:])
		if err := s.send(s.spanOf(ids), s.states, ids); err != nil {
			return err
		}
	}
	s.forgetClosed()
	return nil
}

func (s *sessions) forgetClosed() {
	s.states.Clear(s.ids)
	for _, key := range s.keysOf(s.ids) {
		if s.ofKey[key] = dropFirst(s.ofKey[key]); len(s.ofKey[key]) == 0 {
			s.keys.Delete(key)
		}
	}
	for _, id := range s.ids {
		s.all[id].key = -1
	}
	s.free, s.ids = append(s.free, s.ids...), s.ids[:0]
}

func (s *sessions) keysOf(ids []int32) []int32 {
	s.timely = s.timely[:0]
	for _, id := range ids {
		s.timely = append(s.timely, s.all[id].key)
	}
	return s.timely
}

func (s *sessions) spanOf(ids []int32) (span batch.Span) {
	for _, id := range ids {
		span = hull(span, s.all[id].Span)
	}
	return span
}
