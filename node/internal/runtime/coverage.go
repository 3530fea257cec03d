package runtime

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/ledger"
	"github.com/weir-stream/weir/internal/operator"
)

// cover says how much of their sources a batch of results saw.
func (m *merge) cover(b *batch.Batch) operator.Coverage {
	c := operator.Coverage{LeastKeep: 1}
	var sources, offered, kept float64
	for _, in := range m.inlets {
		// The table of a lookup is never shed, and would only flatter the mean.
		if in.link == retired || in.scan.Static && in.latest.watermark == batch.MaxTime {
			continue
		}
		tally, present := in.tally(b)
		sources++
		c.SIC += tally.Share() * present
		offered += tally.Offered
		kept += tally.Kept * present
		c.Skipped = c.Skipped || tally.Skipped
		c.LeastKeep = min(c.LeastKeep, tally.LeastKeep())
		if present < 1 && !slices.Contains(c.Missing, in.source.Site) {
			c.Missing = append(c.Missing, in.source.Site)
		}
	}
	if sources == 0 {
		return operator.Coverage{SIC: 1, Kept: 1, LeastKeep: 1}
	}
	slices.Sort(c.Missing)
	c.SIC = roundShare(c.SIC / sources)
	if c.Kept = c.SIC; offered > 0 && c.SIC < 1 && kept < offered {
		c.Kept = roundShare(kept / offered)
	}
	return c
}

// tally returns the source's counts for a batch of results, and the share of
// their time in which the source was there at all.
func (in *Inlet) tally(b *batch.Batch) (t ledger.Tally, present float64) {
	switch {
	case b.Span == batch.AllTime || in.scan.Time < 0 && !b.Span.IsZero():
		return in.lifeTally()
	case !b.Span.IsZero():
		return in.ledger.Over(b.Span), in.presence(b.Span)
	case in.link != connected && !in.awaited():
		return ledger.Tally{}, 0
	}
	// Rows that went through no window stand for the moment at which they passed.
	share := 1 / b.Weight
	if len(in.merge.inlets) > 1 && in.latest.counts.Offered > 0 && !in.latest.canWait {
		share = in.latest.rate.Fraction()
	}
	return ledger.Tally{Offered: 1, Kept: share, Shed: share < 1, Heaviest: 1 / share}, 1
}

// awaited reports whether a source without an edge may yet send its rows in time.
func (in *Inlet) awaited() bool {
	options := in.query.plan.Options
	return in.link == pending && in.lineage != 0 || in.link == lost && options.WaitSet && between(in.heardAt, now()) < options.Wait
}

func (in *Inlet) lifeTally() (t ledger.Tally, present float64) {
	counts := in.earlier
	counts.add(in.latest.counts)
	t = in.ledger.Over(batch.AllTime)
	t.Offered, t.Kept, t.Shed = float64(counts.Offered), float64(counts.Kept), counts.Kept < counts.Offered
	switch {
	case (in.link == connected || in.link == pending && in.lineage != 0) && in.absent == 0:
		return t, 1
	case counts.Offered == 0 || !in.source.Live:
		return t, 0
	}
	// How many rows a source had while it was away is unknown, so time stands in for them.
	absent, moment := in.absent, now()
	if in.link == lost {
		absent += between(in.lastAbsence.Start, moment)
	}
	return t, max(0, 1-absent.Seconds()/between(in.addedAt, moment+1).Seconds())
}

func (in *Inlet) presence(window batch.Span) float64 {
	// What the source has not yet passed is absent, unless it has nothing to send.
	unheard := batch.Span{Start: in.latest.watermark.Floor(in.scan.Grain), End: batch.MaxTime}
	if in.link == connected && in.latest.idle {
		unheard.Start = batch.MaxTime
	}
	absent := ledger.Overlap(window, unheard)
	for _, gap := range in.gaps {
		absent += ledger.Overlap(window, batch.Span{Start: gap.Start, End: min(gap.End, unheard.Start)})
	}
	return max(0, 1-absent)
}
