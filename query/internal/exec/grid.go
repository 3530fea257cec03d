package exec

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/plan"
)

const (
	// maxLength bounds windows, gaps and intervals, and farTime the times in
	// rows, so that no sum of a few of them overflows.
	maxLength = 10000 * 366 * batch.Day
	farTime   = batch.Time(1) << 60
	// maxOverlap is the most hopping windows that may hold one row.
	maxOverlap = 1 << 20
)

var errTimeRange = errors.New("a timestamp lies outside the years 0001 to 9999")

func inRange(t batch.Time) bool { return t > -farTime && t < farTime }

// grid numbers tumbling or hopping windows. Window 0 starts at the epoch.
//
// The rows that count in the same run of windows form a pane, which is named by
// a Span from the start of the last of those windows to the end of the first.
// For tumbling windows that is the window itself.
type grid struct {
	size, slide int64
	// zone, if set, says that size and slide count its calendar days.
	zone *time.Location
}

func newGrid(w *plan.Window) (*grid, error) {
	slide := w.Slide
	if w.Kind == plan.Tumble {
		slide = w.Size
	}
	switch {
	case w.Size <= 0 || w.Size > maxLength:
		return nil, errors.New("a window's size must be above zero and under 10,000 years")
	case slide <= 0 || slide > w.Size:
		return nil, errors.New("a window's slide must be above zero and at most its size")
	case w.Size/slide > maxOverlap:
		return nil, fmt.Errorf("a window may be at most %d times its slide: use a longer slide", maxOverlap)
	}
	g := &grid{size: int64(w.Size), slide: int64(slide)}
	if w.Zone != "" && w.Size%batch.Day == 0 && slide%batch.Day == 0 {
		var err error
		if g.zone, err = format.LoadZone(w.Zone); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// local gives t on the scale of size and slide: in a zone, its calendar day.
func (g *grid) local(t batch.Time) int64 {
	if g.zone == nil {
		return int64(t)
	}
	day := g.date(t.Std())
	// Where clocks go back across midnight, the new day has begun nonetheless.
	if next := day + int64(batch.Day); g.instant(next) <= t {
		return next
	}
	return day
}

func (g *grid) date(t time.Time) int64 {
	year, month, day := t.In(g.zone).Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).UnixMicro()
}

// instant undoes local: in a zone, it gives the first moment of the day.
func (g *grid) instant(local int64) batch.Time {
	if g.zone == nil {
		return batch.Time(local)
	}
	year, month, day := batch.Time(local).Std().Date()
	t := time.Date(year, month, day, 0, 0, 0, 0, g.zone)
	changed, changes := t.ZoneBounds()
	before := changed.Add(-time.Microsecond)
	switch {
	case g.date(t) < local: // Clocks skip this midnight.
		t = changes
	case !changed.IsZero() && g.date(before) >= local: // It comes twice.
		_, offset := before.Zone()
		return batch.Time(local) - batch.Time(offset)*batch.Time(batch.Second)
	}
	return batch.TimeOf(t)
}

func (g *grid) start(window int64) batch.Time { return g.instant(window * g.slide) }
func (g *grid) end(window int64) batch.Time   { return g.instant(window*g.slide + g.size) }

// first returns the first window that ends after t.
func (g *grid) first(t batch.Time) int64 { return floorDiv(g.local(t)-g.size, g.slide) + 1 }

// last returns the last window that starts at or before t.
func (g *grid) last(t batch.Time) int64 { return floorDiv(g.local(t), g.slide) }

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// stretch is the times, from low up to high, whose rows fall in one pane.
type stretch struct {
	low, high batch.Time
	pane      batch.Span
}

func (s *stretch) holds(t int64) bool { return uint64(t-int64(s.low)) < uint64(s.high-s.low) }

func (g *grid) stretchAt(t batch.Time) stretch {
	first, last := g.first(t), g.last(t)
	pane := batch.Span{Start: g.start(last), End: g.end(first)}
	return stretch{max(pane.Start, g.end(first-1)), min(pane.End, g.start(last+1)), pane}
}

// isPane reports whether a span from a peer names a pane.
func (g *grid) isPane(s batch.Span) bool {
	first, last := g.first(s.End-1), g.last(s.Start)
	return first <= last && g.start(last) == s.Start && g.end(first) == s.End
}

// after narrows a pane to its windows that end after limit, and reports whether
// there are any. A nil grid stands for windows that are their own only pane.
func (g *grid) after(pane batch.Span, limit batch.Time) (batch.Span, bool) {
	if pane.End > limit {
		return pane, true
	}
	if g == nil || g.end(g.last(pane.Start)) <= limit {
		return pane, false
	}
	return batch.Span{Start: pane.Start, End: g.end(g.first(limit))}, true
}
