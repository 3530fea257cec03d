package exec

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// assignTumbling is a Window node that gives each row one window, and so need
// not copy it.
type assignTumbling struct {
	link
	router       router
	starts, ends batch.Vector
	rows         []int32
	batch        batch.Batch
}

func (w *assignTumbling) Push(b *batch.Batch) error {
	w.starts.Reset(batch.Timestamp, b.Rows)
	w.ends.Reset(batch.Timestamp, b.Rows)
	w.rows = w.rows[:0]
	for rows := range slices.Chunk(state.Selected(b), chunkRows) {
		pane, shared := w.router.onePane(b, rows)
		for _, row := range rows {
			if !shared {
				own, ok, err := w.router.paneOf(b, row)
				if err != nil {
					return err
				}
				if pane = own; !ok {
					continue
				}
			}
			w.starts.Ints[row], w.ends.Ints[row], w.rows = int64(pane.Start), int64(pane.End), append(w.rows, row)
		}
	}
	if len(w.rows) == 0 {
		return nil
	}
	columns := append(append(w.batch.Columns[:0], b.Columns...), &w.starts, &w.ends)
	w.batch = *b
	if w.batch.Columns = columns; len(w.rows) < b.Len() {
		w.batch.Selection = w.rows
	}
	return w.out.Push(&w.batch)
}

func (w *assignTumbling) Advance(p operator.Progress) error {
	w.router.closed = max(w.router.closed, p.Watermark)
	return w.out.Advance(p)
}

// assignHopping is a Window node that repeats rows.
type assignHopping struct {
	link
	guard  *guard
	router router
	batch  *batch.Batch
	// rows lists the input row of each output row so far.
	rows []int32
	// windows are those of the last pane, which the next row is likely to share.
	pane    batch.Span
	windows []batch.Span
}

func (w *assignHopping) Push(b *batch.Batch) error {
	starts, ends := w.batch.Columns[len(b.Columns)], w.batch.Columns[len(b.Columns)+1]
	for _, row := range state.Selected(b) {
		pane, ok, err := w.router.paneOf(b, row)
		if err != nil {
			return err
		}
		if !ok {
			continue
		}
		for _, window := range w.windowsOf(pane) {
			w.rows = append(w.rows, row)
			starts.Ints, ends.Ints = append(starts.Ints, int64(window.Start)), append(ends.Ints, int64(window.End))
			if len(w.rows) == emitRows {
				if err := w.send(b); err != nil {
					return err
				}
			}
		}
	}
	return w.send(b)
}

func (w *assignHopping) windowsOf(pane batch.Span) []batch.Span {
	if g := w.router.grid; pane != w.pane {
		w.pane, w.windows = pane, w.windows[:0]
		for window, last := g.first(pane.End-1), g.last(pane.Start); window <= last; window++ {
			w.windows = append(w.windows, batch.Span{Start: g.start(window), End: g.end(window)})
		}
	}
	return w.windows
}

func (w *assignHopping) send(b *batch.Batch) error {
	if len(w.rows) == 0 {
		return nil
	}
	if err := w.guard.spend(len(w.rows)); err != nil {
		return err
	}
	gather(w.batch.Columns, b, w.rows)
	inherit(w.batch, b, w.rows)
	err := w.out.Push(w.batch)
	w.rows = w.rows[:0]
	for _, bound := range w.batch.Columns[len(b.Columns):] {
		bound.Ints = bound.Ints[:0]
	}
	return err
}

func (w *assignHopping) Advance(p operator.Progress) error {
	w.router.closed = max(w.router.closed, p.Watermark)
	return w.out.Advance(p)
}
