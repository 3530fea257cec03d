package runtime

import (
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/node/internal/connector"
)

// hearBroker is called after each wave of a table that comes from a broker.
func (f *feed) hearBroker(w *wave) {
	if w.blocks > 0 {
		f.readAt = w.now
	}
	if f.condition = connector.ConditionOf(f.reader); f.condition.Expecting {
		// So it is not idle, and its time does not run on.
		f.lastRows = w.now
	}
	if f.table.Traits().Partitioned {
		f.followPartitions(w)
	}
}

// heedBroker has the next marker say whether the broker is down, and reports whether that must go at once.
func (c *Cursor) heedBroker(f *feed, w *wave) (news bool) {
	c.current = f.table.Traits().Partitioned && !f.behind
	if n := len(f.condition.Drained); n != c.partitions {
		// The home should have the offsets at which they begin, even before they have rows.
		c.partitions, c.uncut, news = n, true, true
	}
	down := f.condition.Down
	switch {
	case down != "" && c.next.down == "" && w.status != connector.Idle:
		return news // The rows that it has come first.
	case down != "" && c.spec.Query.Home != f.engine.site:
		down = "its broker cannot be read, and the log of that site says why" // Addresses are a site's own business.
	}
	if down != "" && c.next.down == "" && c.spec.Options.Checkpoint == 0 {
		c.note(c.spec.Table.name + ": " + down + "; trying until it works")
	}
	news, c.next.down = news || down != c.next.down, down
	return news
}

func (c *Cursor) sheds() bool { return c.rate < shed.KeepAll }

// noteOutage counts the time for which a source's broker is down as missing. The caller holds query.mu.
func (in *Inlet) noteOutage(m *marker, at batch.Time) {
	switch open := in.lastAbsence.End == batch.MaxTime; {
	case m.down != "" && !open:
		in.lastAbsence = batch.Span{Start: at, End: batch.MaxTime}
	case m.down == "" && open:
		in.lastAbsence.End = at
	}
	// Event time stands still meanwhile, and so leaves nothing out.
	was := &in.latest
	if was.down == "" || in.scan.Time < 0 || in.scan.Columns[in.scan.Time].Name != plan.TimeColumn || m.watermark <= was.watermark {
		return
	}
	if n := len(in.gaps); n > 0 && in.gaps[n-1].End >= was.watermark {
		in.gaps[n-1].End = max(in.gaps[n-1].End, m.watermark)
	} else {
		in.gaps = append(in.gaps[max(0, n-maxGaps):], batch.Span{Start: was.watermark, End: m.watermark})
	}
}
