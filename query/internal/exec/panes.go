package exec

import (
	"cmp"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

const (
	// paneBytes is roughly what an empty pane takes.
	paneBytes = 768
	// Up to minSpare closed panes always wait to be used again. More do, up to
	// spareBytes, only while they keep being needed, as when each batch of a file
	// spans many windows.
	minSpare   = 2
	spareBytes = 8 << 20
)

// contents is what an operator keeps for one pane.
type contents interface {
	bytes() int
	reset()
}

// panes holds an operator's open panes, and knows which end first.
type panes[T contents] struct {
	create func() T
	open   map[batch.Span]*pane[T]
	ends   state.Timers[*pane[T]]
	latest *pane[T]
	spare  []*pane[T]
	due    []*pane[T]
	// bytes is the sum of what measure last found.
	bytes int

	// The rest is for a durable home. touched lists the panes that have changed
	// since the last checkpoint. If any has gone, so have all that were over by removedTo.
	chain     *chain
	touched   []batch.Span
	removed   bool
	removedTo batch.Time
	// lingerUntil, if set, keeps closed panes until expire reaches the time that it gives.
	lingerUntil func(batch.Span) batch.Time
	lingering   state.Timers[*pane[T]]
}

type pane[T contents] struct {
	span        batch.Span
	held        T
	bytes, peak int
	touched     bool
	trackers    [2]*tracker
}

func (ps *panes[T]) get(span batch.Span) *pane[T] {
	if ps.latest != nil && ps.latest.span == span {
		return ps.latest
	}
	p := ps.open[span]
	if p == nil {
		if n := len(ps.spare); n > 0 {
			p, ps.spare[n-1] = ps.spare[n-1], nil
			ps.spare = ps.spare[:n-1]
		} else {
			p = &pane[T]{held: ps.create()}
		}
		if ps.open == nil {
			ps.open = map[batch.Span]*pane[T]{}
		}
		p.span, ps.open[span] = span, p
		ps.ends.Push(span.End, p)
	}
	ps.latest = p
	return p
}

// touch returns the tracker of one of p's tables, which is about to change.
func (ps *panes[T]) touch(p *pane[T], table int) *tracker {
	if ps.chain == nil {
		return nil
	}
	if !p.touched {
		p.touched, ps.touched = true, append(ps.touched, p.span)
	}
	return ps.tracker(p, table)
}

func (ps *panes[T]) tracker(p *pane[T], table int) *tracker {
	if p.trackers[table] == nil {
		p.trackers[table] = &tracker{chain: ps.chain}
	}
	return p.trackers[table]
}

// measure accounts for a change to p.
func (ps *panes[T]) measure(p *pane[T]) {
	bytes := paneBytes + p.held.bytes()
	ps.bytes += bytes - p.bytes
	p.bytes, p.peak = bytes, max(p.peak, bytes)
}

// close gives take each pane that ends at or before limit, in order of end and
// then of start, and removes it.
func (ps *panes[T]) close(limit batch.Time, take func(span batch.Span, held T) error) error {
	if len(ps.spare) > minSpare && ps.ends.Due(limit) {
		ps.spare = slices.Delete(ps.spare, minSpare, len(ps.spare))
	}
	for spared := 0; ps.ends.Due(limit); {
		end, first := ps.ends.Pop()
		ps.due = append(ps.due[:0], first)
		for ps.ends.Due(end) {
			_, p := ps.ends.Pop()
			ps.due = append(ps.due, p)
		}
		slices.SortFunc(ps.due, func(a, b *pane[T]) int { return cmp.Compare(a.span.Start, b.span.Start) })
		for _, p := range ps.due {
			if err := take(p.span, p.held); err != nil {
				return err
			}
			if ps.lingerUntil != nil {
				ps.lingering.Push(ps.lingerUntil(p.span), p)
				continue
			}
			spared += p.peak
			ps.remove(p, limit, len(ps.spare) < minSpare || spared <= spareBytes)
		}
		clear(ps.due)
	}
	return nil
}

// expire removes the closed panes that have lingered until limit.
func (ps *panes[T]) expire(limit batch.Time) {
	for ps.lingering.Due(limit) {
		_, p := ps.lingering.Pop()
		ps.remove(p, limit, len(ps.spare) < minSpare)
	}
}

// reopen makes the panes that linger close once more.
func (ps *panes[T]) reopen() {
	for ps.lingering.Len() > 0 {
		_, p := ps.lingering.Pop()
		ps.ends.Push(p.span.End, p)
	}
}

// discard removes the panes that are over by limit, as a checkpoint says to.
func (ps *panes[T]) discard(limit batch.Time) {
	_ = ps.close(limit, func(batch.Span, T) error { return nil })
	ps.expire(limit)
	ps.removed = false
}

func (ps *panes[T]) remove(p *pane[T], limit batch.Time, spare bool) {
	if !ps.removed || limit > ps.removedTo {
		ps.removed, ps.removedTo = true, limit
	}
	delete(ps.open, p.span)
	ps.latest = nil
	ps.bytes -= p.bytes
	// A pane that once grew far beyond today's need goes to the collector.
	if spare && p.peak <= 4*p.bytes+16<<10 {
		p.held.reset()
		p.bytes, p.touched = 0, false
		for _, t := range p.trackers {
			t.reset()
		}
		ps.spare = append(ps.spare, p)
	}
}
