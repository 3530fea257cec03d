package runtime

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/ledger"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/shedding"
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
	// Outlet takes its output, and says where it goes on from.
	Outlet *Outlet
	Screen Screen
	// Guest is the account of its home, if that is another site, and Curbs the policy that has changed its Options.
	Guest *Guest
	Curbs Curbs
}

// Values of Cursor.timeColumn besides a table's column.
const (
	noTime      = -1
	arrivalTime = -2
)

// Cursor runs a fragment on a table.
type Cursor struct {
	id   uint64
	spec CursorSpec
	// columns are the indexes in a lane of the scan's columns.
	columns    []int
	timeColumn int
	memory     *operator.Memory
	tracing    *tracing
	// outlet is nil if it stands in for another node's cursor.
	outlet *Outlet
	// resume is where it begins, unless that is the table's head or beginning.
	resume *connector.Position

	feed    atomic.Pointer[feed]
	stopped atomic.Bool
	// allowed is the shed.Rate that the controller has set.
	allowed atomic.Uint32
	// carried is the highest that the edge can carry.
	carried atomic.Uint32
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
	rate     shed.Rate
	throttle throttle
	ledger   ledger.Ledger
	// seenUntil is the end of the latest ledger entry.
	seenUntil batch.Time
	// doubt is the lowest keep rate since the clock reached latest.
	doubt   shed.Rate
	latest  batch.Time
	seconds float64
	noted   int
	// flushing is time that is yet to be charged for.
	flushing time.Duration
	// traced is the latest choice for which it has traced a batch.
	traced *choice
	// gate is set if only large groups may leave.
	gate *gate
	// output is the messages that wait for the next marker.
	output [][]byte
	// next is the marker to come, and the sent fields describe the last one.
	next          marker
	sentWatermark batch.Time
	sentAt        batch.Time
	// uncut says that it has read rows since its last cut, which was at cutAt.
	uncut bool
	cutAt batch.Time
	// partitions is how many its table had after the latest wave, and current says that none had a backlog.
	partitions int
	current    bool
}

// NewCursor checks and compiles a fragment, which may come from another site, and
// makes it its outlet's. The cursor does nothing until it is attached.
func (e *Engine) NewCursor(spec CursorSpec) (*Cursor, error) {
	c, err := e.compileCursor(spec)
	if err == nil && spec.Screen.MinGroupRows > 0 {
		c.gate, err = c.newGate()
	}
	if err == nil {
		c.id = e.lastID.Add(1)
		c.goOnFrom(c.outlet.claim(c, e.beginning(c)))
	}
	return c, err
}

// beginning returns where a new query would begin to read, if the table keeps its rows.
func (e *Engine) beginning(c *Cursor) *connector.Position {
	switch table := c.spec.Table; {
	case table.input != nil:
		return new(table.input.Head())
	case !table.Followed() || c.spec.Options.Checkpoint == 0:
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if shared := c.sharedFeeds(); shared != nil && len(*shared) > 0 {
		if head := (*shared)[0].head.Load(); head != nil {
			return head
		}
	}
	return new(connector.FirstFollowed())
}

func (e *Engine) compileCursor(spec CursorSpec) (*Cursor, error) {
	account := e.memory
	if spec.Guest != nil {
		account = spec.Guest.memory
	}
	c := &Cursor{
		spec:          spec,
		tracing:       e.tracing,
		timeColumn:    noTime,
		memory:        operator.NewMemory(e.queryBytes, account),
		outlet:        spec.Outlet,
		instances:     make([]*instance, e.lanes),
		rate:          shed.KeepAll,
		throttle:      throttle{ceiling: 1},
		sentWatermark: batch.MinTime,
	}
	c.allowed.Store(uint32(shed.KeepAll))
	c.carried.Store(uint32(shed.KeepAll))
	if err := c.bindColumns(); err != nil {
		return nil, err
	}
	var err error
	if c.instances[0], err = newInstance(c); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Cursor) goOnFrom(p place) {
	if p.bookmark != nil && c.spec.Table.Traits().Partitioned {
		p.takePartitions()
	}
	c.next = marker{watermark: p.watermark, since: p.since, counts: p.counts}
	c.from, c.seenUntil, c.seconds, c.noted, c.cutAt = p.from, p.seenUntil, p.cpu.Seconds(), p.noted, now()
	if c.doubt, c.latest = p.doubt, p.clock.latest; c.timeColumn >= 0 {
		c.clock = &p.clock
	}
	if c.gate.goOnFrom(&p); p.bookmark != nil {
		c.resume = &p.position
	}
	if c.adopted = p.number > 0; !c.adopted {
		// The home's clock may be off, so its start only counts within a sane range.
		earliest := now().Floor(batch.Second)
		c.from = min(max(c.spec.Start.Floor(batch.Second), earliest), earliest.Add(2*batch.Second))
	}
}

// place returns where the cursor stands after a wave, but for its counts.
func (c *Cursor) place(f *feed, w *wave) *place {
	p := &place{
		position: f.positionAfter(w), clock: *newEventClock(0), from: c.from, seenUntil: c.seenUntil,
		watermark: c.next.watermark, since: c.next.since, cpu: batch.Duration(c.seconds * float64(batch.Second)), noted: c.noted,
		doubt: c.doubt,
	}
	if c.clock != nil {
		p.clock = *c.clock
	}
	if c.spec.Table.Traits().Partitioned {
		p.keepPartitions()
	}
	return p
}

func (c *Cursor) bindColumns() error {
	scan, own := c.scan(), c.spec.Table.Schema().Columns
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

// ceiling returns the highest keep rate that is worth the controller's CPU.
func (c *Cursor) ceiling() float64 {
	limit := uint32(c.limit())
	if c.spec.Fragment.Scan.Keyed {
		// The limit is the least that the query's sources can give, so each must be free to offer more.
		limit *= 2
	}
	return shed.Rate(min(limit, c.carried.Load())).Fraction()
}

// limit returns the highest keep rate that the home can use. Behind a gate the home has
// no say, since a row that it could give a weight of its own would stand out in a sum.
func (c *Cursor) limit() shed.Rate {
	if c.gate != nil {
		return shed.KeepAll
	}
	return shed.Rate(c.outlet.limit.Load())
}

// stop ends the cursor without a last marker, and frees its state.
func (c *Cursor) stop() {
	c.stopped.Store(true)
	if f := c.feed.Load(); f != nil {
		f.changed.Store(true)
		f.nudge()
	}
}

func (c *Cursor) nudge() {
	if f := c.feed.Load(); f != nil {
		f.nudge()
	}
}

// join places a cursor on its feed, if it is not there already.
func (c *Cursor) join(f *feed) {
	defer c.begin(f)
	if c.timeColumn >= 0 {
		own := c.clock
		if c.clock = f.clockFor(c.timeColumn); c.clock != nil && own != nil {
			c.clock.absorb(own)
		}
	}
	if c.adopted {
		return
	}
	// A first cut at once gives the home a position to come back to.
	c.adopted, c.uncut, c.cutAt = true, f.live, 0
	c.from = max(c.from, nextSecond(f.through), f.start.From)
	switch {
	case c.timeColumn != arrivalTime:
	case f.table.Traits().Paced:
		c.next.since, c.seenUntil = c.from, c.from
	default:
		c.next.since = min(now(), f.reader.Through(now()))
		c.seenUntil = c.next.since
	}
}

func (c *Cursor) congested() bool { return c.outlet.full() && !c.stopped.Load() }

func (c *Cursor) overloaded() bool { return shed.Rate(c.allowed.Load()) < shed.KeepAll }

// chooseRate fixes the keep rate for one wave.
// It returns the rate at which the lanes must decode for this cursor.
func (c *Cursor) chooseRate(f *feed, at batch.Time) shed.Rate {
	if c.spec.Options.Exact || !f.live || f.catchUp.active {
		c.rate, c.next.offer = shed.KeepAll, shed.KeepAll
		return c.rate
	}
	if !f.canWait {
		c.throttle.step(at, c.outlet.flow(at), c.rate.Fraction(), c.spec.Options)
	}
	allowed, limit, carried := shed.Rate(c.allowed.Load()), c.limit(), shed.RateOf(c.throttle.ceiling)
	c.carried.Store(uint32(carried))
	c.rate, c.next.offer = min(allowed, limit, carried), min(allowed, carried)
	switch {
	case c.overdrawn():
		c.rate, c.next.cause = 0, overloadedHost
		c.spec.Guest.Curb(CurbCPU)
	case c.throttle.stalled || c.congested():
		c.rate, c.next.cause = 0, fullEdge
	case carried < shed.KeepAll:
		c.next.cause = fullEdge
	case limit < shed.KeepAll && limit <= allowed:
		c.next.cause = limitedByHome
	case allowed < shed.KeepAll:
		c.next.cause = overloadedHost
	}
	if c.spec.Fragment.Scan.Keyed && c.rate > 0 {
		return shed.KeepAll
	}
	return c.rate
}

// instanceFor returns the instance for a lane's block, or nil if the block is not for this cursor.
func (c *Cursor) instanceFor(l *lane) *instance {
	table := c.spec.Table
	switch {
	case c.stopped.Load(), table.Traits().Paced && l.block.Arrival(0) < c.from:
		return nil
	case c.instances[l.index] == nil:
		c.instances[l.index], _ = newInstance(c) // The first one compiled.
		c.instances[l.index].advance(operator.Progress{Watermark: c.next.watermark})
	}
	return c.instances[l.index]
}

func (c *Cursor) note(message string) {
	if c.noted < maxNotes {
		c.noted++
		c.next.notes = append(c.next.notes, message)
	}
}
