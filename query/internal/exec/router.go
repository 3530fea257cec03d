package exec

import (
	"errors"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

var errBadWindow = errors.New("rows name a window that the query does not have")

// router sorts rows into panes, and drops and counts those that are too late.
// With neither grid nor bounds, every row is in batch.AllTime.
type router struct {
	env    *operator.Env
	grid   *grid
	time   int
	bounds *plan.Bounds
	// closed is the watermark of the last Advance.
	closed batch.Time
	// recent holds the last stretches in use, the newest first.
	recent  [4]stretch
	buckets []bucket
	// crowd indexes buckets once there are too many to scan.
	crowd map[batch.Span]int
}

type bucket struct {
	pane batch.Span
	rows []int32
}

func newRouter(env *operator.Env, bounds *plan.Bounds) router {
	return router{env: env, bounds: bounds, closed: batch.MinTime}
}

func (r *router) windowed() bool { return r.grid != nil || r.bounds != nil }

// route calls take with at most chunkRows rows of b at a time, all of one pane.
// The rows of a pane keep their order.
func (r *router) route(b *batch.Batch, take func(b *batch.Batch, pane batch.Span, rows []int32) error) error {
	for rest := state.Selected(b); len(rest) > 0; {
		rows := rest[:min(len(rest), chunkRows)]
		rest = rest[len(rows):]
		if pane, ok := r.onePane(b, rows); ok {
			if err := take(b, pane, rows); err != nil {
				return err
			}
			continue
		}
		if err := r.split(b, rows); err != nil {
			return err
		}
		for _, each := range r.buckets {
			if err := take(b, each.pane, each.rows); err != nil {
				return err
			}
		}
	}
	return nil
}

// onePane recognises the usual case, in which no row needs a decision of its own.
func (r *router) onePane(b *batch.Batch, rows []int32) (batch.Span, bool) {
	if !r.windowed() {
		return batch.AllTime, true
	}
	var pane batch.Span
	if r.grid != nil {
		if pane = r.recent[0].pane; !allWithin(b.Columns[r.time], rows, r.recent[0].low, r.recent[0].high) {
			return pane, false
		}
	} else {
		starts, ends := b.Columns[r.bounds.Start], b.Columns[r.bounds.End]
		pane = batch.Span{Start: batch.Time(starts.Ints[rows[0]]), End: batch.Time(ends.Ints[rows[0]])}
		if !isWindow(pane) || !allWithin(starts, rows, pane.Start, pane.Start+1) || !allWithin(ends, rows, pane.End, pane.End+1) {
			return pane, false
		}
	}
	if len(b.Watermarks) > 0 {
		for _, row := range rows {
			if b.Watermarks[row] >= pane.End {
				return pane, false
			}
		}
	}
	return pane, pane.End > r.closed
}

func allWithin(v *batch.Vector, rows []int32, low, high batch.Time) bool {
	times, width := v.Ints, uint64(high-low)
	for _, row := range rows {
		if uint64(times[row]-int64(low)) >= width {
			return false
		}
	}
	return !v.HasNulls()
}

func (r *router) split(b *batch.Batch, rows []int32) error {
	r.buckets = r.buckets[:0]
	clear(r.crowd)
	var current *bucket
	// Rows whose times are within same go to the current bucket, unexamined.
	var same stretch
	var times []int64
	if r.grid != nil && !b.Columns[r.time].HasNulls() {
		times = b.Columns[r.time].Ints
	}
	for _, row := range rows {
		if times == nil || !same.holds(times[row]) || watermarkOf(b, row) >= same.pane.End {
			pane, ok, err := r.paneOf(b, row)
			if err != nil {
				return err
			}
			if !ok {
				continue
			}
			if current == nil || current.pane != pane {
				current = r.bucketOf(pane)
			}
			if same = r.recent[0]; same.pane != pane {
				same = stretch{}
			}
		}
		current.rows = append(current.rows, row)
	}
	return nil
}

// paneOf returns the windows in which a row counts, if there are any.
func (r *router) paneOf(b *batch.Batch, row int32) (pane batch.Span, ok bool, err error) {
	if r.grid != nil {
		if times := b.Columns[r.time]; !times.IsNull(int(row)) {
			if !r.recent[0].holds(times.Ints[row]) {
				err = r.locate(times.Ints[row])
			}
			pane, ok = r.recent[0].pane, true
		}
	} else if starts, ends := b.Columns[r.bounds.Start], b.Columns[r.bounds.End]; !starts.IsNull(int(row)) && !ends.IsNull(int(row)) {
		pane, ok = batch.Span{Start: batch.Time(starts.Ints[row]), End: batch.Time(ends.Ints[row])}, true
		if !isWindow(pane) {
			err = errBadWindow
		}
	}
	watermark := watermarkOf(b, row)
	if err != nil || ok && pane.End > max(watermark, r.closed) {
		return pane, ok, err
	}
	if ok {
		pane, ok = r.grid.after(pane, watermark)
	}
	if !ok {
		r.env.Late++
	} else if pane, ok = r.grid.after(pane, r.closed); !ok {
		r.env.Missed++
	}
	return pane, ok, nil
}

func isWindow(s batch.Span) bool { return inRange(s.Start) && inRange(s.End) && s.Start < s.End }

// locate brings the stretch that holds t to the front of recent.
func (r *router) locate(t int64) error {
	i := 1
	for i < len(r.recent)-1 && !r.recent[i].holds(t) {
		i++
	}
	found := r.recent[i]
	if !found.holds(t) {
		if t < int64(batch.FirstTimestamp.Add(-maxLength)) || t > int64(batch.LastTimestamp.Add(maxLength)) {
			return errTimeRange
		}
		found = r.grid.stretchAt(batch.Time(t))
	}
	for ; i > 0; i-- {
		r.recent[i] = r.recent[i-1]
	}
	r.recent[0] = found
	return nil
}

func (r *router) bucketOf(pane batch.Span) *bucket {
	const scanned = 8
	n := len(r.buckets)
	for i := range min(n, scanned) {
		if r.buckets[i].pane == pane {
			return &r.buckets[i]
		}
	}
	if n >= scanned {
		if i, found := r.crowd[pane]; found {
			return &r.buckets[i]
		}
		if r.crowd == nil {
			r.crowd = map[batch.Span]int{}
		}
		r.crowd[pane] = n
	}
	r.buckets = reuseNext(r.buckets)
	r.buckets[n] = bucket{pane, r.buckets[n].rows[:0]}
	return &r.buckets[n]
}

// reuseNext lengthens s by one, keeping what an earlier use left in that place.
func reuseNext[T any](s []T) []T {
	if len(s) < cap(s) {
		return s[:len(s)+1]
	}
	var zero T
	return append(s, zero)
}
