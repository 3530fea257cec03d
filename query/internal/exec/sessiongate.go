package exec

import (
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// rememberEvery is well within the time for which the runtime keeps its rates.
const rememberEvery = batch.Time(1024 * batch.Second)

// remember notes the rates that a long session has met, before they are forgotten.
func (s *sessions) remember(id int32, now batch.Time) {
	if open := &s.all[id]; now-open.checked >= rememberEvery {
		clear(s.rates)
		s.tracker.mark(id)
		open.least, open.checked = min(open.least, s.leastKeep(batch.Span{Start: open.Start, End: now})), now
	}
}

// admit returns the closed sessions that cannot have lost a row, and gives the
// output their weights.
func (s *sessions) admit() []int32 {
	s.batch.Weight, s.batch.Weights = 1, s.batch.Weights[:0]
	if s.gate == nil {
		return s.ids
	}
	clear(s.rates)
	lowest := s.leastKeep(s.spanOf(s.ids))
	for _, id := range s.ids {
		lowest = min(lowest, s.all[id].least)
	}
	if lowest == 1 {
		return s.ids
	}
	s.keys.Columns(s.keysOf(s.ids), s.keyColumns)
	s.whole = s.whole[:0]
	for i, hash := range s.gate.of(s.keyColumns, state.Sequence(len(s.ids)), true) {
		closed := &s.all[s.ids[i]]
		if least := min(closed.least, s.leastKeep(closed.Span)); ranksBelow(hash, least) {
			s.whole, s.batch.Weights = append(s.whole, s.ids[i]), append(s.batch.Weights, 1/least)
		}
	}
	if len(s.whole) > 0 {
		foldWeights(s.batch)
	}
	return s.whole
}

// leastKeep adds the gap before a span, which already holds the gap after it. It
// rounds outwards, so that sessions that close together share their answers.
func (s *sessions) leastKeep(span batch.Span) float64 {
	grain := min(batch.Duration(s.gap), batch.Second)
	span = batch.Span{Start: (span.Start - s.gap).Floor(grain), End: (span.End - 1).Floor(grain).Add(grain)}
	least, found := s.rates[span]
	if !found {
		least = s.gate.leastKeep(span)
		s.rates[span] = least
	}
	return least
}
