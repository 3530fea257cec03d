package runtime

import (
	"context"
	"hash/fnv"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/node/internal/connector"
)

// Config sizes an Engine.
type Config struct {
	// Site is the value of _site.
	Site string
	// Cores is the CPU budget of the whole process.
	Cores float64
	// StateBytes limits the state of all queries together.
	StateBytes int64
}

// Engine runs the cursors and queries of one node.
type Engine struct {
	site   string
	lanes  int
	budget *budget
	memory *operator.Memory
	// queryBytes limits one query, so that a runaway one fails before the others do.
	queryBytes int64

	// rowNanos is the time spent on work that grows with the rows kept.
	rowNanos atomic.Int64
	// lastRows is when a feed last read rows, or a home took raw ones.
	lastRows atomic.Int64

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	// mu guards feeds, mergers, each feed's list of cursors, and each Table.
	mu    sync.Mutex
	feeds []*feed
	// mergers are the running queries whose homes take raw rows that may be shed.
	mergers []*Query
}

// New returns an engine with nothing to do.
func New(config Config) *Engine {
	ctx, cancel := context.WithCancel(context.Background())
	return &Engine{
		site:       config.Site,
		lanes:      max(1, int(math.Ceil(config.Cores))),
		budget:     newBudget(config.Cores),
		memory:     operator.NewMemory(config.StateBytes, nil),
		queryBytes: config.StateBytes / 4 * 3,
		ctx:        ctx,
		cancel:     cancel,
	}
}

// Close stops all feeds and waits for them. Queries are stopped by their owners.
func (e *Engine) Close() {
	e.cancel()
	e.running.Wait()
}

// Table is a table that cursors can read.
type Table struct {
	*connector.Table
	name string
	seed uint64

	// heads are the feeds that the cursors at the head of live input share. Those
	// that sample by key need every row decoded, and so are kept apart in the second.
	heads [2]*feed
	// origin is when a paced table's replay began. It begins anew once no feed is open.
	origin batch.Time
	feeds  int
}

// NewTable prepares a table. Nothing is read until a cursor is attached.
func (e *Engine) NewTable(name string, source *connector.Table) *Table {
	// Each table draws its own sample, so that errors at two sources are independent.
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(e.site + "." + name))
	return &Table{Table: source, name: name, seed: hash.Sum64()}
}

// Attach starts cursors. Those given together all see a table's first row, and
// those of one query share one reading of a finite table.
func (e *Engine) Attach(cursors []*Cursor) {
	type reading struct {
		table  *Table
		query  QueryKey
		static bool
	}
	private := map[reading]*feed{}
	var opened []*feed

	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range cursors {
		table, key := c.spec.Table, reading{c.spec.Table, c.spec.Query, c.spec.Fragment.Scan.Static}
		shared := table.Traits().Once || table.Schema().Live && !c.spec.Options.Exact
		f, head := private[key], &table.heads[0]
		if c.spec.Fragment.Scan.Keyed && !table.Traits().Once {
			head = &table.heads[1]
		}
		if shared {
			f = *head
		}
		if f == nil {
			f = e.newFeed(c)
			opened = append(opened, f)
			if shared {
				*head = f
			} else {
				private[key] = f
			}
		}
		f.members = append(f.members, c)
		f.changed.Store(true)
		c.feed.Store(f)
		f.nudge()
	}
	e.feeds = append(e.feeds, opened...)
	for _, f := range opened {
		e.running.Go(f.run)
	}
}

// forget takes a feed out of service. The caller holds e.mu.
func (e *Engine) forget(f *feed) {
	e.feeds = slices.DeleteFunc(e.feeds, func(other *feed) bool { return other == f })
	f.table.feeds--
	if i := slices.Index(f.table.heads[:], f); i >= 0 {
		f.table.heads[i] = nil
	}
}

// Progress returns how much of the finite input now being read is done.
func (e *Engine) Progress() (done, total int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, f := range e.feeds {
		if f.reader != nil && !f.live {
			d, t := f.reader.Progress()
			done, total = done+d, total+t
		}
	}
	return done, total
}

// NextStart returns a time for cursors on paced tables to begin at: a whole
// second, so that their first window is whole, and at least lead from now.
func NextStart(lead time.Duration) batch.Time {
	return nextSecond(now().Add(batch.DurationOf(lead)))
}

func nextSecond(t batch.Time) batch.Time { return t.Add(batch.Second - 1).Floor(batch.Second) }

func now() batch.Time { return batch.TimeOf(time.Now()) }

func between(earlier, later batch.Time) batch.Duration { return batch.Duration(later - earlier) }
