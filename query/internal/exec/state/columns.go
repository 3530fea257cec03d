package state

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
)

// A stored column starts with a byte of these flags. With withNulls, a bit for
// each value follows, the lowest first. Then come the values, zero or empty where
// NULL: texts as a length and bytes, floats as eight bytes unless asIntegers, and
// integers as their least, a width, and in that many bytes how far above it each is.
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
		to = appendInts(to, v.Ints)
	case toIntegers(v):
		to[flags] |= asIntegers
		to = appendInts(to, v.Ints)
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

func appendInts(to []byte, values []int64) []byte {
	least, most := values[0], values[0]
	for _, value := range values {
		least, most = min(least, value), max(most, value)
	}
	width := (bits.Len64(uint64(most-least)) + 7) / 8
	to = append(wire.AppendInt(to, least), byte(width))
	if width == 0 {
		return to
	}
	// Each value is written as eight bytes, of which the next overwrites the spare ones.
	at := len(to)
	to = slices.Grow(to, len(values)*width+8)[:at+len(values)*width+8]
	for _, value := range values {
		binary.LittleEndian.PutUint64(to[at:], uint64(value-least))
		at += width
	}
	return to[:at]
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
		readInts(r, v.Ints)
	case flags&asIntegers != 0:
		v.Ints = batch.Resize(v.Ints, n)
		readInts(r, v.Ints)
		for i, whole := range v.Ints {
			v.Floats[i] = float64(whole)
		}
	default:
		for i := range v.Floats {
			v.Floats[i] = r.Float()
		}
	}
}

func readInts(r *wire.Reader, values []int64) {
	least, width := r.Int(), int(r.Byte())
	if width > 8 {
		r.Fail()
	}
	rest := r.Take(len(values) * width)
	if len(rest) == 0 {
		for i := range values {
			values[i] = least
		}
		return
	}
	mask := uint64(1)<<(8*width) - 1
	for i := range values {
		var word [8]byte
		if len(rest) >= 8 {
			word = [8]byte(rest)
		} else {
			copy(word[:], rest)
		}
		values[i], rest = least+int64(binary.LittleEndian.Uint64(word[:])&mask), rest[width:]
	}
}
