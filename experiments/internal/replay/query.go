package replay

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/ledger"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/query"
)

const (
	round      = 250 * batch.Millisecond
	stateBytes = 1 << 30
)

// catalog has a live table of every name, and nothing else.
type catalog struct{}

var errOnlyTables = errors.New("a replay has no files and no sinks")

func (catalog) Table(string, string) (plan.Schema, error) {
	return plan.Schema{Columns: columns(), Live: true, TimeColumn: "ts"}, nil
}
func (catalog) File(string) (plan.Schema, error) { return plan.Schema{}, errOnlyTables }
func (catalog) Sink(string) (plan.Schema, error) { return plan.Schema{}, errOnlyTables }
func (catalog) View(string) (string, bool)       { return "", false }
func (catalog) Variable(string) (string, bool)   { return "", false }

// home merges a query's sources, and keeps its results.
type home struct {
	Query
	random  *rand.Rand
	env     operator.Env
	inputs  []operator.Operator
	cursors []*cursor
	windows []Window
}

func planOf(sql string) (*plan.Query, error) {
	statements, err := query.Parse(sql)
	if err != nil {
		return nil, err
	}
	if len(statements) != 1 {
		return nil, fmt.Errorf("a query is one statement, and this is %d", len(statements))
	}
	return statements[0].Plan(catalog{})
}

func newHome(q Query, feeds []*feed, windows int, random *rand.Rand) (*home, error) {
	p, err := planOf(q.SQL)
	if err != nil {
		return nil, err
	}
	if p.Options.Exact && q.Keep != nil {
		return nil, fmt.Errorf("a node would not shed this query: %s", p.Unsampled)
	}
	h := &home{Query: q, random: random, windows: make([]Window, windows)}
	h.env = operator.Env{Memory: operator.NewMemory(stateBytes, nil), Cover: h.cover}
	if h.inputs, _, err = query.CompileHome(p, &h.env, h); err != nil {
		return nil, err
	}
	for input, fragment := range p.Fragments {
		if fragment.Scan.Grain != batch.Second {
			return nil, errors.New("a replay needs windows of one second")
		}
		before := len(h.cursors)
		for source, f := range feeds {
			if f.Table != fragment.Scan.Table {
				continue
			}
			c := &cursor{home: h, feed: f, source: source, input: input, scan: fragment.Scan, rate: shed.KeepAll}
			if err := c.compile(&fragment); err != nil {
				return nil, err
			}
			h.cursors, f.cursors = append(h.cursors, c), append(f.cursors, c)
		}
		if len(h.cursors) == before {
			return nil, fmt.Errorf("table %s has no source", fragment.Scan.Table)
		}
	}
	return h, nil
}

// advance takes an input as far as the slowest of its sources.
func (h *home) advance(input int, now batch.Time) error {
	watermark := batch.MaxTime
	for _, c := range h.cursors {
		if c.input == input {
			watermark = min(watermark, c.feed.watermark)
		}
	}
	return h.inputs[input].Advance(operator.Progress{Watermark: watermark, Now: now})
}

func (h *home) cover(b *batch.Batch) operator.Coverage {
	coverage := operator.Coverage{Kept: 1, LeastKeep: 1}
	var offered, kept float64
	for _, c := range h.cursors {
		tally := c.ledger.Over(b.Span)
		coverage.SIC += tally.Share()
		offered, kept = offered+tally.Offered, kept+tally.Kept
		coverage.LeastKeep = min(coverage.LeastKeep, tally.LeastKeep())
	}
	if coverage.SIC /= float64(len(h.cursors)); offered > 0 {
		coverage.Kept = kept / offered
	}
	return coverage
}

// Push takes results.
func (h *home) Push(b *batch.Batch) error {
	w := &h.windows[windowOf(int64(b.Span.Start))]
	w.SIC = h.cover(b).SIC
	for i := range b.Len() {
		row := make([]float64, len(b.Columns))
		for j, column := range b.Columns {
			switch value := column.Value(b.Row(i)); {
			case value.Null:
				row[j] = math.NaN()
			case column.Type == batch.Float:
				row[j] = value.Float
			default:
				row[j] = float64(value.Int)
			}
		}
		w.Rows = append(w.Rows, row)
	}
	return nil
}

// Advance forgets what no open window needs.
func (h *home) Advance(p operator.Progress) error {
	for _, c := range h.cursors {
		c.ledger.Forget(p.Watermark.Add(-2 * batch.Second))
	}
	return nil
}

func (h *home) finish() []Window {
	for i := range h.windows {
		var sum float64
		for _, c := range h.cursors {
			switch t := c.truth[i]; {
			case c.scan.Keyed:
				sum = math.NaN()
			case t.offered == 0:
				sum++
			default:
				sum += float64(t.kept) / float64(t.offered)
			}
		}
		h.windows[i].TrueSIC = sum / float64(len(h.cursors))
	}
	return h.windows
}

// cursor runs one fragment on one source.
type cursor struct {
	home          *home
	feed          *feed
	source, input int
	scan          plan.Scan
	env           operator.Env
	fragment      operator.Operator
	batch         batch.Batch

	rate      shed.Rate
	nextRound batch.Time
	ledger    ledger.Ledger
	truth     []truth
}

// truth is what really became of a source's rows in one window.
type truth struct{ offered, kept int }

// edge passes a fragment's rows to the home, which follows its time by itself.
type edge struct{ operator.Operator }

func (edge) Advance(operator.Progress) error { return nil }

func (c *cursor) compile(fragment *plan.Fragment) (err error) {
	for _, column := range c.scan.Columns {
		index := batch.FindColumn(columns(), column.Name)
		if index < 0 {
			return fmt.Errorf("a replay has no column %s", column.Name)
		}
		c.batch.Columns = append(c.batch.Columns, c.feed.block.Columns[index])
	}
	c.truth = make([]truth, len(c.home.windows))
	c.nextRound = batch.Time(-c.home.random.Int64N(int64(round)))
	c.env.Memory = c.home.env.Memory
	c.fragment, _, err = query.CompileFragment(fragment, &c.env, edge{c.home.inputs[c.input]})
	return err
}

// take runs the feed's block, which follows the given watermark.
func (c *cursor) take(before batch.Time) error {
	if c.feed.block.Rows > 0 {
		if err := c.push(before); err != nil {
			return err
		}
	}
	now := min(c.feed.watermark, c.feed.end)
	if err := c.fragment.Advance(operator.Progress{Watermark: c.feed.watermark, Now: now}); err != nil {
		return err
	}
	return c.home.advance(c.input, now)
}

func (c *cursor) push(before batch.Time) error {
	b, times := &c.batch, c.feed.times()
	seen := batch.Span{Start: batch.Time(times[0]), End: batch.Time(times[len(times)-1]) + 1}
	for ; c.home.Keep != nil && c.nextRound <= seen.Start; c.nextRound = c.nextRound.Add(round) {
		c.rate = shed.RateOf(c.home.Keep(c.home.random, c.source))
	}
	b.Rows, b.Weight, b.Selection = len(times), 1, nil
	if c.scan.Keyed {
		c.env.Keep, c.env.Kept = c.rate.Fraction(), 0
	} else {
		b.Weight, b.Selection = c.rate.Weight(), c.feed.sampler.Select(c.rate, !c.scan.Unordered)
	}
	c.count(times)
	kept := int64(b.Len())
	if kept > 0 {
		if err := c.fragment.Push(b); err != nil {
			return err
		}
	}
	if c.scan.Keyed {
		kept = c.env.Kept
	}
	reach := batch.Span{Start: before, End: seen.End}
	c.ledger.Add(ledger.Entry{Seen: seen, Reach: reach, Offered: int64(len(times)), Kept: kept, Heaviest: c.rate.Weight()}, c.scan.Grain)
	return nil
}

// count books the selection against the windows of its rows, which the ledger cannot see.
func (c *cursor) count(times []int64) {
	first, last := windowOf(times[0]), windowOf(times[len(times)-1])
	if first == last {
		c.truth[first].offered += len(times)
		c.truth[first].kept += c.batch.Len()
		return
	}
	for _, at := range times {
		c.truth[windowOf(at)].offered++
	}
	for i := range c.batch.Len() {
		c.truth[windowOf(times[c.batch.Row(i)])].kept++
	}
}
