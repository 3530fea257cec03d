package runtime

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/node/internal/connector"
)

// Live input is read in ticks, since a few large batches cost far less than many small ones.
const (
	busyTick = 50 * time.Millisecond
	idleTick = 200 * time.Millisecond
	// dormantTick is for a feed that has nothing to wait for but its next row.
	dormantTick = time.Second
)

// feed is one reader of a table, and the cursors that share its blocks.
type feed struct {
	engine *Engine
	table  *Table
	live   bool
	// keyed feeds decode every row, so shedding saves them no decoding.
	keyed bool
	start connector.Start
	wake  chan struct{}

	// Guarded by engine.mu.
	reader  connector.Reader
	members []*Cursor

	// changed says that members differs from cursors.
	changed atomic.Bool
	// behindSince is the arrival time of the oldest row that is waiting and could
	// be shed, or MaxTime.
	behindSince atomic.Int64
	decoding    meter
	arrivals    arrivalRate
	warnings    warnings

	// The rest belongs to the goroutine in run.
	cursors []*Cursor
	lanes   []*lane
	// columns says which of the table's columns, and then which hidden ones, are in use.
	columns []bool
	clocks  []*eventClock
	maxLag  batch.Duration
	// canWait is that of the latest block.
	canWait bool
	// backlog says that the latest wave left rows waiting.
	backlog  bool
	through  batch.Time
	lastRows batch.Time
}

// newFeed returns a feed for its first cursor. The caller holds e.mu.
func (e *Engine) newFeed(first *Cursor) *feed {
	table, present := first.spec.Table, now()
	f := &feed{
		engine:   e,
		table:    table,
		live:     table.Schema().Live,
		keyed:    first.spec.Fragment.Scan.Keyed,
		wake:     make(chan struct{}, 1),
		clocks:   make([]*eventClock, len(table.Schema().Columns)),
		canWait:  !table.Traits().Paced,
		through:  batch.MinTime,
		lastRows: present,
	}
	if table.feeds == 0 {
		table.origin = first.from
	}
	table.feeds++
	f.start = connector.Start{Origin: table.origin, From: max(first.from, table.origin), Wake: f.nudge, Warn: f.warnings.add}
	f.behindSince.Store(int64(batch.MaxTime))
	return f
}

func (f *feed) nudge() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (f *feed) run() {
	reader, err := f.table.Open(f.start)
	if err != nil {
		f.end(err)
		return
	}
	defer func() { _ = reader.Close() }() // Nothing was written.
	f.engine.mu.Lock()
	f.reader = reader
	f.engine.mu.Unlock()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for f.engine.ctx.Err() == nil && f.adopt() {
		pause, ended, err := f.step()
		if ended || err != nil {
			f.end(err)
			return
		}
		if pause > 0 {
			// Ticks are aligned, so that feeds wake together and just after a second ends.
			timer.Reset(pause - time.Duration(time.Now().UnixNano())%pause + time.Millisecond)
			select {
			case <-timer.C:
			case <-f.wake:
			case <-f.engine.ctx.Done():
			}
		}
	}
}

// adopt takes in new cursors and lets go of stopped ones. With none left, it
// retires the feed and returns false.
func (f *feed) adopt() bool {
	if !f.changed.Swap(false) {
		return true
	}
	f.engine.mu.Lock()
	defer f.engine.mu.Unlock()
	f.members = slices.DeleteFunc(f.members, func(c *Cursor) bool {
		stopped := c.stopped.Load()
		if stopped {
			c.memory.Release()
		}
		return stopped
	})
	if len(f.members) == 0 {
		f.engine.forget(f)
		return false
	}
	f.cursors = slices.Clone(f.members)
	f.columns = make([]bool, len(f.clocks)+hiddenColumns)
	f.maxLag = f.cursors[0].spec.Options.MaxLag
	for _, c := range f.cursors {
		f.maxLag = min(f.maxLag, c.spec.Options.MaxLag)
		for _, column := range c.columns {
			f.columns[column] = true
		}
		if !c.adopted {
			c.begin(f)
		}
	}
	for column := range f.clocks {
		if !slices.ContainsFunc(f.cursors, func(c *Cursor) bool { return c.timeColumn == column }) {
			f.clocks[column] = nil
		}
	}
	return true
}

// clockFor returns the clock of a column, or nil if its windows stay open to the end.
func (f *feed) clockFor(column int) *eventClock {
	if f.clocks[column] == nil {
		declared := f.table.Traits().Watermark
		if declared != nil && strings.EqualFold(declared.Column, f.table.Schema().Columns[column].Name) {
			f.clocks[column] = newEventClock(declared.Delay)
		} else if f.live {
			f.clocks[column] = newEventClock(defaultDelay)
		}
	}
	return f.clocks[column]
}

// end retires the feed and ends its cursors, with err if the input failed.
func (f *feed) end(err error) {
	f.engine.mu.Lock()
	f.engine.forget(f)
	members := f.members
	f.engine.mu.Unlock()
	notes := f.warnings.take()
	for _, c := range members {
		c.end(notes, err)
	}
}

func (f *feed) urgency() urgency {
	switch {
	case f.canWait:
		return canWait
	case f.cursors[0].spec.Options.Exact:
		return exact
	default:
		return sheddable
	}
}

// step reads one wave of blocks, or only lets time pass, and returns how long to pause.
func (f *feed) step() (pause time.Duration, ended bool, err error) {
	urgency := f.urgency()
	if urgency != sheddable && slices.ContainsFunc(f.cursors, (*Cursor).congested) {
		f.settle(&wave{now: now(), held: true})
		return idleTick, false, nil
	}
	if urgency == sheddable && f.through != batch.MinTime {
		f.behindSince.Store(int64(f.through))
	}
	f.engine.budget.admit(f.engine.ctx, urgency)

	w := &wave{now: now()}
	if urgency == sheddable && between(f.reader.Through(w.now), w.now) > f.maxLag/4*3 {
		// Sampling has not kept up, and results would be late.
		if w.skipped, err = f.reader.Skip(w.now.Add(-f.maxLag / 4)); err != nil {
			return 0, false, err
		}
	}
	f.read(w)
	f.through = f.reader.Through(w.now)
	f.settle(w)

	f.backlog = w.status == connector.Framed && (f.canWait || between(f.through, w.now).Std() > busyTick/10)
	if !f.backlog || f.canWait {
		f.behindSince.Store(int64(batch.MaxTime))
	}
	switch {
	case w.err != nil || w.status == connector.Ended:
		return 0, true, w.err
	case f.backlog:
		return 0, false, nil
	case f.table.Traits().Paced || between(f.lastRows, w.now) < 2*batch.Second:
		return busyTick, false, nil
	case slices.ContainsFunc(f.cursors, func(c *Cursor) bool { return !c.dormant(f, w.now) }):
		return idleTick, false, nil
	default:
		return dormantTick, false, nil
	}
}
