package runtime

import (
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/ledger"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/node/internal/connector"
)

// heartbeat is the longest that a cursor goes without a marker. It is a little
// over a second, so that one-second windows need no extra ones.
const heartbeat = 1200 * batch.Millisecond

// longestUncut bounds what a host has to read again, however rarely the home saves its state.
const longestUncut = 5 * batch.Second

// dormancy is the silence after which a cursor may be dormant, and then its heartbeat.
const dormancy = 4 * batch.Second

// dormant reports whether every result that the cursor's rows could be in is out.
func (c *Cursor) dormant(f *feed, at batch.Time) bool {
	scan, silence := &c.spec.Fragment.Scan, between(f.lastRows, at)
	switch {
	case silence < dormancy:
		return false
	case c.next.counts.Offered == 0 || c.timeColumn == noTime:
		return true
	default:
		return scan.Reach > 0 && silence > 2*scan.Reach+c.spec.Options.Wait+dormancy
	}
}

// settle advances the cursor's time after a wave, and sends what is due.
func (c *Cursor) settle(f *feed, w *wave) {
	if c.stopped.Load() {
		return
	}
	if c.outlet.fresh.Swap(false) {
		c.sentAt = 0
	}
	news := f.table.Traits().Brokered && c.heedBroker(f, w)
	// With no other source, nothing waits for a dormant cursor's time to pass.
	if !news && c.next.idle && between(c.sentAt, w.now) < dormancy && c.sources.Load() == 1 && c.dormant(f, w.now) {
		return
	}
	watermark := c.watermark(f, w)
	if w.skipped > 0 {
		c.bookSkipped(w.skipped, watermark)
	}
	c.boundShedRows(f, w)

	idle := f.live && w.status == connector.Idle && between(f.lastRows, w.now) > min(batch.Second, c.spec.Options.Wait/2)
	grain := c.spec.Fragment.Scan.Grain
	// Results without a window are refreshed every second. A source that falls
	// idle hands over its open windows, since other sources may close them.
	flush := f.live && (news || idle && !c.next.idle || grain == 0 && w.now.Floor(batch.Second) > c.sentAt)
	c.next.idle = idle
	if watermark > c.next.watermark || flush {
		c.next.watermark = watermark
		if !c.advanceOrFail(operator.Progress{Watermark: watermark, Now: w.now, Flush: flush}) {
			return
		}
	}

	if f.live && !f.canWait && f.through != batch.MinTime {
		c.next.lag = max(0, between(f.through, w.now))
	}
	c.next.canWait, c.next.rate = f.canWait, c.rate
	// A marker by which the home may act must be a cut, unless nothing has been read since the last.
	interval := min(c.spec.Options.Checkpoint, longestUncut)
	due := c.gate.due(c.next.watermark)
	weighty := flush || due || len(c.next.notes) > 0 || c.crossedPane(w) || interval > 0 && c.uncut && between(c.cutAt, w.now) >= interval
	if len(c.output) == 0 && (!weighty && between(c.sentAt, w.now) <= heartbeat || c.outlet.full()) {
		return
	}
	switch {
	case interval == 0:
		c.send(w.now, nil)
	case due || len(c.output) > 0 || len(c.next.notes) > 0 || c.uncut && (weighty || c.spec.Fragment.Root.Aggregate == nil):
		c.cut(f, w)
	default:
		// The ledger speaks of rows that are still held here, so it waits for them.
		held := c.ledger
		c.ledger = ledger.Ledger{}
		c.send(w.now, nil)
		c.ledger = held
	}
}

// cut sends all that the fragment holds, and a bookmark.
func (c *Cursor) cut(f *feed, w *wave) {
	if !c.advanceOrFail(operator.Progress{Watermark: c.next.watermark, Now: w.now, Flush: true}) {
		return
	}
	c.uncut, c.cutAt = false, w.now
	c.sendCut(w.now, c.place(f, w))
}

func (c *Cursor) sendCut(now batch.Time, here *place) {
	if cut, err := c.pass(here); err != nil {
		c.fail(err)
	} else {
		c.send(now, cut)
	}
}

func (c *Cursor) watermark(f *feed, w *wave) batch.Time {
	watermark := c.next.watermark
	switch {
	case c.timeColumn == arrivalTime:
		return max(watermark, f.through)
	case c.clock == nil:
		return watermark
	}
	watermark = max(watermark, c.clock.watermark())
	// After a long silence, event time runs on with the node's clock.
	overdue := between(f.lastRows, w.now) - idleAfter(c.spec.Options.Wait)
	if f.live && w.status == connector.Idle && overdue > 0 {
		watermark = max(watermark, c.clock.latest.Add(overdue))
	}
	return watermark
}

// crossedPane reports whether the home could close something that it could not before.
func (c *Cursor) crossedPane(w *wave) bool {
	if grain := c.spec.Fragment.Scan.Grain; grain > 0 {
		return c.next.watermark.Floor(grain) > c.sentWatermark.Floor(grain)
	}
	return c.next.watermark > c.sentWatermark && between(c.sentAt, w.now).Std() >= idleTick/2
}

// book counts a lane's block and takes its output. It returns the seconds that the block took.
func (c *Cursor) book(l *lane) float64 {
	in := c.instances[l.index]
	if in == nil || !in.pushed || c.stopped.Load() {
		return 0
	}
	in.pushed, c.uncut = false, true
	if in.skipped && c.rate > 0 {
		c.doubt = 0
	}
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
			c.record(ledger.Entry{Seen: seen, Reach: reach, Offered: int64(l.block.Rows), Kept: int64(in.kept), Heaviest: c.rate.Weight(), Skipped: in.skipped})
		}
	}
	if c.clock != nil {
		if counts.Ahead == 0 && l.readings[c.timeColumn].ahead > 0 && l.feed.live {
			c.note(c.spec.Table.name + ": some rows have a time in the future; they are kept, and make no other row late")
		}
		counts.Ahead += l.readings[c.timeColumn].ahead
	}
	seconds := c.charge(in.took, in.kept)
	if c.collect(in); in.err != nil {
		c.fail(in.err)
	}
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

// bookSkipped counts rows that were never framed against the time from the last that was.
func (c *Cursor) bookSkipped(rows int64, until batch.Time) {
	if c.next.counts.Offered == 0 && c.spec.Table.input == nil && !c.spec.Table.Traits().Partitioned {
		return
	}
	c.next.counts.Offered, c.uncut, c.doubt = c.next.counts.Offered+rows, true, 0
	if c.seenUntil == batch.MinTime {
		return
	}
	seen := batch.Span{Start: c.seenUntil, End: max(until, c.seenUntil+1)}
	reach := seen
	if c.clock != nil {
		reach = batch.Span{Start: seen.Start.Add(-c.clock.delay), End: seen.End.Add(c.clock.delay)}
	}
	c.seenUntil = seen.End
	c.record(ledger.Entry{Seen: seen, Reach: reach, Offered: rows, Skipped: true})
}

// boundShedRows extends the reach of shed rows until a later row moves the clock.
// The first and last rows of a block may be late ones, and then do not bound it.
// Nor does the clock of a feed that this one joins, which may have skipped the same rows.
func (c *Cursor) boundShedRows(f *feed, w *wave) {
	if c.clock == nil {
		return
	}
	if c.doubt < shed.KeepAll && c.clock.latest > c.latest {
		c.record(ledger.Entry{
			Seen:     batch.Span{Start: c.clock.latest, End: c.clock.latest + 1},
			Reach:    batch.Span{Start: c.latest, End: c.clock.latest.Add(c.clock.delay + 1)},
			Heaviest: c.doubt.Weight(), Skipped: c.doubt == 0,
		})
		if c.uncut = true; c.clock.led && w.skipped == 0 {
			c.doubt = shed.KeepAll
		}
	}
	if c.latest = c.clock.latest; w.blocks > 0 && !f.canWait {
		c.doubt = min(c.doubt, c.rate)
	}
}

func (c *Cursor) record(e ledger.Entry) { c.ledger.Add(c.blurred(e), c.spec.Fragment.Scan.Grain) }

// advanceOrFail reports whether the cursor goes on.
func (c *Cursor) advanceOrFail(p operator.Progress) bool {
	if c.stopped.Load() {
		return false
	}
	err := c.advance(p)
	if err != nil {
		c.fail(err)
	}
	return err == nil
}

func (c *Cursor) advance(p operator.Progress) error {
	if c.spec.Guest.isCapped() {
		defer c.chargeFlush(time.Now())
	}
	for _, in := range c.instances {
		if in == nil {
			continue
		}
		if in.advance(p); in.err != nil {
			return in.err
		}
		c.collect(in)
	}
	return nil
}

// collect takes an instance's output.
func (c *Cursor) collect(in *instance) {
	c.output = append(c.output, in.output.messages...)
	clear(in.output.messages)
	in.output.messages = in.output.messages[:0]
	// Here a window can only have been closed by this source's own time.
	late := in.env.Late + in.env.Missed
	if late > 0 && c.next.counts.Late == 0 {
		c.note(c.spec.Table.name + ": dropping late rows; if they have a time and are only out of order, give the table a WATERMARK with a longer delay")
	}
	c.next.counts.Late += late
	in.env.Late, in.env.Missed = 0, 0
}

// send puts the output on the edge, and a marker after it.
func (c *Cursor) send(now batch.Time, cut *place) {
	c.next.cpu = batch.Duration(c.seconds * float64(batch.Second))
	c.next.curbs = c.spec.Curbs | c.spec.Guest.curbs(now)
	p := parcel{messages: c.output, marker: c.next, ledger: c.ledger, made: now, expires: batch.MaxTime, place: cut}
	// Other sources wait without end only for one that has a backlog.
	p.marker.canWait = c.next.canWait && !c.current
	p.last = c.next.watermark == batch.MaxTime || c.next.failure != ""
	// Only raw rows can be shed this late: a partial result holds rows of earlier markers.
	if sendsRawRows(c.spec.Fragment) && !c.next.canWait && !c.spec.Options.Exact && c.spec.Table.Schema().Live {
		p.expires = now.Add(c.spec.Options.MaxLag / 2)
	}
	c.blur(&p)
	if c.trace(&p); !c.outlet.send(c, p) || p.last {
		c.stop()
	}
	c.output, c.ledger = nil, ledger.Ledger{}
	c.sentWatermark, c.sentAt = c.next.watermark, now
	c.next.notes = nil
}

// end closes all windows because the input has ended, or fails the query with err.
func (c *Cursor) end(f *feed, w *wave, notes []string, err error) {
	defer c.memory.Release()
	if c.stopped.Load() {
		return
	}
	for _, note := range notes {
		c.note(note)
	}
	if err == nil {
		err = c.advance(operator.Progress{Watermark: batch.MaxTime, Now: w.now})
	}
	if err != nil {
		c.fail(err)
		return
	}
	var cut *place
	if c.next.watermark = batch.MaxTime; c.spec.Options.Checkpoint > 0 {
		cut = c.place(f, w)
	}
	c.sendCut(w.now, cut)
}

// fail sends a last marker. It is no cut, so a cursor that goes on meets the same failure.
func (c *Cursor) fail(failure error) {
	if c.next.failure = c.disclose(failure).Error(); c.outlet == nil {
		c.stop()
		return
	}
	c.send(now(), nil)
}
