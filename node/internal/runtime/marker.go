package runtime

import (
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/shedding"
)

const (
	// markerRoom is enough for most markers.
	markerRoom = 128
	// maxNotes bounds the warnings of one source, and maxFaultNotes those about
	// malformed rows, which are only counted from then on.
	maxNotes      = 16
	maxFaultNotes = 5
	maxNoteBytes  = 1024
)

// Counts are a source's rows. Those that were kept include the late and the malformed.
type Counts struct {
	Offered, Kept, Late, Malformed int64
	// Ahead counts timestamps ahead of the clock of their site.
	Ahead int64
}

// cause is why a source sheds. Its numbers are part of the wire format.
type cause uint8

const (
	overloadedHost cause = iota
	fullEdge
	limitedByHome
)

// marker follows the rows that it speaks of. On the wire, the source's new
// ledger entries follow it.
type marker struct {
	watermark batch.Time
	// since is the earliest time that the cursor covers, or MaxTime until it knows.
	since batch.Time
	// lag is how long the latest rows had waited at their table.
	lag batch.Duration
	// idle says that no rows are arriving, and that all so far have been sent.
	idle bool
	// canWait says that the latest rows could not have been shed.
	canWait bool
	// cause is why rows were last shed.
	cause cause
	// rate is the keep rate, and offer what it would be without the home's limit.
	rate, offer shedding.Rate
	// counts and cpu are totals since the cursor began.
	counts Counts
	cpu    batch.Duration
	notes  []string
	// failure, if set, ends the query.
	failure string
}

func (m *marker) append(to []byte) []byte {
	to = append(to, markerTag)
	to = wire.AppendInt(wire.AppendInt(to, int64(m.watermark)), int64(m.since))
	to = append(wire.AppendBool(wire.AppendBool(to, m.idle), m.canWait), byte(m.cause))
	for _, n := range [...]int64{
		int64(m.lag), int64(m.rate), int64(m.offer), int64(m.cpu),
		m.counts.Offered, m.counts.Kept, m.counts.Late, m.counts.Malformed, m.counts.Ahead,
	} {
		to = wire.AppendUint(to, uint64(n))
	}
	to = wire.AppendUint(to, uint64(len(m.notes)))
	for _, note := range m.notes {
		to = wire.AppendText(to, clip(note))
	}
	return wire.AppendText(to, clip(m.failure))
}

func readMarker(r *wire.Reader) marker {
	count := func() int64 {
		const most = 1 << 60
		n := r.Uint()
		if n > most {
			r.Fail()
		}
		return int64(n)
	}
	m := marker{
		watermark: batch.Time(r.Int()),
		since:     batch.Time(r.Int()),
		idle:      r.Bool(),
		canWait:   r.Bool(),
		cause:     cause(r.Byte()),
		lag:       batch.Duration(count()),
		rate:      shedding.Rate(min(count(), int64(shedding.KeepAll))),
		offer:     shedding.Rate(min(count(), int64(shedding.KeepAll))),
		cpu:       batch.Duration(count()),
		counts:    Counts{Offered: count(), Kept: count(), Late: count(), Malformed: count(), Ahead: count()},
	}
	notes := r.Count()
	if notes > maxNotes || m.counts.Kept > m.counts.Offered {
		r.Fail()
		return m
	}
	for range notes {
		m.notes = append(m.notes, clip(r.Text()))
	}
	m.failure = clip(r.Text())
	return m
}

func clip(text string) string {
	if len(text) > maxNoteBytes {
		text = text[:maxNoteBytes]
	}
	return strings.ToValidUTF8(text, "?")
}
