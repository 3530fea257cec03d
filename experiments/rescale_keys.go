package experiments

import (
	"cmp"
	"math"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query"
)

// keySet is an operator that collects its first column.
type keySet map[int64]bool

func (keySet) Advance(operator.Progress) error { return nil }

func (s keySet) Push(b *batch.Batch) error {
	for i := range b.Len() {
		s[b.Columns[0].Ints[b.Row(i)]] = true
	}
	return nil
}

// upperKeys returns the integers below n that leave a query's node when it is first split in two.
// It learns their key groups by restoring a part of some state.
func upperKeys(n int) (keySet, error) {
	read := &plan.Node{Read: &plan.Read{}}
	distinct := &plan.Query{
		Fragments: []plan.Fragment{{Version: plan.Version, Scan: plan.Scan{Columns: []batch.Column{{Name: "k", Type: batch.Int}}, Time: -1}, Root: read}},
		Home:      &plan.Node{Inputs: []*plan.Node{read}, Aggregate: &plan.Aggregate{Phase: plan.Whole, Keys: []plan.Expr{plan.ColumnRef(0, batch.Int)}}},
	}
	keys, memory := keySet{}, operator.NewMemory(math.MaxInt64, nil)
	all, upper := &operator.Env{Memory: memory, Durable: true}, &operator.Env{Memory: memory, Durable: true}
	first, types, firstErr := query.CompileHome(distinct, all, keys)
	second, _, err := query.CompileHome(distinct, upper, keys)
	if err = cmp.Or(firstErr, err); err != nil {
		return nil, err
	}
	b := batch.New(types[0])
	for ; b.Rows < n; b.Rows++ {
		b.Columns[0].Append(batch.Value{Int: int64(b.Rows)})
	}
	if err := first[0].Push(b); err != nil {
		return nil, err
	}
	delta, _, err := all.State.Checkpoint(nil)
	if err == nil {
		err = upper.State.Restore(delta, operator.AllGroups().Without(operator.AllGroups().First(operator.KeyGroups/2)))
	}
	if err != nil {
		return nil, err
	}
	return keys, second[0].Advance(operator.Progress{Watermark: batch.MaxTime})
}
