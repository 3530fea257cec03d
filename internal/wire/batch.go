package wire

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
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

// present returns the selected rows of v that are not NULL, or nil if that is all its rows.
// The value under a NULL is left over from other rows, and must not travel.
func present(b *batch.Batch, v *batch.Vector) []int32 {
	if !v.HasNulls() {
		return b.Selection
	}
	rows := make([]int32, 0, b.Len())
	for i := range b.Len() {
		if row := b.Row(i); !v.Nulls[row] {
			rows = append(rows, int32(row))
		}
	}
	return rows
}

// How many of a column's values are NULL.
const (
	noNulls byte = iota
	someNulls
	allNulls
)

func appendVector(to []byte, b *batch.Batch, v *batch.Vector) []byte {
	switch to = append(to, byte(v.Type)); {
	case !v.HasNulls():
		to = append(to, noNulls)
	case !slices.Contains(v.Nulls[:b.Rows], false):
		return append(to, allNulls)
	default:
		to = append(to, someNulls)
		for i := range b.Len() {
			to = AppendBool(to, v.Nulls[b.Row(i)])
		}
	}
	rows := present(b, v)
	switch {
	case v.Type == batch.Float:
		to = appendFloats(to, v.Floats[:b.Rows], rows)
	case v.Type.InTexts():
		for value := range valuesAt(v.Texts[:b.Rows], rows) {
			to = AppendText(to, value)
		}
	default:
		to = AppendInts(to, v.Ints[:b.Rows], rows)
	}
	return to
}

func valuesAt[T any](values []T, rows []int32) iter.Seq[T] {
	return func(yield func(T) bool) {
		n := len(rows)
		if rows == nil {
			n = len(values)
		}
		for i := range n {
			if rows != nil {
				i = int(rows[i])
			}
			if !yield(values[i]) {
				return
			}
		}
	}
}

// appendFloats writes a constant column, such as _sic, as one value.
func appendFloats(to []byte, values []float64, rows []int32) []byte {
	var first uint64
	n, constant := 0, true
	for value := range valuesAt(values, rows) {
		if n++; n == 1 {
			first = math.Float64bits(value)
		} else if constant = math.Float64bits(value) == first; !constant {
			break
		}
	}
	if to = AppendBool(to, constant); constant {
		return binary.LittleEndian.AppendUint64(to, first)
	}
	if rows == nil {
		at := len(to)
		to = slices.Grow(to, 8*len(values))[:at+8*len(values)]
		for i, value := range values {
			binary.LittleEndian.PutUint64(to[at+8*i:], math.Float64bits(value))
		}
		return to
	}
	for _, row := range rows {
		to = AppendFloat(to, values[row])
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
		if r.Byte() != byte(v.Type) {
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
	switch r.Byte() {
	case noNulls:
	case someNulls:
		for i, null := range r.Take(rows) {
			if null != 0 {
				v.SetNull(i)
			}
		}
	case allNulls:
		v.Fill(v.Type, batch.Value{Null: true}, rows)
		return
	default:
		r.Fail()
	}
	switch {
	case v.Type == batch.Float:
		r.floats(v)
	case v.Type.InTexts():
		r.texts(v)
	default:
		r.ints(v)
	}
}

// texts keeps its place in a variable of its own, since moving r.rest is a write that the collector sees.
func (r *Reader) texts(v *batch.Vector) {
	rest := r.rest
	for i := range v.Texts {
		if v.IsNull(i) {
			v.Texts[i] = ""
			continue
		}
		length, n := binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n) {
			clear(v.Texts[i:])
			r.Fail()
			return
		}
		text := rest[n : n+int(length)]
		v.Texts[i], rest = unsafe.String(unsafe.SliceData(text), len(text)), rest[n+len(text):]
	}
	r.rest = rest
}

func (r *Reader) floats(v *batch.Vector) {
	if r.Bool() {
		for i, value := 0, r.Float(); i < len(v.Floats); i++ {
			v.Floats[i] = value
		}
		return
	}
	if rest, values := r.rest, v.Floats; !v.HasNulls() && len(rest) >= 8*len(values) {
		for i := range values {
			values[i] = math.Float64frombits(binary.LittleEndian.Uint64(rest[8*i:]))
		}
		r.rest = rest[8*len(values):]
		return
	}
	for i := range v.Floats {
		if !v.IsNull(i) {
			v.Floats[i] = r.Float()
		}
	}
}

func (r *Reader) ints(v *batch.Vector) {
	values, n := v.Ints, len(v.Ints)
	for _, null := range v.Nulls {
		if null {
			n--
		}
	}
	r.Ints(values[:n])
	// Each value moves back to its own row, past the NULLs.
	for i := len(values) - 1; i >= n; i-- {
		if values[i] = 0; !v.Nulls[i] {
			n--
			values[i] = values[n]
		}
	}
}
