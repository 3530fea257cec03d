// Package ledger counts the rows that one source offered and kept, by time, which
// is where a window's SIC comes from. A ledger is bounded, travels in an edge's
// markers, and is not safe for concurrent use.
package ledger

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
)

// maxEntries bounds a ledger. Past it, the oldest entries merge, which blurs
// when rows were shed but never how many.
const maxEntries = 4096

// Entry counts the rows of one source over a stretch of time.
type Entry struct {
	// Seen runs from the first row's time to just past the last one's. The rows
	// are taken to be spread evenly over it.
	Seen batch.Span
	// Reach holds Seen and every other time that a shed row could have had.
	Reach         batch.Span
	Offered, Kept int64
	// Heaviest is the weight of a row kept at the lowest rate. Zero counts as 1.
	Heaviest float64
	// Skipped says that some rows had no chance of being kept, so that no weight
	// stands in for them.
	Skipped bool
}

func (e *Entry) absorb(other Entry) {
	e.Seen, e.Reach = hull(e.Seen, other.Seen), hull(e.Reach, other.Reach)
	e.Offered += other.Offered
	e.Kept += other.Kept
	e.Heaviest = max(e.Heaviest, other.Heaviest)
	e.Skipped = e.Skipped || other.Skipped
}

// Ledger is one source's entries, oldest first.
type Ledger struct {
	entries []Entry
}

// Add records e. It merges with the entry before it if both begin and end in the
// same panes of length grain, since no window can then tell them apart.
func (l *Ledger) Add(e Entry, grain batch.Duration) {
	if n := len(l.entries); n > 0 && samePanes(l.entries[n-1].Seen, e.Seen, grain) {
		l.entries[n-1].absorb(e)
		return
	}
	if len(l.entries) == maxEntries {
		l.entries[1].absorb(l.entries[0])
		l.entries = l.entries[1:]
	}
	l.entries = append(l.entries, e)
}

// Tally is what a ledger says of one window.
type Tally struct {
	Offered, Kept float64
	// Shed says that some row which could belong to the window was shed, or
	// was kept by luck and so stands for more than itself.
	Shed bool
	// Heaviest and Skipped are as in Entry.
	Heaviest float64
	Skipped  bool
}

// LeastKeep returns the lowest keep rate that any row of the window could have met.
func (t Tally) LeastKeep() float64 {
	if t.Skipped {
		return 0
	}
	return 1 / max(1, t.Heaviest)
}

// Share returns kept/offered. It is 1 only if nothing that could belong to the
// window was shed, and so also for an idle source.
func (t Tally) Share() float64 {
	const almostAll = 0.9999
	if !t.Shed {
		return 1
	}
	if t.Offered == 0 {
		return almostAll
	}
	return min(t.Kept/t.Offered, almostAll)
}

// Over returns the tally of a window.
func (l *Ledger) Over(window batch.Span) Tally {
	var t Tally
	for _, e := range l.entries {
		if Overlap(e.Reach, window) == 0 {
			continue
		}
		part := Overlap(e.Seen, window)
		t.Offered += part * float64(e.Offered)
		t.Kept += part * float64(e.Kept)
		t.Shed = t.Shed || e.Kept < e.Offered || e.Heaviest > 1 || e.Skipped
		t.Heaviest = max(t.Heaviest, e.Heaviest)
		t.Skipped = t.Skipped || e.Skipped
	}
	return t
}

// ShedAll records that the rows which were kept have been shed after all.
func (l *Ledger) ShedAll() {
	for i := range l.entries {
		l.entries[i].Kept, l.entries[i].Skipped = 0, true
	}
}

// Forget drops the entries that no window starting at or after t can need.
func (l *Ledger) Forget(t batch.Time) {
	l.entries = slices.DeleteFunc(l.entries, func(e Entry) bool { return e.Reach.End <= t })
}

// Drain appends the entries in their wire form, and empties the ledger.
func (l *Ledger) Drain(to []byte) []byte {
	to = l.Append(to, maxEntries)
	l.entries = l.entries[:0]
	return to
}

// Append appends at most so many entries in their wire form. If there are more,
// the newest half stay as they are, and the others merge evenly.
func (l *Ledger) Append(to []byte, most int) []byte {
	if len(l.entries) <= most {
		return appendEntries(to, l.entries)
	}
	older, places := len(l.entries)-most/2, most-most/2
	var merged []Entry
	for run := range slices.Chunk(l.entries[:older], (older+places-1)/places) {
		e := run[0]
		for _, next := range run[1:] {
			e.absorb(next)
		}
		merged = append(merged, e)
	}
	return appendEntries(to, append(merged, l.entries[older:]...))
}

func appendEntries(to []byte, entries []Entry) []byte {
	to = wire.AppendUint(to, uint64(len(entries)))
	for _, e := range entries {
		to = wire.AppendInt(to, int64(e.Seen.Start))
		to = wire.AppendUint(to, uint64(e.Seen.End-e.Seen.Start))
		to = wire.AppendUint(to, uint64(e.Seen.Start-e.Reach.Start))
		to = wire.AppendUint(to, uint64(e.Reach.End-e.Seen.End))
		to = wire.AppendUint(to, uint64(e.Kept))
		to = wire.AppendUint(to, uint64(e.Offered-e.Kept))
		to = wire.AppendBool(wire.AppendFloat(to, e.Heaviest), e.Skipped)
	}
	return to
}

// Read adds the entries that Drain wrote. It fails r on impossible ones.
func (l *Ledger) Read(r *wire.Reader, grain batch.Duration) {
	for range r.Count() {
		var e Entry
		e.Seen.Start = batch.Time(r.Int())
		e.Seen.End = e.Seen.Start + batch.Time(r.Uint())
		e.Reach.Start = e.Seen.Start - batch.Time(r.Uint())
		e.Reach.End = e.Seen.End + batch.Time(r.Uint())
		e.Kept = int64(r.Uint())
		e.Offered = e.Kept + int64(r.Uint())
		e.Heaviest, e.Skipped = r.Float(), r.Bool()
		if r.Err() != nil || e.Seen.End <= e.Seen.Start || hull(e.Seen, e.Reach) != e.Reach || e.Kept < 0 || e.Offered < e.Kept || !(e.Heaviest >= 0) {
			r.Fail()
			return
		}
		l.Add(e, grain)
	}
}

// Overlap returns the share of whole that lies within part.
func Overlap(whole, part batch.Span) float64 {
	start, end := max(whole.Start, part.Start), min(whole.End, part.End)
	if end <= start {
		return 0
	}
	// Unsigned, since a span may be longer than the largest Time.
	return float64(uint64(end-start)) / float64(uint64(whole.End-whole.Start))
}

func hull(a, b batch.Span) batch.Span {
	return batch.Span{Start: min(a.Start, b.Start), End: max(a.End, b.End)}
}

func samePanes(a, b batch.Span, grain batch.Duration) bool {
	if grain <= 0 {
		grain = batch.Second
	}
	return a.Start.Floor(grain) == b.Start.Floor(grain) && (a.End-1).Floor(grain) == (b.End-1).Floor(grain)
}
