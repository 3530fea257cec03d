// Package results keeps a query's latest results in memory, for any number of
// readers. Writing never waits for a reader: one that falls behind what is kept
// is told so. Rows are numbered from 1.
package results

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
)

// A log keeps at least leastBytes of results. Beyond that, it drops those that
// are over keepFor older than its newest, or past its own or the node's limit.
const (
	leastBytes = 16 << 10
	mostBytes  = 32 << 20
	keepFor    = 30 * time.Second
)

// Pool limits the bytes that the logs of a node hold together.
type Pool struct {
	Limit int64
	used  atomic.Int64
}

// Log is one query's results. It is safe for concurrent use.
type Log struct {
	pool    *Pool
	columns []batch.Column

	mu      sync.Mutex
	entries []entry
	bytes   int64
	next    int64
	// end is why no more rows will come: io.EOF if the query finished.
	end      error
	released bool
	// changed is closed when there is something new for a reader that waits.
	changed chan struct{}
}

type entry struct {
	first, rows int64
	at          time.Time
	data        []byte
}

// NewLog returns an empty log of rows with these columns.
func (p *Pool) NewLog(columns []batch.Column) *Log { return &Log{pool: p, columns: columns, next: 1} }

// Columns returns the columns of the log's rows.
func (l *Log) Columns() []batch.Column { return l.columns }

// Write appends rows. Readers are woken by Flush.
func (l *Log) Write(b *batch.Batch) error {
	e := entry{rows: int64(b.Len()), at: time.Now(), data: slices.Clone(wire.AppendBatch(nil, b))}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.released {
		return nil
	}
	e.first = l.next
	l.entries, l.next = append(l.entries, e), l.next+e.rows
	l.charge(int64(cap(e.data)))
	for len(l.entries) > 1 && l.bytes > leastBytes &&
		(l.bytes > mostBytes || l.pool.used.Load() > l.pool.Limit || e.at.Sub(l.entries[0].at) > keepFor) {
		l.charge(-int64(cap(l.entries[0].data)))
		l.entries[0] = entry{}
		l.entries = l.entries[1:]
	}
	if len(e.data) > leastBytes {
		l.signal()
	}
	return nil
}

func (l *Log) charge(bytes int64) {
	l.bytes += bytes
	l.pool.used.Add(bytes)
}

// Flush wakes the readers.
func (l *Log) Flush() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.signal()
	return nil
}

func (l *Log) signal() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// End gives readers err once they have read all rows. Only the first call counts.
func (l *Log) End(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.end == nil {
		l.end = err
	}
	l.signal()
}

// Release gives the log's bytes back to the pool. Readers can still finish.
func (l *Log) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.charge(-l.bytes)
	l.released = true
}

// Reader reads a log in order.
type Reader struct {
	log   *Log
	next  int64
	batch *batch.Batch
	rows  []int32
}

// Head is the position of the next row that will be written.
const Head = -1

// NewReader starts at the row numbered from, or at the oldest kept if that is later.
func (l *Log) NewReader(from int64) *Reader {
	l.mu.Lock()
	defer l.mu.Unlock()
	oldest := l.next
	if len(l.entries) > 0 {
		oldest = l.entries[0].first
	}
	if from == Head && l.end == nil {
		from = l.next
	}
	return &Reader{log: l, next: max(from, oldest), batch: batch.New(batch.Types(l.columns))}
}

// Next returns the next rows, valid until the next call, and the number of the
// batch's row 0. It calls idle before it waits.
func (r *Reader) Next(ctx context.Context, idle func() error) (b *batch.Batch, first int64, err error) {
	for {
		e, changed, err := r.look()
		if err != nil {
			return nil, 0, err
		}
		if changed == nil {
			return r.decode(e), e.first, nil
		}
		if err := idle(); err != nil {
			return nil, 0, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		}
	}
}

func (r *Reader) look() (e entry, changed <-chan struct{}, err error) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	i := sort.Search(len(l.entries), func(i int) bool { return l.entries[i].first+l.entries[i].rows > r.next })
	switch {
	case i < len(l.entries) && l.entries[i].first > r.next:
		return e, nil, fmt.Errorf("results %d to %d were no longer kept by the time they could be sent: read faster, or send them to a sink",
			r.next, l.entries[i].first-1)
	case i < len(l.entries):
		return l.entries[i], nil, nil
	case l.end != nil:
		return e, nil, l.end
	case l.changed == nil:
		l.changed = make(chan struct{})
	}
	return e, l.changed, nil
}

func (r *Reader) decode(e entry) *batch.Batch {
	wire.NewReader(e.data).Batch(r.batch)
	if r.next > e.first {
		r.rows = r.rows[:0]
		for row := r.next - e.first; row < e.rows; row++ {
			r.rows = append(r.rows, int32(row))
		}
		r.batch.Selection = r.rows
	}
	r.next = e.first + e.rows
	return r.batch
}
