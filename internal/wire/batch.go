package wire

import (
	"math"
	"unsafe"

	"github.com/weir-stream/weir/internal/batch"
)

// AppendBatch appends the selected rows of b.
func AppendBatch(to []byte, b *batch.Batch) []byte {
	n := b.Len()
	to = AppendUint(to, uint64(n))
	to = AppendInt(AppendInt(to, int64(b.Span.Start)), int64(b.Span.End))
	to = AppendFloat(to, b.Weight)
	if to = AppendBool(to, len(b.Weights) > 0); len(b.Weights) > 0 {
		for i := range n {
			to = AppendFloat(to, b.Weights[b.Row(i)])
		}
	}
	if to = AppendBool(to, len(b.Watermarks) > 0); len(b.Watermarks) > 0 {
		var last batch.Time
		for i := range n {
			watermark := b.Watermarks[b.Row(i)]
			to, last = AppendInt(to, int64(watermark-last)), watermark
		}
	}
	to = AppendUint(to, uint64(len(b.Columns)))
	for _, v := range b.Columns {
		to = appendVector(to, b, v)
	}
	return to
}

func appendVector(to []byte, b *batch.Batch, v *batch.Vector) []byte {
	n := b.Len()
	to = AppendBool(append(to, byte(v.Type)), v.HasNulls())
	if v.HasNulls() {
		for i := range n {
			to = AppendBool(to, v.Nulls[b.Row(i)])
		}
	}
	// The value under a NULL is left over from other rows, and must not travel.
	var last int64
	for i := range n {
		switch row := b.Row(i); {
		case v.IsNull(row):
		case v.Type == batch.Float:
			to = AppendFloat(to, v.Floats[row])
		case v.Type.InTexts():
			to = AppendText(to, v.Texts[row])
		default:
			to, last = AppendInt(to, v.Ints[row]-last), v.Ints[row]
		}
	}
	return to
}

// Batch reads a batch into b, whose columns give the types that it must have.
// Its texts point into the reader's bytes.
func (r *Reader) Batch(b *batch.Batch) {
	rows := r.Uint()
	if rows == 0 || rows > batch.MaxRows {
		r.Fail()
		return
	}
	b.Rows, b.Selection = int(rows), nil
	b.Span = batch.Span{Start: batch.Time(r.Int()), End: batch.Time(r.Int())}
	b.Weight = r.weight()
	b.Weights, b.Watermarks = b.Weights[:0], b.Watermarks[:0]
	if r.Bool() {
		for i := 0; i < b.Rows && r.err == nil; i++ {
			b.Weights = append(b.Weights, r.weight())
		}
	}
	if r.Bool() {
		var last batch.Time
		for i := 0; i < b.Rows && r.err == nil; i++ {
			last += batch.Time(r.Int())
			b.Watermarks = append(b.Watermarks, last)
		}
	}
	if r.Uint() != uint64(len(b.Columns)) {
		r.Fail()
	}
	for _, v := range b.Columns {
		if r.Byte() != byte(v.Type) || r.Len() < b.Rows {
			r.Fail()
			return
		}
		r.vector(v, b.Rows)
	}
}

func (r *Reader) weight() float64 {
	w := r.Float()
	if !(w >= 1) || math.IsInf(w, 0) {
		r.Fail()
	}
	return w
}

func (r *Reader) vector(v *batch.Vector, rows int) {
	v.Reset(v.Type, rows)
	if r.Bool() {
		for i, null := range r.Take(rows) {
			if null != 0 {
				v.SetNull(i)
			}
		}
	}
	switch {
	case v.Type == batch.Float:
		for i := range rows {
			if !v.IsNull(i) {
				v.Floats[i] = r.Float()
			}
		}
	case v.Type.InTexts():
		for i := range rows {
			var text []byte
			if !v.IsNull(i) {
				text = r.Take(r.Count())
			}
			v.Texts[i] = unsafe.String(unsafe.SliceData(text), len(text))
		}
	default:
		var last int64
		for i := range rows {
			if !v.IsNull(i) {
				last += r.Int()
			}
			v.Ints[i] = last
		}
	}
}
