package runtime

import (
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/sic"
)

// heartbeat is the longest that a cursor goes without a marker. It is a little
// over a second, so that one-second windows need no extra ones.
const heartbeat = 1200 * batch.Millisecond

// settle books the cursor's part of a wave, advances its time, and sends what
// is due. It returns the seconds that the rows took.
func (c *Cursor) settle(f *feed, w wave) (seconds float64) {
	if c.stopped.Load() {
		return 0
	}
	watermark := c.watermark(f, w)
	if w.skipped > 0 && c.next.counts.Offered > 0 {
		c.bookSkipped(w, watermark)
	}
	for _, l := range w.lanes {
		if in := c.instances[l.index]; in != nil && in.pushed {
			seconds += c.book(in, l)
			if in.err != nil {
				c.finish(in.err, l.index+1)
				return seconds
			}
		}
	}

	idle := f.live && w.status == connector.Idle && between(f.lastRows, w.now) > min(batch.Second, c.spec.Options.Wait/2)
	grain := c.spec.Fragment.Scan.Grain
	// Results without a window are refreshed every second. A source that falls
	// idle hands over its open windows, since other sources may close them.
	flush := f.live && (idle && !c.next.idle || grain == 0 && w.now.Floor(batch.Second) > c.sentAt)
	c.next.idle = idle
	if watermark > c.next.watermark || flush {
		c.next.watermark = watermark
		if err := c.advance(operator.Progress{Watermark: watermark, Now: w.now, Flush: flush}); err != nil {
			c.finish(err, 0)
			return seconds
		}
	}

	if f.live && !f.canWait && f.through != batch.MinTime {
		c.next.lag = max(0, between(f.through, w.now))
	}
	c.next.canWait, c.next.rate = f.canWait, c.rate
	messages := c.collect(len(c.instances))
	due := flush || len(c.next.notes) > 0 || between(c.sentAt, w.now) > heartbeat || c.crossedPane(w)
	if len(messages) > 0 || due && !c.outlet.full() {
		c.send(messages, w.now)
	}
	return seconds
}

func (c *Cursor) watermark(f *feed, w wave) batch.Time {
	watermark := c.next.watermark
	switch {
	case c.timeColumn == arrivalTime:
		return max(watermark, f.through)
	case c.clock == nil:
		return watermark
	}
	watermark = max(watermark, c.clock.watermark())
	// After a long silence, event time runs on with the node's clock. It starts
	// a little early, so that results are out by the time that the wait is over.
	wait := c.spec.Options.Wait
	overdue := between(f.lastRows, w.now) - wait + min(wait/2, batch.Second/2)
	if f.live && w.status == connector.Idle && overdue > 0 {
		watermark = max(watermark, c.clock.latest.Add(overdue))
	}
	return watermark
}

// crossedPane reports whether the home could close something that it could not before.
func (c *Cursor) crossedPane(w wave) bool {
	if grain := c.spec.Fragment.Scan.Grain; grain > 0 {
		return c.next.watermark.Floor(grain) > c.sentWatermark.Floor(grain)
	}
	return c.next.watermark > c.sentWatermark && between(c.sentAt, w.now).Std() >= idleTick/2
}

// book counts one block, and returns the seconds that it took.
func (c *Cursor) book(in *instance, l *lane) float64 {
	in.pushed = false
	counts := &c.next.counts
	for _, fault := range in.faults[:min(int64(len(in.faults)), max(0, maxFaultNotes-counts.Malformed))] {
		c.note("skipped a malformed row: " + fault.Error())
	}
	counts.Offered += int64(l.block.Rows)
	counts.Kept += int64(in.kept)
	counts.Malformed += in.malformed

	if seen, reach := c.timesOf(l); !seen.IsZero() {
		if c.next.since == batch.MaxTime {
			c.next.since = seen.Start
		}
		c.seenUntil = seen.End
		if !l.block.CanWait && !c.spec.Options.Exact {
			c.record(sic.Entry{Seen: seen, Reach: reach, Offered: int64(l.block.Rows), Kept: int64(in.kept), Heaviest: c.rate.Weight(), Skipped: c.rate == 0})
		}
	}
	if c.clock != nil {
		if counts.Ahead == 0 && l.readings[c.timeColumn].ahead > 0 && l.feed.live {
			c.note(c.spec.Table.name + ": some rows have a time in the future; they are kept, and make no other row late")
		}
		counts.Ahead += l.readings[c.timeColumn].ahead
	}
	seconds := c.work.observe(in.took, in.kept)
	c.seconds += seconds
	return seconds
}

func (c *Cursor) timesOf(l *lane) (seen, reach batch.Span) {
	switch {
	case c.timeColumn < 0:
		return l.arrived(), l.arrived()
	case c.clock != nil:
		return l.readings[c.timeColumn].seen, l.readings[c.timeColumn].reach
	default:
		return seen, reach
	}
}

// bookSkipped counts rows that were never framed against the time between their neighbours.
func (c *Cursor) bookSkipped(w wave, watermark batch.Time) {
	c.next.counts.Offered += w.skipped
	if c.seenUntil == batch.MinTime {
		return
	}
	until := watermark
	if len(w.lanes) > 0 {
		if seen, _ := c.timesOf(w.lanes[0]); !seen.IsZero() {
			until = seen.Start
		}
	}
	seen := batch.Span{Start: c.seenUntil, End: max(until, c.seenUntil+1)}
	reach := seen
	if c.clock != nil {
		reach = batch.Span{Start: seen.Start.Add(-c.clock.delay), End: seen.End.Add(c.clock.delay)}
	}
	c.seenUntil = seen.End
	c.record(sic.Entry{Seen: seen, Reach: reach, Offered: w.skipped, Skipped: true})
}

func (c *Cursor) record(e sic.Entry) { c.ledger.Add(e, c.spec.Fragment.Scan.Grain) }

func (c *Cursor) advance(p operator.Progress) error {
	for _, in := range c.instances {
		if in == nil {
			continue
		}
		if in.advance(p); in.err != nil {
			return in.err
		}
	}
	return nil
}

// collect takes the output of the first n instances, in the order of their blocks.
func (c *Cursor) collect(n int) (messages [][]byte) {
	for _, in := range c.instances[:n] {
		if in == nil {
			continue
		}
		messages = append(messages, in.output.messages...)
		clear(in.output.messages)
		in.output.messages = in.output.messages[:0]
		if c.next.counts.Late == 0 && in.env.Late+in.env.Missed > 0 {
			c.note(c.spec.Table.name + ": dropping late rows; if they have a time and are only out of order, give the table a WATERMARK with a longer delay")
		}
		// Here a window can only have been closed by this source's own time.
		c.next.counts.Late += in.env.Late + in.env.Missed
		in.env.Late, in.env.Missed = 0, 0
	}
	return messages
}

// send puts the marker after the messages, and all of them on the edge.
func (c *Cursor) send(messages [][]byte, now batch.Time) {
	c.next.cpu = batch.Duration(c.seconds * float64(batch.Second))
	p := parcel{messages: messages, marker: c.next, ledger: c.ledger, made: now, expires: batch.MaxTime}
	// Only raw rows can be shed this late: a partial result holds rows of earlier markers.
	if sendsRawRows(c.spec.Fragment) && !c.next.canWait && !c.spec.Options.Exact && c.spec.Table.Schema().Live {
		p.expires = now.Add(c.spec.Options.MaxLag / 2)
	}
	c.outlet.send(p)
	c.ledger = sic.Ledger{}
	c.sentWatermark, c.sentAt = c.next.watermark, now
	c.next.notes = nil
}

// end closes all windows because the input has ended, or fails the query with err.
func (c *Cursor) end(f *feed, err error) {
	defer c.memory.Release()
	if c.stopped.Load() {
		return
	}
	for _, note := range f.warnings.peek() {
		c.note(note)
	}
	if err == nil {
		err = c.advance(operator.Progress{Watermark: batch.MaxTime, Now: now()})
	}
	if err != nil {
		c.finish(err, 0)
		return
	}
	c.next.watermark = batch.MaxTime
	c.finish(nil, len(c.instances))
}

// finish sends the output of the first n instances and a last marker.
func (c *Cursor) finish(failure error, n int) {
	if failure != nil {
		c.next.failure = failure.Error()
	}
	c.send(c.collect(n), now())
	c.Stop()
}
