// Package exec checks plans and turns them into operators.
//
// Results do not depend on where batches end, or on how rows are shared among
// instances and sites, except for the rounding of floats and for ties that
// only arrival order can break. A row is late by its own entry in
// Batch.Watermarks, and missed if an Advance has closed its window; both are
// dropped and counted in the Env, as is a row with no time. A window comes out
// once, in order of its end, in batches that hold nothing else.
//
// Plans and partial aggregates may come from peers: wrong ones give errors.
// State lives in the tables of package state, is charged to Env.Memory, and is
// given back as windows close. With Env.Durable, a home also tracks what
// changes, and gives its state as a chain of deltas: see chain. With Env.Crew,
// its keyed operators can be split by key group: see stage.
package exec

import (
	"cmp"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
)

const (
	// chunkRows is how many input rows are worked on at once. It keeps scratch
	// space within the fastest cache, and small for thousands of queries.
	chunkRows = 1024
	// emitRows is the most rows in a batch that an operator makes.
	emitRows = 4096
)

// link is where an operator sends its output.
type link struct{ out operator.Operator }

// Advance passes p on, for operators that hold no rows.
func (l *link) Advance(p operator.Progress) error { return l.out.Advance(p) }

// meter charges one operator's state in coarse steps, since accounts are shared
// between cores.
type meter struct {
	memory         *operator.Memory
	bytes, charged int
}

func (m *meter) set(bytes int) error {
	m.bytes = bytes
	step := max(1024, bytes/8)
	switch {
	case bytes == 0 && m.charged > 0:
		step = 0
	case bytes <= m.charged && bytes+2*step >= m.charged:
		return nil
	}
	change := bytes + step - m.charged
	m.charged += change
	return m.memory.Charge(int64(change))
}

// gather makes the first columns of into hold the given rows of from.
func gather(into []*batch.Vector, from *batch.Batch, rows []int32) {
	for c, v := range from.Columns {
		into[c].Gather(v, rows)
	}
}

// inherit gives out, whose rows stand for the given rows of from, their number,
// weights, watermarks and span.
func inherit(out, from *batch.Batch, rows []int32) {
	out.Rows, out.Weight, out.Span = len(rows), from.Weight, from.Span
	out.Weights, out.Watermarks = out.Weights[:0], out.Watermarks[:0]
	if len(from.Weights) > 0 {
		out.Weights = batch.Gather(out.Weights, from.Weights, rows)
		foldWeights(out)
	}
	if len(from.Watermarks) > 0 {
		out.Watermarks = batch.Gather(out.Watermarks, from.Watermarks, rows)
	}
}

// foldWeights replaces weights that are all the same with one.
func foldWeights(b *batch.Batch) {
	for _, weight := range b.Weights {
		if weight != b.Weights[0] {
			return
		}
	}
	b.Weight, b.Weights = b.Weights[0], b.Weights[:0]
}

func watermarkOf(b *batch.Batch, row int32) batch.Time {
	if len(b.Watermarks) == 0 {
		return batch.MinTime
	}
	return b.Watermarks[row]
}

// hull returns the least span that holds both. A zero span holds nothing.
func hull(a, b batch.Span) batch.Span {
	if a.IsZero() || b.IsZero() {
		return cmp.Or(a, b)
	}
	return batch.Span{Start: min(a.Start, b.Start), End: max(a.End, b.End)}
}

// dropFirst takes constant time. It moves a short list, so that a queue that
// stays short never needs new memory.
func dropFirst[T any](list []T) []T {
	if len(list) <= 16 {
		return list[:copy(list, list[1:])]
	}
	return list[1:]
}
