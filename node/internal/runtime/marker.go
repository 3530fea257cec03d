package runtime

import (
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
)

const (
	// markerRoom is enough for most markers and their bookmarks.
	markerRoom = 256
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

func (c *Counts) add(other Counts) {
	c.Offered += other.Offered
	c.Kept += other.Kept
	c.Late += other.Late
	c.Malformed += other.Malformed
	c.Ahead += other.Ahead
}

func (c *Counts) since(earlier Counts) Counts {
	return Counts{c.Offered - earlier.Offered, c.Kept - earlier.Kept, c.Late - earlier.Late, c.Malformed - earlier.Malformed, c.Ahead - earlier.Ahead}
}

func (c *Counts) append(to []byte) []byte {
	for _, n := range [...]int64{c.Offered, c.Kept, c.Late, c.Malformed, c.Ahead} {
		to = wire.AppendUint(to, uint64(n))
	}
	return to
}

func readCounts(r *wire.Reader) Counts {
	return Counts{Offered: readCount(r), Kept: readCount(r), Late: readCount(r), Malformed: readCount(r), Ahead: readCount(r)}
}

func readCount(r *wire.Reader) int64 {
	const most = 1 << 60
	n := r.Uint()
	if n > most {
		r.Fail()
		return 0
	}
	return int64(n)
}

// cause is why a source sheds. Its numbers are part of the wire format.
type cause uint8

const (
	overloadedHost cause = iota
	fullEdge
	limitedByHome
	// moreFollows, in the byte of the cause, says that curbs and withheld come next.
	moreFollows cause = 1 << 7
	// endsWithDown, there too, says that down follows failure, and endsWithLeg that leg comes last.
	endsWithDown cause = 1 << 6
	endsWithLeg  cause = 1 << 5
)

// marker follows the rows that it speaks of. On the wire, the source's new
// ledger entries follow it.
type marker struct {
	// lineage changes when a source starts afresh, and so may have passed over rows.
	lineage   uint64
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
	curbs Curbs
	// withheld is at least how many rows of the lineage were in groups too small to leave.
	withheld int64
	// rate is the keep rate, and offer what it would be without the home's limit.
	rate, offer shed.Rate
	// counts and cpu are totals since the lineage began.
	counts Counts
	cpu    batch.Duration
	// resent and reread are as in Outlet.
	resent, reread int64
	notes          []string
	// failure, if set, ends the query.
	failure string
	// down, if set, says why the table's broker cannot be read.
	down string
	// leg is set if the rows before it are traced.
	leg *leg
}

func (m *marker) append(to []byte) []byte {
	to = wire.AppendUint(append(to, markerTag), m.lineage)
	to = wire.AppendInt(wire.AppendInt(to, int64(m.watermark)), int64(m.since))
	to = append(wire.AppendBool(wire.AppendBool(to, m.idle), m.canWait), byte(m.cause))
	if m.down != "" {
		to[len(to)-1] |= byte(endsWithDown)
	}
	if m.leg != nil {
		to[len(to)-1] |= byte(endsWithLeg)
	}
	if m.curbs != 0 {
		to[len(to)-1] |= byte(moreFollows)
		to = wire.AppendUint(append(to, byte(m.curbs)), uint64(m.withheld))
	}
	for _, n := range [...]int64{int64(m.lag), int64(m.rate), int64(m.offer), int64(m.cpu), m.resent, m.reread} {
		to = wire.AppendUint(to, uint64(n))
	}
	to = wire.AppendUint(m.counts.append(to), uint64(len(m.notes)))
	for _, note := range m.notes {
		to = wire.AppendText(to, clip(note))
	}
	if to = wire.AppendText(to, clip(m.failure)); m.down != "" {
		to = wire.AppendText(to, clip(m.down))
	}
	if m.leg != nil {
		to = m.leg.append(to)
	}
	return to
}

func readMarker(r *wire.Reader) marker {
	count := func() int64 { return readCount(r) }
	m := marker{
		lineage:   r.Uint(),
		watermark: batch.Time(r.Int()),
		since:     batch.Time(r.Int()),
		idle:      r.Bool(),
		canWait:   r.Bool(),
		cause:     cause(r.Byte()),
	}
	if m.cause&moreFollows != 0 {
		m.cause, m.curbs, m.withheld = m.cause&^moreFollows, Curbs(r.Byte()), count()
	}
	m.lag = batch.Duration(count())
	m.rate, m.offer = shed.Rate(min(count(), int64(shed.KeepAll))), shed.Rate(min(count(), int64(shed.KeepAll)))
	m.cpu, m.resent, m.reread, m.counts = batch.Duration(count()), count(), count(), readCounts(r)
	notes := r.Count()
	if notes > maxNotes || m.counts.Kept > m.counts.Offered {
		r.Fail()
		return m
	}
	for range notes {
		m.notes = append(m.notes, clip(r.Text()))
	}
	if m.failure = clip(r.Text()); m.cause&endsWithDown != 0 {
		m.cause, m.down = m.cause&^endsWithDown, clip(r.Text())
	}
	if m.cause&endsWithLeg != 0 {
		m.cause, m.leg = m.cause&^endsWithLeg, readLeg(r)
	}
	return m
}

func clip(text string) string {
	if len(text) > maxNoteBytes {
		text = text[:maxNoteBytes]
	}
	return strings.ToValidUTF8(text, "?")
}
