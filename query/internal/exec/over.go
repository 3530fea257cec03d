package exec

import (
	"cmp"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// over holds rows until no earlier one can come, and then gives each the values
// of some functions of its partition so far. Rows that tie keep their order.
type over struct {
	link
	env       *operator.Env
	keyer     keyer
	order     ordering
	byTime    bool
	functions []overFunction
	closed    batch.Time
	meter     meter
	// store is set in a durable home.
	store *overStore

	rows     *state.Rows
	waiting  state.Timers[arrival]
	arrivals int64

	keys       *state.Keys
	partitions []partition
	// reach, unless negative, is how long a row matters to later ones. idle then
	// has an entry for each partition, at or before the time of its last row.
	reach batch.Duration
	idle  state.Timers[int32]

	batch               *batch.Batch
	results             []batch.Vector
	ready               []arrival
	peers               peers
	timely, ids, places []int32
}

type arrival struct {
	number int64
	row    int32
	span   batch.Span
}

type partition struct {
	// rows counts those so far, and groups the runs of peers among them.
	rows, groups int64
	last         batch.Time
}

// peers is the rows of one partition that tie in its order.
type peers struct {
	partition int32
	// before counts the partition's earlier rows, and group its earlier peers.
	before, group int64
	// rows are in from, and their results go in the same places as in places.
	from         *batch.Batch
	rows, places []int32
}

// overFunction is one OverCall's state for all partitions.
type overFunction interface {
	compute(p *peers, out *batch.Vector) error
	forget(partition int32)
	bytes() int
}

func (o *over) Push(b *batch.Batch) (err error) {
	rows := state.Selected(b)
	if o.byTime {
		if o.timely, err = inTime(o.timely[:0], b, rows, o.order[0].Column, o.closed, o.env); err != nil {
			return err
		}
		rows = o.timely
	}
	for _, row := range rows {
		o.arrivals++
		id := o.rows.Add(b, row)
		o.waiting.Push(o.timeOf(b, row), arrival{o.arrivals, id, b.Span})
		if o.store != nil {
			o.store.hold(id, heldRow{number: o.arrivals, span: b.Span})
			o.store.rowTracker.mark(id)
		}
	}
	return o.charge()
}

// timeOf returns the time that the watermark must pass for a row to leave.
func (o *over) timeOf(b *batch.Batch, row int32) batch.Time {
	if !o.byTime {
		return batch.MaxTime - 1
	}
	return batch.Time(b.Columns[o.order[0].Column].Ints[row])
}

func (o *over) charge() error {
	bytes := o.rows.Bytes() + 2*o.keys.Bytes()
	for _, f := range o.functions {
		bytes += f.bytes()
	}
	return o.meter.set(bytes)
}

func (o *over) Advance(p operator.Progress) error {
	if p.Watermark > o.closed {
		o.closed = p.Watermark
		if err := o.release(p.Watermark - 1); err != nil {
			return err
		}
		o.forgetIdle()
		var err error
		if p.Ended() {
			err = o.meter.set(0)
		} else {
			err = o.charge()
		}
		if err != nil {
			return err
		}
	}
	return o.out.Advance(p)
}

func (o *over) forgetIdle() {
	for limit := shift(o.closed, -o.reach-1); o.idle.Due(limit); {
		_, id := o.idle.Pop()
		if last := o.partitions[id].last; last > limit {
			o.idle.Push(last, id)
			continue
		}
		o.keys.Delete(id)
		o.empty(id)
	}
}

func (o *over) empty(id int32) {
	o.partitions[id] = partition{}
	for _, f := range o.functions {
		f.forget(id)
	}
	if o.store != nil {
		o.store.forget(id)
	}
}

// release sends the rows with times up to limit.
func (o *over) release(limit batch.Time) error {
	if !o.waiting.Due(limit) {
		return nil
	}
	for o.ready = o.ready[:0]; o.waiting.Due(limit); {
		_, a := o.waiting.Pop()
		o.ready = append(o.ready, a)
	}
	held := &o.rows.Batch
	slices.SortFunc(o.ready, func(a, b arrival) int {
		return cmp.Or(o.order.compare(held, a.row, held, b.row), cmp.Compare(a.number, b.number))
	})
	o.ids, held.Span = o.ids[:0], o.ready[0].span
	for _, a := range o.ready {
		o.ids, held.Span = append(o.ids, a.row), hull(held.Span, a.span)
	}
	for rest := o.ids; len(rest) > 0; {
		n := min(len(rest), emitRows)
		for n < len(rest) && o.order.compare(held, rest[n-1], held, rest[n]) == 0 {
			n++
		}
		if err := o.send(rest[:n]); err != nil {
			return err
		}
		rest = rest[n:]
	}
	if o.store != nil {
		o.store.removeSpent()
		return nil
	}
	for _, row := range o.ids {
		o.rows.Remove(row)
	}
	return nil
}

// send takes rows in order, which include all the peers of each.
func (o *over) send(rows []int32) error {
	held, width := &o.rows.Batch, len(o.rows.Columns)
	o.results = batch.Resize(o.results, len(o.functions))
	for i := range o.results {
		o.results[i].Reset(o.batch.Columns[width+i].Type, len(rows))
	}
	if err := o.compute(rows); err != nil {
		return err
	}
	if err := o.charge(); err != nil {
		return err
	}
	for places := range slices.Chunk(state.Sequence(len(rows)), emitRows) {
		part := rows[places[0]:][:len(places)]
		gather(o.batch.Columns, held, part)
		for i := range o.results {
			o.batch.Columns[width+i].Gather(&o.results[i], places)
		}
		inherit(o.batch, held, part)
		if err := o.out.Push(o.batch); err != nil {
			return err
		}
	}
	return nil
}

func (o *over) compute(rows []int32) error {
	held := &o.rows.Batch
	ids, err := o.keyer.assign(o.keys, held, rows)
	if err != nil {
		return err
	}
	o.partitions = state.Extend(o.partitions, o.keys.Len())
	o.places = append(o.places[:0], state.Sequence(len(rows))...)
	for from, to := 0, 0; from < len(rows); from = to {
		for to++; to < len(rows) && o.order.compare(held, rows[from], held, rows[to]) == 0; {
			to++
		}
		// Rows that tie are peers if they also share a partition.
		tied := o.places[from:to]
		slices.SortStableFunc(tied, func(i, j int32) int { return cmp.Compare(ids[i], ids[j]) })
		for len(tied) > 0 {
			n := 1
			for n < len(tied) && ids[tied[n]] == ids[tied[0]] {
				n++
			}
			if err := o.computePeers(ids[tied[0]], rows, tied[:n]); err != nil {
				return err
			}
			tied = tied[n:]
		}
	}
	return nil
}

func (o *over) computePeers(id int32, rows, places []int32) error {
	part, p := &o.partitions[id], &o.peers
	*p = peers{id, part.rows, part.groups, &o.rows.Batch, batch.Gather(p.rows, rows, places), places}
	if o.store != nil {
		if err := o.store.take(p); err != nil {
			return err
		}
	}
	part.last = o.timeOf(p.from, p.rows[0])
	if part.rows == 0 && o.reach >= 0 {
		o.idle.Push(part.last, id)
	}
	part.rows += int64(len(places))
	part.groups++
	for i, f := range o.functions {
		if err := f.compute(p, &o.results[i]); err != nil {
			return err
		}
	}
	return nil
}
