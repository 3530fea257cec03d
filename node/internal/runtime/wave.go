package runtime

import (
	"sync"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/shedding"
)

// blocksPerLane is the length of a long wave. Lanes stand idle as a wave starts
// and ends, and every cursor pays for it however few rows it keeps, so input that
// can wait and input that is mostly shed come in long waves.
const blocksPerLane = 8

// wave is one step of a feed: some blocks, at fixed keep rates.
//
// Its lanes each take a block at a time. They take turns, in the table's order,
// at the reader, at the clocks and at the books, and do the rest in parallel.
type wave struct {
	now batch.Time
	// most is the highest keep rate that must be decoded.
	most shedding.Rate
	// skipped counts the rows that were passed over before its blocks.
	skipped int64
	// held says that nothing was read because an edge is full.
	held bool

	reading sync.Mutex
	// blocks have been read, of at most limit.
	blocks, limit int
	status        connector.Status
	err           error

	timing, booking turns
	// rows were booked, and took these seconds.
	rows    int64
	seconds float64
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
	width := 1
	if f.backlog {
		width = f.engine.lanes
	}
	switch w.limit = width; {
	case f.canWait && width > 1:
		w.limit *= blocksPerLane
	case !f.canWait && f.backlog:
		w.limit *= int(min(shedding.KeepAll/max(w.most, 1), blocksPerLane))
	}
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
	if w.blocks == w.limit || w.status != connector.Framed || w.err != nil {
		return 0, false
	}
	if !f.keyed {
		// Half a batch is expected to be drawn, so that chance never overfills one.
		l.block.Stretch = int(shedding.KeepAll / 2 / max(w.most, 1))
	}
	if w.status, w.err = f.reader.Next(w.now, &l.block); w.status != connector.Framed || w.err != nil {
		return 0, false
	}
	f.canWait, f.lastRows = l.block.CanWait, w.now
	w.blocks++
	return w.blocks - 1, true
}

// book counts a block that a lane has taken through all cursors.
func (f *feed) book(w *wave, l *lane, turn int) {
	w.rows += int64(l.block.Rows)
	if !f.keyed || l.block.CanWait {
		w.seconds += f.decoding.observe(l.took, l.rows)
	}
	for _, c := range f.cursors {
		if turn == 0 && w.skipped > 0 {
			seen, _ := c.timesOf(l)
			c.bookSkipped(w.skipped, seen.Start)
		}
		w.seconds += c.book(l)
	}
}

// settle ends a wave, and lets each cursor send what is due.
func (f *feed) settle(w *wave) {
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
	if !w.held {
		f.arrivals.observe(w.rows+w.skipped, f.through, f.canWait)
	}
	if w.blocks > 0 {
		f.engine.rowNanos.Add(int64(w.seconds * 1e9))
		f.engine.lastRows.Store(int64(w.now))
	}
}
