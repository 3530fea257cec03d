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
}

type pane[T contents] struct {
	span        batch.Span
	held        T
	bytes, peak int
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
			spared += p.peak
			ps.remove(p, len(ps.spare) < minSpare || spared <= spareBytes)
		}
		clear(ps.due)
	}
	return nil
}

func (ps *panes[T]) remove(p *pane[T], spare bool) {
	delete(ps.open, p.span)
	ps.latest = nil
	ps.bytes -= p.bytes
	// A pane that once grew far beyond today's need goes to the collector.
	if spare && p.peak <= 4*p.bytes+16<<10 {
		p.held.reset()
		p.bytes = 0
		ps.spare = append(ps.spare, p)
	}
}
