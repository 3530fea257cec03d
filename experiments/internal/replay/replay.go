// Package replay runs SQL on generated rows in virtual time, with keep rates that
// its caller chooses. The planner, sampler, fragments, ledger and home operators
// are those of a node. Nothing is decoded, sent or lost.
//
// Every table has the columns k BIGINT, x DOUBLE, y DOUBLE and ts TIMESTAMP.
// Queries must have tumbling windows of one second on ts, and select numbers.
// The same seed gives the same results. Nothing here starts a goroutine.
package replay

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shed"
)

// Blocks last a random time in this range, so that they straddle windows.
const (
	shortestBlock = 20 * batch.Millisecond
	longestBlock  = 120 * batch.Millisecond
)

// Replay is some sources, and the queries that share their blocks.
type Replay struct {
	Sources []Source
	Queries []Query
	Windows int
	Seed    uint64
}

// Source is one table at one site. Its rows come at random (Poisson) times.
type Source struct {
	Table         string
	RowsPerSecond float64
	Draw          func(random *rand.Rand, window int) Row
}

// Row is what a source makes up.
type Row struct {
	K    int64
	X, Y float64
}

// Query is a SELECT and its keep rates. It reads all the sources of its tables.
type Query struct {
	SQL string
	// Keep is asked for each source's keep rate once in every round of 250 ms, on
	// that source's own beat. If it is nil, nothing is shed.
	Keep func(random *rand.Rand, source int) float64
}

// Window is one query's results for one second.
type Window struct {
	// Rows hold NaN for NULL.
	Rows [][]float64
	// SIC is what the ledger says.
	SIC float64
	// TrueSIC is the mean over sources of kept ÷ offered, counted row by row. It
	// is NaN for a query that samples keys, which does not tell which rows it kept.
	TrueSIC float64
}

// Run returns the windows of each query.
func (r Replay) Run(ctx context.Context) ([][]Window, error) {
	feeds := make([]*feed, len(r.Sources))
	for i, s := range r.Sources {
		feeds[i] = newFeed(s, rand.New(rand.NewPCG(r.Seed, uint64(i))), batch.Time(r.Windows)*batch.Time(batch.Second))
	}
	homes := make([]*home, len(r.Queries))
	for i, q := range r.Queries {
		var err error
		if homes[i], err = newHome(q, feeds, r.Windows, rand.New(rand.NewPCG(r.Seed, uint64(len(feeds)+i)))); err != nil {
			return nil, err
		}
	}
	for len(feeds) > 0 {
		f := slices.MinFunc(feeds, func(a, b *feed) int { return cmp.Compare(a.watermark, b.watermark) })
		if f.watermark == batch.MaxTime {
			break
		}
		if err := cmp.Or(ctx.Err(), f.step()); err != nil {
			return nil, err
		}
	}
	results := make([][]Window, len(homes))
	for i, h := range homes {
		results[i] = h.finish()
	}
	return results, nil
}

// feed makes one source's blocks, and hands them to its cursors.
type feed struct {
	Source
	random  *rand.Rand
	cursors []*cursor
	sampler shed.Sampler
	seed    uint64

	block    *batch.Batch
	position int64
	// next is the time of the next row, kept with its fraction.
	next           float64
	watermark, end batch.Time
}

func columns() []batch.Column {
	return []batch.Column{{Name: "k", Type: batch.Int}, {Name: "x", Type: batch.Float}, {Name: "y", Type: batch.Float}, {Name: "ts", Type: batch.Timestamp}}
}

func newFeed(s Source, random *rand.Rand, end batch.Time) *feed {
	return &feed{Source: s, random: random, seed: random.Uint64(), block: batch.New(batch.Types(columns())), end: end}
}

func (f *feed) times() []int64 { return f.block.Columns[3].Ints }

func (f *feed) step() error {
	before := f.watermark
	f.generate()
	f.sampler.Draw(f.seed, f.position, f.block.Rows, shed.KeepAll, true)
	f.position += int64(f.block.Rows)
	f.watermark = batch.MaxTime
	if f.block.Rows > 0 {
		f.watermark = batch.Time(f.times()[f.block.Rows-1])
	}
	for _, c := range f.cursors {
		if err := c.take(before); err != nil {
			return err
		}
	}
	return nil
}

// generate fills the block, which is empty only at the end.
func (f *feed) generate() {
	k, x, y, ts := f.block.Columns[0], f.block.Columns[1], f.block.Columns[2], f.block.Columns[3]
	k.Ints, x.Floats, y.Floats, ts.Ints = k.Ints[:0], x.Floats[:0], y.Floats[:0], ts.Ints[:0]
	until := min(float64(f.end), f.next+float64(shortestBlock)+f.random.Float64()*float64(longestBlock-shortestBlock))
	gap := float64(batch.Second) / f.RowsPerSecond
	for ; f.next < until && len(ts.Ints) < batch.MaxRows; f.next += gap * f.random.ExpFloat64() {
		at := int64(f.next)
		row := f.Draw(f.random, windowOf(at))
		k.Ints, x.Floats, y.Floats, ts.Ints = append(k.Ints, row.K), append(x.Floats, row.X), append(y.Floats, row.Y), append(ts.Ints, at)
	}
	f.block.Rows = len(ts.Ints)
}

func windowOf(at int64) int { return int(at / int64(batch.Second)) }
