package exec

import (
	"cmp"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/accum"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// slider combines panes into hopping windows, at a cost for each window that
// depends on its groups and not on its panes. It is the two-stacks queue, for
// all groups at once.
//
// A pane enters, at the back, when its first window closes. Its groups become
// entries, and are also added to totals. When the front runs out, the back
// takes its place, and each entry is merged with the later ones of its group.
// A group's window is then its oldest entry at the front plus its total.
type slider struct {
	grid  *grid
	calls *accum.Calls
	// next is the window to close next, and due is its end, while any pane is held.
	next  int64
	due   batch.Time
	bytes int
	// restored says that panes from a checkpoint have yet to enter. The windows
	// that end at or before sent came out before it.
	restored bool
	sent     batch.Time

	front, back stack
	// stragglers came too late for their place at the front, or did not fit
	// there. They are rare, and are merged into each of their windows one by one.
	stragglers []stack

	// keys numbers the groups of all panes held, and live lists them. The
	// fields that follow are indexed by those numbers.
	keys           *state.Keys
	live           []int32
	entries        []int32
	oldest         []int32
	totals, window *accum.States

	keyColumns []*batch.Vector
	operands   []state.Operand
	into, from []int32
}

// stack holds the entries of some panes.
type stack struct {
	states *accum.States
	// group and later give each entry's group, and its next entry or -1.
	group, later []int32
	runs         []run
}

// run is the entries of one pane, and the last window in which they count.
type run struct {
	last     int64
	from, to int32
}

func newSlider(g *grid, keyTypes []batch.Type, calls *accum.Calls) *slider {
	s := &slider{
		grid: g, calls: calls, due: batch.MaxTime, sent: batch.MinTime,
		front: stack{states: calls.NewStates()}, back: stack{states: calls.NewStates()},
		keys: state.NewKeys(keyTypes), totals: calls.NewStates(), window: calls.NewStates(),
		keyColumns: batch.New(keyTypes).Columns,
	}
	s.operands = make([]state.Operand, len(keyTypes))
	return s
}

// advance sends every window that ends at or before the watermark.
func (s *slider) advance(watermark batch.Time, waiting *panes[*groups], out *results) error {
	if s.restored {
		s.restored = false
		waiting.reopen()
	}
	defer waiting.expire(watermark)
	for {
		if len(s.live) == 0 {
			if !waiting.ends.Due(watermark) {
				s.due, s.bytes = batch.MaxTime, 0
				return nil
			}
			s.next = s.grid.first(max(waiting.ends.Next()-1, s.sent))
		}
		if s.due = s.grid.end(s.next); s.due > watermark {
			s.measure()
			return nil
		}
		if err := waiting.close(s.due, s.enter); err != nil {
			return err
		}
		s.combine()
		span := batch.Span{Start: s.grid.start(s.next), End: s.due}
		if err := out.sendWindow(span, s.keys, s.window, s.live); err != nil {
			return err
		}
		s.expire()
		s.next++
	}
}

func (s *slider) measure() {
	s.bytes = s.keys.Bytes() + s.totals.Bytes() + s.window.Bytes() + 12*len(s.entries) + s.front.bytes() + s.back.bytes()
	for i := range s.stragglers {
		s.bytes += paneBytes + s.stragglers[i].bytes()
	}
}

func (t *stack) bytes() int { return t.states.Bytes() + 8*len(t.group) + 16*len(t.runs) }

func (s *slider) enter(pane batch.Span, g *groups) error {
	last, to := s.grid.last(pane.Start), &s.back
	if n := len(s.front.runs); n > 0 && last < s.front.runs[n-1].last {
		s.stragglers = append(s.stragglers, stack{states: s.calls.NewStates()})
		to = &s.stragglers[len(s.stragglers)-1]
	}
	own, first := state.Sequence(g.keys.Len()), len(to.group)
	g.keys.Columns(own, s.keyColumns)
	for c, v := range s.keyColumns {
		s.operands[c] = state.Operand{Vector: v, Rows: own}
	}
	to.group = state.Extend(to.group, first+len(own))
	ids := to.group[first:]
	s.keys.Assign(s.operands, ids)
	s.entries, s.oldest = state.Extend(s.entries, s.keys.Len()), state.Extend(s.oldest, s.keys.Len())
	s.into = s.into[:0]
	for i, id := range ids {
		if s.entries[id]++; s.entries[id] == 1 {
			s.live, s.oldest[id] = append(s.live, id), -1
		}
		s.into = append(s.into, int32(first+i))
	}
	to.runs = append(to.runs, run{last, int32(first), int32(len(to.group))})
	to.states.Grow(len(to.group))
	to.states.Merge(s.into, g.states, own)
	s.totals.Grow(s.keys.Len())
	if to == &s.back {
		s.totals.Merge(ids, g.states, own)
	}
	return nil
}

func (s *slider) combine() {
	s.into, s.from = s.into[:0], s.from[:0]
	for _, id := range s.live {
		if entry := s.oldest[id]; entry >= 0 {
			s.into, s.from = append(s.into, id), append(s.from, entry)
		}
	}
	s.window.Grow(s.keys.Len())
	s.window.Clear(s.live)
	s.window.Merge(s.into, s.front.states, s.from)
	s.window.Merge(s.live, s.totals, s.live)
	for _, t := range s.stragglers {
		s.window.Merge(t.group, t.states, state.Sequence(len(t.group)))
	}
}

// expire removes the panes whose last window has just been sent, and the groups
// that are in no other.
func (s *slider) expire() {
	if s.popFront(); len(s.front.runs) == 0 {
		s.flip()
		s.popFront()
	}
	s.stragglers = slices.DeleteFunc(s.stragglers, func(t stack) bool {
		if t.runs[0].last > s.next {
			return false
		}
		for _, id := range t.group {
			s.entries[id]--
		}
		return true
	})
	live, gone := s.live[:0], s.into[:0]
	for _, id := range s.live {
		if s.entries[id] > 0 {
			live = append(live, id)
		} else {
			gone = append(gone, id)
			s.keys.Delete(id)
		}
	}
	s.window.Clear(gone)
	s.live, s.into = live, gone
}

func (s *slider) popFront() {
	for t := &s.front; len(t.runs) > 0 && t.runs[0].last <= s.next; t.runs = t.runs[1:] {
		for entry := t.runs[0].from; entry < t.runs[0].to; entry++ {
			s.oldest[t.group[entry]] = t.later[entry]
			s.entries[t.group[entry]]--
		}
	}
}

func (s *slider) flip() {
	s.front, s.back = s.back, s.front
	s.back.states.Reset()
	s.back.group = s.back.group[:0]
	s.totals.Clear(s.live)

	t := &s.front
	t.later = batch.Resize(t.later, len(t.group))
	slices.SortStableFunc(t.runs, func(a, b run) int { return cmp.Compare(a.last, b.last) })
	// Sets of values that never repeat would grow with the square of the panes,
	// and merging them saves no work.
	const slack = 4 << 20
	limit := 8*t.states.Bytes() + slack
	for i, r := range slices.Backward(t.runs) {
		if t.states.Bytes() > limit {
			s.setAside(t.runs[:i+1])
			t.runs = t.runs[i+1:]
			return
		}
		s.into, s.from = s.into[:0], s.from[:0]
		for entry := r.from; entry < r.to; entry++ {
			later := s.oldest[t.group[entry]]
			t.later[entry], s.oldest[t.group[entry]] = later, entry
			if later >= 0 {
				s.into, s.from = append(s.into, entry), append(s.from, later)
			}
		}
		t.states.Merge(s.into, t.states, s.from)
	}
}

// setAside makes stragglers of runs at the front that flip has not reached.
func (s *slider) setAside(runs []run) {
	for _, r := range runs {
		t := stack{states: s.calls.NewStates(), group: slices.Clone(s.front.group[r.from:r.to]), runs: []run{{last: r.last}}}
		s.from = s.from[:0]
		for entry := r.from; entry < r.to; entry++ {
			s.from = append(s.from, entry)
		}
		t.states.Grow(len(t.group))
		t.states.Merge(state.Sequence(len(t.group)), s.front.states, s.from)
		s.front.states.Clear(s.from)
		s.stragglers = append(s.stragglers, t)
	}
}
