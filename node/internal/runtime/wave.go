package runtime

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/node/internal/connector"
)

// blocksPerLane is the length of a long wave. Lanes stand idle as a wave starts
// and ends, and every cursor pays for it however few rows it keeps, so input that
// can wait and input that is mostly shed come in long waves.
const blocksPerLane = 8

// smallWave is the rows up to which a wave of a partitioned table takes more blocks, since each partition has its own.
const smallWave = 2048

// wave is one step of a feed: some blocks, at fixed keep rates.
//
// Its lanes each take a block at a time. They take turns, in the table's order,
// at the reader, at the clocks and at the books, and do the rest in parallel.
type wave struct {
	now batch.Time
	// most is the highest keep rate that must be decoded.
	most shed.Rate
	// until is the row before which it stops.
	until int64
	// skipped counts the rows that were passed over and are not yet booked.
	skipped int64
	// held says that nothing was read because an edge is full.
	held bool

	reading sync.Mutex
	// blocks have been read, of at most limit, and hold framed rows.
	blocks, limit, framed int
	status                connector.Status
	err                   error
	// second is the one in which the first block arrived.
	second batch.Time
	// position is where the reader stands after the wave, once a cursor has asked.
	position *connector.Position

	timing, booking turns
	// rows were booked, and took these seconds.
	rows    int64
	seconds float64
	// decoding is the part of those that went to the decoded rows.
	decoding float64
	decoded  int
}

// turns lets numbered callers through one at a time, in order.
type turns struct {
	mu      sync.Mutex
	changed sync.Cond
	next    int
}

func (t *turns) take(turn int, do func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.next != turn {
		t.changed.Wait()
	}
	do()
	t.next++
	t.changed.Broadcast()
}

// read takes a wave through all cursors, on as many lanes as there is work for.
func (f *feed) read(w *wave) {
	for _, c := range f.cursors {
		w.most = max(w.most, c.chooseRate(f, w.now))
	}
	if errands := f.delegate(w); f.delegating {
		f.gather(w, errands)
		return
	}
	width := 1
	if f.backlog {
		width = f.engine.lanes
	}
	switch w.limit = width; {
	case f.canWait && width > 1:
		w.limit *= blocksPerLane
	case !f.canWait && f.backlog:
		w.limit *= int(min(shed.KeepAll/max(w.most, 1), blocksPerLane))
	}
	f.runLanes(w, width)
}

func (f *feed) runLanes(w *wave, width int) {
	w.timing.changed.L, w.booking.changed.L = &w.timing.mu, &w.booking.mu
	for len(f.lanes) < width {
		f.lanes = append(f.lanes, newLane(f, len(f.lanes)))
	}
	var working sync.WaitGroup
	for _, l := range f.lanes[1:width] {
		working.Go(func() { l.work(w) })
	}
	f.lanes[0].work(w)
	working.Wait()
}

// next gives a lane the wave's next block, and returns its turn.
func (f *feed) next(w *wave, l *lane) (turn int, found bool) {
	w.reading.Lock()
	defer w.reading.Unlock()
	if w.blocks == w.limit || w.status != connector.Framed || w.err != nil || f.row >= w.until {
		return 0, false
	}
	if w.blocks > 0 && !f.canWait && !f.delegating && !f.borrowed && f.table.Traits().Paced && f.reader.Through(w.now).Floor(batch.Second) > w.second {
		// A cut here finds the next second's panes empty, and need not send them twice.
		return 0, false
	}
	l.block.Stretch, l.block.Most = f.stretchFor(w, l), int(min(w.until-f.row, math.MaxInt32))
	if w.status, w.err = f.reader.Next(w.now, &l.block); w.status != connector.Framed || w.err != nil {
		if w.err == nil && (f.table.input != nil || f.table.Traits().Partitioned) && !f.borrowed {
			// A log may have lost all that was left to read, and windows close without another row.
			f.jumpTo(w, f.reader.Position().Row)
		}
		return 0, false
	}
	f.jumpTo(w, l.block.First)
	l.block.CanWait = l.block.CanWait || f.catchUp.active
	l.skipped, w.skipped, w.second = w.skipped, 0, l.block.Arrival(0).Floor(batch.Second)
	f.row, f.canWait, f.lastRows = l.block.First+int64(l.block.Rows), l.block.CanWait, w.now
	if !f.borrowed && f.table.Followed() {
		f.arrivals.found(l.skipped+int64(l.block.Rows), l.block.Arrival(0), f.canWait)
	}
	f.rowBytes.set(float64(l.block.TextBytes()) / float64(l.block.Rows))
	if w.blocks, w.framed = w.blocks+1, w.framed+l.block.Rows; f.table.Traits().Partitioned && w.framed < smallWave {
		w.limit = max(w.limit, w.blocks+1)
	}
	return w.blocks - 1, true
}

// jumpTo counts the rows that the reader has left out before a row.
func (f *feed) jumpTo(w *wave, row int64) {
	if lost := row - f.row; lost > 0 && !f.borrowed {
		f.warnings.add(fmt.Sprintf("%s no longer held %d rows by the time they could be read, so they count as shed", f.table.name, lost))
		f.row, w.skipped = row, w.skipped+lost
	}
}

// positionAfter returns where the reader stands once a wave has been read.
func (f *feed) positionAfter(w *wave) connector.Position {
	if w.position == nil {
		w.position = new(f.reader.Position())
	}
	return *w.position
}

// book counts a block that a lane has taken through all cursors.
func (f *feed) book(w *wave, l *lane) {
	f.bookSkipped(w, l)
	w.rows += int64(l.block.Rows)
	seconds := f.decoding.observe(l.took, l.rows)
	w.seconds, w.decoding, w.decoded = w.seconds+seconds, w.decoding+seconds, w.decoded+l.rows
	debited := l.rows > 0 && !l.block.CanWait && allOnCredit(f.cursors)
	for _, c := range f.cursors {
		if w.seconds += c.book(l); debited {
			c.debit(l.took / time.Duration(len(f.cursors)))
		}
	}
}

func (f *feed) bookSkipped(w *wave, l *lane) {
	if l.skipped == 0 {
		return
	}
	w.rows += l.skipped
	for _, c := range f.cursors {
		seen, _ := c.timesOf(l)
		c.bookSkipped(l.skipped, seen.Start)
	}
}

// settle ends a wave, and lets each cursor send what is due.
func (f *feed) settle(w *wave) {
	if f.table.Traits().Brokered {
		f.hearBroker(w)
	}
	for _, clock := range f.clocks {
		if clock != nil {
			clock.catchUp(w.now)
		}
	}
	notes := f.warnings.take()
	for _, c := range f.cursors {
		for _, note := range notes {
			c.note(note)
		}
		c.settle(f, w)
	}
	for _, clock := range f.clocks {
		if clock != nil {
			clock.led = false
		}
	}
	switch {
	case w.held:
	case !f.table.Followed():
		f.arrivals.observe(w.rows+w.skipped, f.through, f.canWait)
	case w.status != connector.Framed:
		f.arrivals.observe(w.skipped, f.through, f.canWait)
	}
	if w.blocks > 0 {
		f.booked += w.seconds
		f.guest.spend(w.decoding)
		f.engine.rowNanos.Add(int64(w.seconds * 1e9))
		f.engine.lastRows.Store(int64(w.now))
	}
}
