package runtime

import (
	"slices"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/shedding"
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
	sampler shedding.Sampler

	block connector.Block
	// vectors holds the rows that any cursor keeps; it is nil for columns not in use.
	vectors  []*batch.Vector
	rows     int
	faults   []connector.Fault
	readings []reading
	// took is the time that decoding took.
	took time.Duration
	// timed is done once the clocks have seen the block.
	timed sync.WaitGroup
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

func (l *lane) process(most shedding.Rate, now batch.Time, before *lane) {
	if l.block.CanWait {
		most = shedding.KeepAll
	}
	l.decode(most)
	if before != nil {
		before.timed.Wait()
	}
	for column, clock := range l.feed.clocks {
		if clock != nil {
			clock.observe(l.vectors[column], now, &l.readings[column])
		}
	}
	l.timed.Done()

	began := time.Now()
	for _, c := range l.feed.cursors {
		if in := c.instanceFor(l); in != nil {
			in.push(l)
			ended := time.Now()
			in.took, began = ended.Sub(began), ended
		}
	}
}

func (l *lane) decode(most shedding.Rate) {
	f, own := l.feed, len(l.feed.clocks)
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
	for column, used := range f.columns {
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
