package accum

import (
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/exec/state"
	"github.com/weir-stream/weir/sic"
)

// margin carries the variance terms of a call, so that only the queries that
// ask for MARGIN pay for them.
type margin struct {
	cells[sic.Estimator]
	kind interval
	// nullIfEmpty says that the value itself is NULL for a group with no rows.
	nullIfEmpty bool
}

// bounder is an accumulator of margins.
type bounder interface {
	// bound writes the margins. Shed says that rows of some group were shed.
	bound(ids []int32, out *batch.Vector, shed bool)
}

// interval says what can be said of an aggregate's error.
type interval uint8

const (
	never interval = iota
	onlyIfExact
	ofCount
	ofSum
	ofMean
)

func newMargin(p *plan.AggregateCall, sampling Sampling) *margin {
	m := &margin{nullIfEmpty: p.Func != "count" && p.Func != "count_kept"}
	switch p.Func {
	case "count":
		m.kind = ofCount
	case "sum":
		m.kind = ofSum
	case "avg":
		m.kind = ofMean
	case "count_kept", "var_pop", "var_samp", "stddev_pop", "stddev_samp", "covar_pop", "covar_samp", "corr":
		m.kind = onlyIfExact
	}
	if p.Distinct || sampling == Estimated {
		m.kind = never
	} else if sampling == Clustered {
		m.kind = min(m.kind, onlyIfExact)
	}
	return m
}

func (*margin) layout() []batch.Type {
	return []batch.Type{batch.Int, batch.Float, batch.Float, batch.Float, batch.Float, batch.Float, batch.Float, batch.Float}
}

func (m *margin) add(ids []int32, args []state.Operand, weight float64) {
	switch of := m.of; {
	case m.kind < ofSum:
		for _, id := range ids {
			of[id].Add(0, weight)
		}
	case args[0].Type == batch.Float:
		values, rows := args[0].Floats, args[0].Rows[:len(ids)]
		for i, id := range ids {
			of[id].Add(values[rows[i]], weight)
		}
	default:
		values, rows := args[0].Ints, args[0].Rows[:len(ids)]
		for i, id := range ids {
			of[id].Add(float64(values[rows[i]]), weight)
		}
	}
}

func (m *margin) merge(into []int32, other accumulator, from []int32) {
	source := other.(*margin).of
	for i, id := range into {
		m.of[id].Merge(source[from[i]])
	}
}

func (m *margin) save(ids []int32, c []*batch.Vector) error {
	for i, id := range ids {
		e := &m.of[id]
		c[0].Ints[i], c[1].Floats[i], c[2].Floats[i] = e.Kept, e.Count, e.Sum
		c[3].Floats[i], c[4].Floats[i], c[5].Floats[i] = e.CountVariance, e.SumVariance, e.Covariance
		c[6].Floats[i], c[7].Floats[i] = e.Risk, e.RiskSquares
	}
	return nil
}

func (m *margin) load(ids []int32, c []*batch.Vector, rows []int32) error {
	for i, id := range ids {
		row := rows[i]
		e := sic.Estimator{
			Kept: c[0].Ints[row], Count: c[1].Floats[row], Sum: c[2].Floats[row],
			CountVariance: c[3].Floats[row], SumVariance: c[4].Floats[row], Covariance: c[5].Floats[row],
			Risk: c[6].Floats[row], RiskSquares: c[7].Floats[row],
		}
		if e.Kept < 0 || !plausible(e.Count) || e.CountVariance < 0 || e.SumVariance < 0 {
			return errBadState
		}
		m.of[id].Merge(e)
	}
	return nil
}

func (m *margin) result(ids []int32, out *batch.Vector) error {
	m.bound(ids, out, false)
	return nil
}

func (m *margin) bound(ids []int32, out *batch.Vector, shed bool) {
	for i, id := range ids {
		m.write(out, i, &m.of[id], m.of[id].Kept, shed)
	}
}

// write gives the margin of e, whose variance comes from so many rows or keys.
func (m *margin) write(out *batch.Vector, i int, e *sic.Estimator, units int64, shed bool) {
	ok := false
	switch {
	case m.kind == never || e.Kept == 0 && m.nullIfEmpty:
	case !shed && e.CountVariance == 0:
		out.Floats[i], ok = 0, true
	case m.kind == ofCount:
		out.Floats[i], ok = e.CountMargin(units)
	case m.kind == ofSum:
		out.Floats[i], ok = e.SumMargin(units)
	case m.kind == ofMean:
		out.Floats[i], ok = e.MeanMargin(units)
	}
	if !ok {
		out.SetNull(i)
	}
}
