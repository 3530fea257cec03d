// Package results keeps a query's results in its shard, for any number of
// readers and for its sink. Rows are numbered from 1.
//
// A row is pending once written, staged once it is part of a commit, and
// published once that commit is done. Only published rows leave, so no crash
// takes one back. Writing never waits for a reader: one that falls behind what is
// kept is told so. It does wait for the sink, which misses nothing.
package results

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
)

const (
	// entryBytes is the size from which a commit's rows go on under another key.
	entryBytes = 256 << 10
	// sinkLag is how far the sink may be behind before writes wait.
	sinkLag = 4 << 20
	// A log caches up to cacheBytes of what it published within cacheFor.
	cacheBytes = 2 * sinkLag
	cacheFor   = 2 * time.Second
)

var errClosed = fmt.Errorf("the query's results are no longer here: %w", shard.ErrClosed)

// Pool limits the bytes that the logs of a node cache together.
type Pool struct {
	Limit int64
	used  atomic.Int64
}

// Log is one query's results. It is safe for concurrent use.
type Log struct {
	pool    *Pool
	shard   shard.Shard
	columns []batch.Column
	keep    plan.Retention

	// tidying is held for all of Tidy, and is taken before mu.
	tidying sync.Mutex
	trimmer trimmer

	mu sync.Mutex
	// The rows after floor and up to head are kept and published.
	floor, head, staged point
	pending             []entry
	// written is the number of the last pending row, and lastSize the size of the last entry.
	written  int64
	lastSize int
	// cache holds the entries up to head, with no gaps.
	cache  []entry
	cached int64
	// progress is the latest that is recorded, and is nil if the log has no sink.
	progress *progress
	delivery *delivery
	// end is why no more rows will come: io.EOF if the query finished.
	end    error
	closed bool
	// changed is closed when there is something new for those who wait.
	changed chan struct{}
}

// Open returns the log that a shard holds, or an empty one. A limit of 0 in keep is no limit.
func (p *Pool) Open(s shard.Shard, columns []batch.Column, keep plan.Retention) (*Log, error) {
	l := &Log{pool: p, shard: s, columns: columns, keep: keep}
	if err := l.load(); err != nil {
		return nil, fmt.Errorf("cannot read the query's stored results: %w", err)
	}
	l.staged, l.written = l.head, l.head.seq
	return l, nil
}

// Ended returns an empty log whose readers get why.
func (p *Pool) Ended(columns []batch.Column, why error) *Log {
	return &Log{pool: p, columns: columns, end: cmp.Or(why, io.EOF), closed: true}
}

// Columns returns the columns of the log's rows.
func (l *Log) Columns() []batch.Column { return l.columns }

// Write adds pending rows. It waits while the sink is far behind, and returns the sink's error if that has failed.
func (l *Log) Write(b *batch.Batch) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for d := l.delivery; d != nil && !d.over && !l.closed && l.head.bytes-d.written.bytes > sinkLag; {
		l.wait(nil)
	}
	if l.closed {
		return errClosed
	}
	if err := l.sinkError(); err != nil || b.Len() == 0 {
		return err
	}
	if n := len(l.pending); n == 0 || len(l.pending[n-1].data) >= entryBytes {
		if n > 0 {
			l.lastSize = len(l.pending[n-1].data)
		}
		l.pending = append(l.pending, newEntry(l.written+1, min(l.lastSize, 2*entryBytes)))
	}
	e := &l.pending[len(l.pending)-1]
	e.data = wire.AppendBatch(e.data, &batch.Batch{Columns: b.Columns, Rows: b.Rows, Selection: b.Selection, Weight: 1})
	l.written += int64(b.Len())
	e.seq = l.written
	return nil
}

// Flush never waits, and returns the sink's error if that has failed.
func (l *Log) Flush() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sinkError()
}

// Retract drops the rows that are written but not staged, since the query that wrote them goes back to its last commit.
func (l *Log) Retract() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending, l.written = nil, l.staged.seq
}

// Stage moves the pending rows into a commit. Once that is done, the caller
// calls publish, which never waits, in the order of the commits.
func (l *Log) Stage(into *shard.Batch) (publish func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := l.pending
	if len(entries) == 0 {
		return func() {}
	}
	l.pending = nil
	at := max(time.Now().UnixNano(), l.staged.at+1)
	for i := range entries {
		e := &entries[i]
		l.lastSize = len(e.data)
		e.at, e.bytes = at, l.staged.bytes+int64(keyBytes+len(e.data))
		l.staged = e.point
		into.Put(e.key(), e.data)
	}
	return func() { l.publish(entries) }
}

func (l *Log) publish(entries []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	for _, e := range entries {
		l.cache, l.head = append(l.cache, e), e.point
		l.charge(e.memory())
	}
	l.evict(func(entry) bool { return l.cached > cacheBytes || l.pool.used.Load() > l.pool.Limit })
	l.signal()
}

func (l *Log) evict(should func(oldest entry) bool) {
	for len(l.cache) > 0 && should(l.cache[0]) {
		l.charge(-l.cache[0].memory())
		l.cache[0] = entry{}
		l.cache = l.cache[1:]
	}
	if len(l.cache) == 0 {
		l.cache = nil
	}
}

func (l *Log) charge(bytes int64) {
	l.cached += bytes
	l.pool.used.Add(bytes)
}

// wait lets go of l.mu until the log changes or cancel is closed.
func (l *Log) wait(cancel <-chan struct{}) {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	changed := l.changed
	l.mu.Unlock()
	defer l.mu.Lock()
	select {
	case <-changed:
	case <-cancel:
	}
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

// Close stops delivery and frees the log's memory. Writes then fail with an error
// that wraps shard.ErrClosed, and so do reads, unless End gave another reason.
// The log makes no commit once Close has returned.
func (l *Log) Close() {
	l.tidying.Lock()
	l.mu.Lock()
	l.closed, l.pending = true, nil
	l.evict(func(entry) bool { return true })
	l.signal()
	d := l.delivery
	l.mu.Unlock()
	l.tidying.Unlock()
	if d != nil {
		d.stop()
	}
}
