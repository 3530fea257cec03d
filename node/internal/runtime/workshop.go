package runtime

import (
	"encoding/json"
	"errors"
	"math"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/connector"
)

// acquaintance is how long a workshop remembers a feed that sends it nothing.
const acquaintance = 30 * batch.Second

var errUnknownWork = errors.New("an errand names a table or a fragment that is not known here")

// introduction is what a workshop is told of a cursor, once.
type introduction struct {
	Fragment plan.Fragment `json:"fragment"`
	Options  plan.Options  `json:"options"`
	Screen   Screen        `json:"screen,omitzero"`
}

// introduction leaves it to the cursor itself to conceal failures.
func (c *Cursor) introduction() introduction {
	return introduction{c.spec.Fragment, c.spec.Options, Screen{View: c.spec.Screen.View, MinGroupRows: c.spec.Screen.MinGroupRows}}
}

// workshop runs the errands of one node. It keeps compiled fragments between them, and no rows.
type workshop struct {
	engine  *Engine
	benches map[uint64]*bench
}

// bench stands in for another node's feed.
type bench struct {
	*feed
	known  map[uint64]*Cursor
	blocks errandReader
	usedAt batch.Time
}

func newWorkshop(e *Engine) *workshop { return &workshop{engine: e, benches: map[uint64]*bench{}} }

func (s *workshop) newBench(id uint64, table *Table) *bench {
	b := &bench{
		feed:   &feed{engine: s.engine, table: table, live: true, borrowed: true, clocks: make([]*eventClock, len(table.Schema().Columns))},
		known:  map[uint64]*Cursor{},
		blocks: errandReader{unpacker: table.NewUnpacker()},
	}
	b.reader, s.benches[id] = &b.blocks, b
	return b
}

// sweep forgets the feeds that were last used before a time, and reports whether any are left.
func (s *workshop) sweep(before batch.Time) bool {
	for id, b := range s.benches {
		if b.usedAt < before {
			b.keepOnly(nil)
			delete(s.benches, id)
		}
	}
	return len(s.benches) > 0
}

func (b *bench) meet(id uint64, told introduction) error {
	if b.known[id] != nil {
		return nil
	}
	c, err := b.engine.compileCursor(CursorSpec{Table: b.table, Fragment: told.Fragment, Options: told.Options, Screen: told.Screen})
	if err == nil {
		c.id, b.known[id] = id, c
	}
	return err
}

// keepOnly forgets all other cursors.
func (b *bench) keepOnly(cursors []*Cursor) {
	kept := make(map[uint64]*Cursor, len(cursors))
	for _, c := range cursors {
		kept[c.id] = c
	}
	for id, c := range b.known {
		if kept[id] == nil {
			c.memory.Release()
		}
	}
	b.known = kept
}

// run runs an errand, and returns its report and the seconds that its rows took.
func (s *workshop) run(r *wire.Reader) (report []byte, seconds float64, err error) {
	type introduced struct {
		id   uint64
		text []byte
	}
	var newcomers []introduced
	for range r.Count() {
		newcomers = append(newcomers, introduced{r.Uint(), r.Take(r.Count())})
	}
	id, key := r.Uint(), r.Text()
	b := s.benches[id]
	if b == nil {
		table := s.engine.tables(key)
		if table == nil {
			return nil, 0, errUnknownWork
		}
		b = s.newBench(id, table)
	}
	b.usedAt = now()
	defer func() {
		if err != nil {
			// Its fragments may hold rows, which their owner is about to count itself.
			b.keepOnly(nil)
			delete(s.benches, id)
		}
	}()
	defer catch(&err)
	for _, n := range newcomers {
		var told introduction
		if err := json.Unmarshal(n.text, &told); err != nil {
			return nil, 0, err
		}
		if err := b.meet(n.id, told); err != nil {
			return nil, 0, err
		}
	}
	w := &wave{most: readRate(r), now: readTime(r), until: math.MaxInt64, limit: math.MaxInt}
	before, err := b.prepare(r, w)
	if err != nil {
		return nil, 0, err
	}
	b.blocks.rest = r
	if b.runLanes(w, s.engine.lanes); w.err != nil {
		return nil, 0, w.err
	}
	s.engine.rowNanos.Add(int64(w.seconds * 1e9))
	s.engine.lastRows.Store(int64(now()))
	return b.report(w, before), w.seconds, nil
}

func readRate(r *wire.Reader) shed.Rate {
	return shed.Rate(min(r.Uint(), uint64(shed.KeepAll)))
}

// prepare puts the clocks and cursors where the errand's owner has them, and returns their counts.
func (b *bench) prepare(r *wire.Reader, w *wave) (before []Counts, err error) {
	if r.Count() != len(b.clocks) {
		return nil, errUnknownWork
	}
	b.columns, b.cursors = make([]bool, len(b.clocks)+hiddenColumns), b.cursors[:0]
	for column := range b.clocks {
		if b.clocks[column] = nil; r.Bool() {
			b.clocks[column] = readClock(r, batch.Duration(r.Int()))
			b.columns[column] = true
		}
	}
	for range r.Count() {
		c := b.known[r.Uint()]
		if c == nil {
			return nil, errUnknownWork
		}
		c.rate, c.noted, c.from = readRate(r), int(readCount(r)), readTime(r)
		c.next = marker{watermark: readTime(r), counts: readCounts(r), since: batch.MaxTime, failure: c.next.failure}
		c.seenUntil, c.seconds, b.keyed = batch.MinTime, 0, c.spec.Fragment.Scan.Keyed
		if c.timeColumn >= 0 {
			c.clock = b.clocks[c.timeColumn]
		}
		for _, column := range c.columns {
			b.columns[column] = true
		}
		b.cursors, before = append(b.cursors, c), append(before, c.next.counts)
		c.advanceOrFail(operator.Progress{Watermark: c.next.watermark, Now: w.now})
	}
	if len(b.known) > len(b.cursors) {
		b.keepOnly(b.cursors)
	}
	return before, r.Err()
}

func (b *bench) report(w *wave, before []Counts) []byte {
	var to []byte
	for _, clock := range b.clocks {
		if clock != nil {
			to = appendTime(clock.append(to), clock.trustedTo)
		}
	}
	to = wire.AppendUint(wire.AppendUint(to, uint64(w.decoding*1e9)), uint64(w.decoded))
	for i, c := range b.cursors {
		c.advanceOrFail(operator.Progress{Watermark: c.next.watermark, Now: w.now, Flush: true})
		added := c.next.counts.since(before[i])
		to = wire.AppendUint(added.append(to), uint64(c.seconds*1e9))
		to = c.ledger.Drain(appendTime(appendTime(to, c.next.since), c.seenUntil))
		to = wire.AppendUint(to, uint64(len(c.next.notes)))
		for _, note := range c.next.notes {
			to = wire.AppendText(to, note)
		}
		to = wire.AppendUint(to, uint64(len(c.output)))
		for _, message := range c.output {
			to = append(wire.AppendUint(to, uint64(len(message))), message...)
		}
		to, c.output = wire.AppendText(to, c.next.failure), nil
	}
	return to
}

// errandReader gives an errand's blocks. A bench calls only Next.
type errandReader struct {
	connector.Reader
	unpacker *connector.Unpacker
	rest     *wire.Reader
}

func (e *errandReader) Next(_ batch.Time, block *connector.Block) (connector.Status, error) {
	if e.rest.Len() == 0 {
		return connector.Idle, e.rest.Err()
	}
	e.unpacker.Unpack(e.rest, block)
	return connector.Framed, e.rest.Err()
}
