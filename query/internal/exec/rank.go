package exec

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// rank keeps the first rows of each partition of each window.
type rank struct {
	link
	types  []batch.Type
	keyer  keyer
	order  ordering
	offset int64
	// keep is Offset+Limit.
	keep   int64
	router router
	panes  panes[*ranking]
	meter  meter
	// changed lists partitions, if there is no window.
	changed changes
	// snapshots says that the input starts afresh after each flush.
	snapshots bool
	// gate is set if rows were sampled by key.
	gate *gate

	batch        *batch.Batch
	sorted, rows []int32
	places       []int64
}

type ranking struct {
	keys *state.Keys
	rows *state.Rows
	// best lists each partition's rows. Once full it is a heap, the worst on top.
	best [][]int32
}

func (r *rank) newRanking() *ranking {
	return &ranking{keys: state.NewKeys(r.keyer.types), rows: state.NewRows(r.types)}
}

func (k *ranking) bytes() int { return k.keys.Bytes() + k.rows.Bytes() + 32*len(k.best) }

func (k *ranking) reset() {
	k.keys.Reset()
	k.rows.Reset()
	k.best = k.best[:0]
}

func (r *rank) Push(b *batch.Batch) error {
	if r.keep == r.offset {
		return nil
	}
	return r.router.route(b, r.add)
}

func (r *rank) add(b *batch.Batch, span batch.Span, rows []int32) error {
	p := r.panes.get(span)
	partitions, err := r.partition(p.held, b, rows)
	if err != nil {
		return err
	}
	for i, row := range rows {
		id := r.offer(p.held, partitions[i], b, row)
		if id < 0 {
			continue
		}
		if r.panes.touch(p, 0).mark(id); !r.router.windowed() {
			r.changed.mark(partitions[i])
		}
	}
	r.panes.measure(p)
	return r.meter.set(r.panes.bytes)
}

// partition returns the partition of each row, adding those that are new.
func (r *rank) partition(k *ranking, b *batch.Batch, rows []int32) ([]int32, error) {
	partitions, err := r.keyer.assign(k.keys, b, rows)
	for n := len(k.best); n < k.keys.Len(); n++ {
		k.best = reuseNext(k.best)
		k.best[n] = k.best[n][:0]
	}
	return partitions, err
}

// offer keeps a row if it is among the first so far, and returns its id or -1.
func (r *rank) offer(k *ranking, partition int32, b *batch.Batch, row int32) int32 {
	best := k.best[partition]
	if int64(len(best)) < r.keep {
		id := k.rows.Add(b, row)
		best = append(best, id)
		if k.best[partition] = best; int64(len(best)) == r.keep {
			for i := len(best)/2 - 1; i >= 0; i-- {
				r.sink(&k.rows.Batch, best, i)
			}
		}
		return id
	}
	if r.order.compare(b, row, &k.rows.Batch, best[0]) >= 0 {
		return -1
	}
	k.rows.Remove(best[0])
	id := k.rows.Add(b, row)
	best[0] = id
	r.sink(&k.rows.Batch, best, 0)
	return id
}

func (r *rank) sink(rows *batch.Batch, heap []int32, i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && r.order.compare(rows, heap[child+1], rows, heap[child]) > 0 {
			child++
		}
		if r.order.compare(rows, heap[child], rows, heap[i]) <= 0 {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}

func (r *rank) Advance(p operator.Progress) error {
	r.router.closed = max(r.router.closed, p.Watermark)
	var err error
	switch live := p.Flush && len(r.changed.ids) > 0; {
	case live && r.snapshots:
		err = r.panes.close(batch.MaxTime, r.send)
	case r.panes.ends.Due(p.Watermark):
		err = r.panes.close(p.Watermark, r.send)
	case live:
		err = r.send(batch.AllTime, r.panes.get(batch.AllTime).held)
	}
	if err == nil {
		err = r.meter.set(r.panes.bytes)
	}
	if err != nil {
		return err
	}
	return r.out.Advance(p)
}

func (r *rank) send(span batch.Span, k *ranking) error {
	partitions, rows := r.changed.take(), &k.rows.Batch
	if r.router.windowed() {
		partitions = state.Sequence(len(k.best))
	}
	rows.Span = span
	least := 1.0
	if r.gate != nil {
		least = r.gate.leastKeep(span)
	}
	for _, partition := range partitions {
		if least < 1 && !r.gate.partition(rows, k.best[partition], least) {
			continue
		}
		r.sorted = append(r.sorted[:0], k.best[partition]...)
		slices.SortFunc(r.sorted, func(i, j int32) int { return r.order.compare(rows, i, rows, j) })
		for place := r.offset; place < int64(len(r.sorted)); place++ {
			r.rows, r.places = append(r.rows, r.sorted[place]), append(r.places, place+1)
			if len(r.rows) == emitRows {
				if err := r.sendRows(rows); err != nil {
					return err
				}
			}
		}
	}
	return r.sendRows(rows)
}

func (r *rank) sendRows(from *batch.Batch) error {
	if len(r.rows) == 0 {
		return nil
	}
	gather(r.batch.Columns, from, r.rows)
	inherit(r.batch, from, r.rows)
	if len(r.batch.Columns) > len(r.types) {
		r.batch.Columns[len(r.types)].Ints = r.places
	}
	r.rows, r.places = r.rows[:0], r.places[:0]
	return r.out.Push(r.batch)
}
