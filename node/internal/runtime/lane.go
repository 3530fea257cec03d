package runtime

import (
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/node/internal/connector"
)

// The hidden columns, which follow a table's own in a lane.
const (
	arrivalColumn = iota
	siteColumn
	hiddenColumns
)

// lane takes one block at a time through the sampler, the decoder and its own
// instance of each cursor's fragment.
type lane struct {
	feed    *feed
	index   int
	decoder connector.Decoder
	sampler shed.Sampler

	block connector.Block
	// skipped counts the rows that were passed over just before the block.
	skipped int64
	// vectors holds the rows that any cursor keeps; it is nil for columns not in use.
	vectors  []*batch.Vector
	rows     int
	faults   []connector.Fault
	readings []reading
	ranked   rankedRows
	// took is the time that decoding took.
	took time.Duration
}

func newLane(f *feed, index int) *lane {
	return &lane{
		feed:     f,
		index:    index,
		decoder:  f.table.NewDecoder(),
		vectors:  make([]*batch.Vector, len(f.clocks)+hiddenColumns),
		readings: make([]reading, len(f.clocks)),
	}
}

// work takes blocks until the wave has no more.
func (l *lane) work(w *wave) {
	for {
		turn, found := l.feed.next(w, l)
		if !found {
			return
		}
		l.decode(w, l.feed.columns)
		w.timing.take(turn, func() { l.observe(w) })
		began := time.Now()
		l.rank(w.most)
		l.took += time.Since(began)
		l.push()
		w.booking.take(turn, func() { l.feed.book(w, l) })
	}
}

func (l *lane) push() {
	began := time.Now()
	for _, c := range l.feed.cursors {
		if in := c.instanceFor(l); in != nil {
			in.push(l)
			ended := time.Now()
			if in.took, began = ended.Sub(began), ended; !l.block.CanWait {
				c.debit(in.took)
			}
		}
	}
}

// observe moves the feed's clocks over the block.
func (l *lane) observe(w *wave) {
	for column, clock := range l.feed.clocks {
		if clock == nil {
			continue
		}
		if l.feed.borrowed {
			clock.wager(l.vectors[column], w.now)
		}
		if l.skipped > 0 {
			clock.noteSkip()
		}
		if l.feed.table.Traits().Partitioned {
			clock.observePartition(l.block.Partition, l.vectors[column], w.now, &l.readings[column])
		} else {
			clock.observe(l.vectors[column], w.now, &l.readings[column])
		}
	}
}

func (l *lane) decode(w *wave, columns []bool) {
	f, own, most := l.feed, len(l.feed.clocks), w.most
	if l.block.CanWait {
		most = shed.KeepAll
	}
	// The first and last rows are always decoded, so that time moves even when all is shed.
	ends := slices.ContainsFunc(f.clocks, func(c *eventClock) bool { return c != nil })
	drawn := l.sampler.Draw(f.table.seed, l.block.First, l.block.Rows, most, ends)
	l.rows, l.faults = l.block.Rows, nil
	if drawn != nil {
		l.rows = len(drawn)
	}
	if l.rows == 0 {
		return
	}

	began := time.Now()
	for column, used := range columns {
		if !used {
			l.vectors[column] = nil
		} else if l.vectors[column] == nil {
			l.vectors[column] = &batch.Vector{}
		}
	}
	l.faults = l.decoder.Decode(&l.block, drawn, l.vectors[:own])
	if v := l.vectors[own+siteColumn]; v != nil {
		v.Fill(batch.Text, batch.Value{Text: f.engine.site}, l.rows)
	}
	if v := l.vectors[own+arrivalColumn]; v != nil {
		v.Reset(batch.Timestamp, l.rows)
		for i := range v.Ints {
			row := i
			if drawn != nil {
				row = int(drawn[i])
			}
			v.Ints[i] = int64(l.block.Arrival(row))
		}
	}
	l.took = time.Since(began)
}

// arrived returns the span of the block's arrival times.
func (l *lane) arrived() batch.Span {
	return batch.Span{Start: l.block.Arrival(0), End: l.block.Arrival(l.block.Rows-1) + 1}
}
