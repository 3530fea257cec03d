package state

import (
	"math"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
)

// A stored column starts with a byte of these flags. With withNulls, a bit for
// each value follows, the lowest first. Then come the values, zero or empty where
// NULL: texts as a length and bytes, floats as eight bytes unless asIntegers, and
// integers as wire.AppendInts writes them.
const (
	withNulls = 1 << iota
	asIntegers
)

// AppendColumn appends v in its stored form, and leaves its values arbitrary.
func AppendColumn(to []byte, v *batch.Vector) []byte {
	flags := len(to)
	to = append(to, 0)
	if v.HasNulls() {
		to[flags] |= withNulls
		to = appendNulls(to, v)
	}
	switch {
	case v.Type.InTexts():
		for _, text := range v.Texts {
			to = wire.AppendText(to, text)
		}
	case v.Type != batch.Float:
		to = wire.AppendInts(to, v.Ints, nil)
	case toIntegers(v):
		to[flags] |= asIntegers
		to = wire.AppendInts(to, v.Ints, nil)
	default:
		for _, x := range v.Floats {
			to = wire.AppendFloat(to, x)
		}
	}
	return to
}

// appendNulls also wipes the values under NULLs, which are left over from other rows.
func appendNulls(to []byte, v *batch.Vector) []byte {
	first := len(to)
	to = Extend(to, first+(len(v.Nulls)+7)/8)
	for i, null := range v.Nulls {
		if !null {
			continue
		}
		to[first+i/8] |= 1 << (i % 8)
		switch {
		case v.Type == batch.Float:
			v.Floats[i] = 0
		case v.Type.InTexts():
			v.Texts[i] = ""
		default:
			v.Ints[i] = 0
		}
	}
	return to
}

// toIntegers copies floats to v.Ints if all are whole, as counts and weights mostly are.
func toIntegers(v *batch.Vector) bool {
	v.Ints = batch.Resize(v.Ints, len(v.Floats))
	ints := v.Ints
	for i, x := range v.Floats {
		ints[i] = int64(x)
		if math.Float64bits(float64(ints[i])) != math.Float64bits(x) {
			return false
		}
	}
	return true
}

// ReadColumn makes v hold n values of type t. Its texts point into the reader's bytes.
func ReadColumn(r *wire.Reader, v *batch.Vector, t batch.Type, n int) {
	v.Reset(t, n)
	flags := r.Byte()
	if flags > withNulls|asIntegers {
		r.Fail()
	}
	if flags&withNulls != 0 {
		nulls := r.Take((n + 7) / 8)
		for i := range min(n, 8*len(nulls)) {
			if nulls[i/8]>>(i%8)&1 == 1 {
				v.SetNull(i)
			}
		}
	}
	switch {
	case t.InTexts():
		for i := range v.Texts {
			v.Texts[i] = View(r.Take(r.Count()))
		}
	case t != batch.Float:
		r.Ints(v.Ints)
	case flags&asIntegers != 0:
		v.Ints = batch.Resize(v.Ints, n)
		r.Ints(v.Ints)
		for i, whole := range v.Ints {
			v.Floats[i] = float64(whole)
		}
	default:
		for i := range v.Floats {
			v.Floats[i] = r.Float()
		}
	}
}
