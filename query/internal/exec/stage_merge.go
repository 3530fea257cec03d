package exec

import (
	"cmp"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// heads waits until each member has a batch or has no more, and lists the former.
func (s *stage) heads(list []*member) ([]*member, error) {
	for {
		known := true
		list = list[:0]
		for _, m := range s.members {
			b, err := s.head(m)
			if err != nil {
				return nil, err
			}
			if known = known && (b != nil || m.idle()); b != nil {
				list = append(list, m)
			}
		}
		if known {
			return list, nil
		}
		if err := s.home.env.Crew.Await(); err != nil {
			return nil, err
		}
	}
}

// mergeBatches passes on whole batches, in order of their spans.
func (s *stage) mergeBatches() (err error) {
	for ready := []*member(nil); ; {
		if ready, err = s.heads(ready); len(ready) == 0 {
			return err
		}
		first := slices.MinFunc(ready, func(a, b *member) int {
			return cmp.Or(cmp.Compare(a.batch.Span.End, b.batch.Span.End), cmp.Compare(a.batch.Span.Start, b.batch.Span.Start))
		})
		first.decoded = false
		if err := s.emit(first.batch); err != nil {
			return err
		}
	}
}

// mergeRows passes on full batches, as a whole operator would, since their spans decide _sic.
func (s *stage) mergeRows() (err error) {
	for ready := []*member(nil); ; {
		if ready, err = s.heads(ready); len(ready) == 0 {
			return cmp.Or(err, s.emitMerged())
		}
		s.shipping -= stopwatch()
		end, full := s.pick(ready)
		s.interleave(ready, end)
		if s.shipping += stopwatch(); full {
			if err := s.emitMerged(); err != nil {
				return err
			}
		}
	}
}

// pick gives the next rows their places in merged, until that is full or a member needs its next batch.
func (s *stage) pick(ready []*member) (end int, full bool) {
	order, end, span := s.undecided(ready), s.merged.Rows, s.merged.Span
	if len(order) == 1 && !s.apart && !slices.ContainsFunc(ready, func(m *member) bool { return !ascendingInts(order[0], m.batch) }) {
		end = pickByInts(ready, order[0].Column, end)
		return end, end == emitRows
	}
	for more := true; more && end < emitRows; end++ {
		first := ready[0]
		for _, m := range ready[1:] {
			if order.compare(m.batch, m.unplaced(), first.batch, first.unplaced()) < 0 {
				first = m
			}
		}
		if s.apart && end > 0 && first.batch.Span != span {
			return end, true
		}
		span, first.places = first.batch.Span, append(first.places, int32(end))
		more = int(first.unplaced()) < first.batch.Rows
	}
	return end, end == emitRows
}

func (m *member) unplaced() int32 { return m.row + int32(len(m.places)) }

// undecided returns the order without its first keys, if all waiting rows are equal in those.
func (s *stage) undecided(ready []*member) ordering {
	order, some := s.order, ready[0]
	differs := func(m *member) bool {
		// Each batch is in order, so its ends tell.
		key, last := order[:1], int32(m.batch.Rows-1)
		return key.compare(m.batch, m.row, some.batch, some.row) != 0 || key.compare(m.batch, last, some.batch, some.row) != 0
	}
	for len(order) > 1 && !slices.ContainsFunc(ready, differs) {
		order = order[1:]
	}
	return order
}

func ascendingInts(key plan.SortKey, b *batch.Batch) bool {
	v := b.Columns[key.Column]
	return !key.Descending && !v.HasNulls() && v.Type != batch.Float && !v.Type.InTexts()
}

// pickByInts is pick for the usual order, by one column of integers.
func pickByInts(ready []*member, column, n int) (end int) {
	var keys [operator.KeyGroups][]int64
	for i, m := range ready {
		keys[i] = m.batch.Columns[column].Ints[m.row:m.batch.Rows]
	}
	for n < emitRows {
		first, least := 0, keys[0][0]
		for i := 1; i < len(ready); i++ {
			key := keys[i][0]
			first, least = first+(i-first)*int(oneIf(key < least)), min(least, key)
		}
		ready[first].places = append(ready[first].places, int32(n))
		if n, keys[first] = n+1, keys[first][1:]; len(keys[first]) == 0 {
			break
		}
	}
	return n
}

// interleave copies the rows that have places into merged, whose columns are of full length until it is emitted.
func (s *stage) interleave(ready []*member, end int) {
	to, start := s.merged, s.merged.Rows
	if to.Rows = end; start == 0 {
		to.Weights = batch.Resize(to.Weights, emitRows)
		for _, v := range to.Columns {
			v.Reset(v.Type, emitRows)
		}
	}
	for _, m := range ready {
		if len(m.places) == 0 {
			continue
		}
		from := m.batch
		for c, v := range from.Columns {
			placeColumn(to.Columns[c], v, m.row, m.places)
		}
		for i, place := range m.places {
			to.Weights[place] = state.WeightOf(from, m.row+int32(i))
		}
		if !s.sessions {
			to.Span = hull(to.Span, from.Span)
		}
		m.row, m.places = m.unplaced(), m.places[:0]
		m.decoded = int(m.row) < from.Rows
	}
	for row := start; s.sessions && row < end; row++ {
		to.Span = hull(to.Span, batch.Span{Start: batch.Time(to.Columns[0].Ints[row]), End: batch.Time(to.Columns[1].Ints[row])})
	}
}

func (s *stage) emitMerged() error {
	b := s.merged
	if b.Rows == 0 {
		return nil
	}
	for _, v := range b.Columns {
		nulls := v.Nulls[:min(len(v.Nulls), b.Rows)]
		v.Reset(v.Type, b.Rows)
		v.Nulls = nulls
	}
	b.Weights = b.Weights[:b.Rows]
	foldWeights(b)
	err := s.emit(b)
	for _, v := range b.Columns {
		clear(v.Texts)
	}
	b.Rows, b.Span = 0, batch.Span{}
	return err
}

// placeColumn copies the values from a row on to their places.
func placeColumn(to, from *batch.Vector, first int32, places []int32) {
	switch {
	case from.Type == batch.Float:
		placeValues(to.Floats, from.Floats[first:], places)
	case from.Type.InTexts():
		placeValues(to.Texts, from.Texts[first:], places)
	default:
		placeValues(to.Ints, from.Ints[first:], places)
	}
	for i := 0; from.HasNulls() && i < len(places); i++ {
		if from.Nulls[int(first)+i] {
			to.SetNull(int(places[i]))
		}
	}
}

func placeValues[T any](to, from []T, places []int32) {
	for i, value := range from[:len(places)] {
		to[places[i]] = value
	}
}
