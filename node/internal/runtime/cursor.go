package runtime

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/shedding"
	"github.com/weir-stream/weir/sic"
)

// QueryKey names one deployment of a query in the whole federation.
type QueryKey struct {
	Home string
	ID   uint64
}

// CursorSpec describes one query's reading of one table.
type CursorSpec struct {
	Query    QueryKey
	Table    *Table
	Fragment plan.Fragment
	Options  plan.Options
	// Sources is the number of sources that the query has.
	Sources int
	// Start is the whole second at which to begin on a paced table.
	Start batch.Time
	// Resumed leaves out what a followed file already holds, which the query has seen.
	Resumed bool
	// Send takes the edge's messages, in order. It must not block.
	Send func(message []byte)
}

// Values of Cursor.timeColumn besides a table's column.
const (
	noTime      = -1
	arrivalTime = -2
)

// Cursor runs a fragment on a table.
type Cursor struct {
	spec CursorSpec
	// columns are the indexes in a lane of the scan's columns.
	columns    []int
	timeColumn int
	memory     *operator.Memory
	outlet     outlet

	feed    atomic.Pointer[feed]
	stopped atomic.Bool
	// allowed is the shedding.Rate that the controller has set.
	allowed atomic.Uint32
	// limit is the highest that the home can use, and carried the highest that the edge can carry.
	limit, carried atomic.Uint32
	// sources is how many its query has, as the controller last heard.
	sources atomic.Int64
	work    meter
	// point belongs to the controller.
	point shedding.Point

	// The rest belongs to the feed.
	adopted   bool
	from      batch.Time
	clock     *eventClock
	instances []*instance
	// rate holds for the current wave.
	rate     shedding.Rate
	throttle throttle
	ledger   sic.Ledger
	// seenUntil is the end of the latest ledger entry.
	seenUntil batch.Time
	seconds   float64
	noted     int
	// output is the messages that wait for the next marker.
	output [][]byte
	// next is the marker to come, and the sent fields describe the last one.
	next          marker
	sentWatermark batch.Time
	sentAt        batch.Time
}

// NewCursor checks and compiles a fragment, which may come from another site.
// The cursor does nothing until it is attached.
func (e *Engine) NewCursor(spec CursorSpec) (*Cursor, error) {
	// The home's clock may be off, so its start only counts within a sane range.
	earliest := now().Floor(batch.Second)
	c := &Cursor{
		spec:          spec,
		timeColumn:    noTime,
		memory:        operator.NewMemory(e.queryBytes, e.memory),
		outlet:        outlet{deliver: spec.Send},
		from:          min(max(spec.Start.Floor(batch.Second), earliest), earliest.Add(2*batch.Second)),
		instances:     make([]*instance, e.lanes),
		throttle:      throttle{ceiling: 1},
		seenUntil:     batch.MinTime,
		next:          marker{watermark: batch.MinTime, since: batch.MaxTime},
		sentWatermark: batch.MinTime,
	}
	for _, rate := range []*atomic.Uint32{&c.allowed, &c.limit, &c.carried} {
		rate.Store(uint32(shedding.KeepAll))
	}
	if err := c.bindColumns(); err != nil {
		return nil, err
	}
	var err error
	if c.instances[0], err = newInstance(c); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Cursor) bindColumns() error {
	scan, own := c.spec.Fragment.Scan, c.spec.Table.Schema().Columns
	for _, want := range scan.Columns {
		var index int
		var have batch.Type
		switch want.Name {
		case plan.TimeColumn:
			index, have = len(own)+arrivalColumn, batch.Timestamp
		case plan.SiteColumn:
			index, have = len(own)+siteColumn, batch.Text
		default:
			if index = batch.FindColumn(own, want.Name); index < 0 {
				return fmt.Errorf("table %s has no column %s", c.spec.Table.name, want.Name)
			}
			have = own[index].Type
		}
		if !have.ReadableAs(want.Type) {
			return fmt.Errorf("column %s of table %s is %s, but the query needs %s", want.Name, c.spec.Table.name, have, want.Type)
		}
		c.columns = append(c.columns, index)
	}
	if scan.Time < 0 {
		return nil
	}
	if scan.Time >= len(c.columns) || scan.Columns[scan.Time].Type != batch.Timestamp {
		return errors.New("the fragment's time is not one of its timestamp columns")
	}
	if c.timeColumn = c.columns[scan.Time]; c.timeColumn >= len(own) {
		c.timeColumn = arrivalTime
	}
	return nil
}

// Credit says that the receiver has consumed this many bytes of the edge.
func (c *Cursor) Credit(bytes int) {
	if c.outlet.credit(bytes, now()) {
		c.feed.Load().nudge()
	}
}

// Limit gives the highest keep rate that is of use to the receiver.
func (c *Cursor) Limit(rate shedding.Rate) {
	c.limit.Store(uint32(min(max(rate, 1), shedding.KeepAll)))
}

// ceiling returns the highest keep rate that is worth the controller's CPU.
func (c *Cursor) ceiling() float64 {
	limit := c.limit.Load()
	if c.spec.Fragment.Scan.Keyed {
		// The limit is the least that the query's sources can give, so each must be free to offer more.
		limit *= 2
	}
	return shedding.Rate(min(limit, c.carried.Load())).Fraction()
}

// Stop ends the cursor without a last marker, and frees its state.
func (c *Cursor) Stop() {
	c.stopped.Store(true)
	if f := c.feed.Load(); f != nil {
		f.changed.Store(true)
		f.nudge()
	}
}

// begin places a new cursor on its feed.
func (c *Cursor) begin(f *feed) {
	c.adopted = true
	c.from = max(c.from, nextSecond(f.through), f.start.From)
	switch {
	case c.timeColumn >= 0:
		c.clock = f.clockFor(c.timeColumn)
	case c.timeColumn == arrivalTime && f.table.Traits().Paced:
		c.next.since, c.seenUntil = c.from, c.from
	case c.timeColumn == arrivalTime:
		c.next.since = now()
		c.seenUntil = c.next.since
	}
}

func (c *Cursor) congested() bool { return c.outlet.full() && !c.stopped.Load() }

// chooseRate fixes the keep rate for one wave.
// It returns the rate at which the lanes must decode for this cursor.
func (c *Cursor) chooseRate(f *feed, at batch.Time) shedding.Rate {
	if c.spec.Options.Exact || !f.live {
		c.rate, c.next.offer = shedding.KeepAll, shedding.KeepAll
		return c.rate
	}
	if !f.canWait {
		c.throttle.step(at, c.outlet.flow(at), c.rate.Fraction(), c.spec.Options)
	}
	allowed, limit, carried := shedding.Rate(c.allowed.Load()), shedding.Rate(c.limit.Load()), shedding.RateOf(c.throttle.ceiling)
	c.carried.Store(uint32(carried))
	c.rate, c.next.offer = min(allowed, limit, carried), min(allowed, carried)
	switch {
	case c.throttle.stalled || c.congested():
		c.rate, c.next.cause = 0, fullEdge
	case carried < shedding.KeepAll:
		c.next.cause = fullEdge
	case limit < shedding.KeepAll && limit <= allowed:
		c.next.cause = limitedByHome
	case allowed < shedding.KeepAll:
		c.next.cause = overloadedHost
	}
	if c.spec.Fragment.Scan.Keyed && c.rate > 0 {
		return shedding.KeepAll
	}
	return c.rate
}

// instanceFor returns the instance for a lane's block, or nil if the block is not for this cursor.
func (c *Cursor) instanceFor(l *lane) *instance {
	table := c.spec.Table
	switch {
	case c.stopped.Load(),
		table.Traits().Paced && l.block.Arrival(0) < c.from,
		c.spec.Resumed && l.feed.live && l.block.CanWait:
		return nil
	case c.instances[l.index] == nil:
		c.instances[l.index], _ = newInstance(c) // The first one compiled.
	}
	return c.instances[l.index]
}

func (c *Cursor) note(message string) {
	if c.noted < maxNotes {
		c.noted++
		c.next.notes = append(c.next.notes, message)
	}
}
