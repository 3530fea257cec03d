package wire

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// AppendInts appends the values at some rows, or with nil rows all. It writes the least, a
// width, and then in that many bytes how far above the least each one is. A constant column
// thus takes no room, and neither side has a branch that depends on a value.
func AppendInts(to []byte, values []int64, rows []int32) []byte {
	least, most := boundsAt(values, rows)
	width := (bits.Len64(uint64(most-least)) + 7) / 8
	to = append(AppendInt(to, least), byte(width))
	if width == 0 {
		return to
	}
	n := len(rows)
	if rows == nil {
		n = len(values)
	}
	// Each value is written as eight bytes, of which the next overwrites the spare ones.
	at := len(to)
	to = slices.Grow(to, n*width+8)[:at+n*width+8]
	if rows == nil {
		for _, value := range values {
			binary.LittleEndian.PutUint64(to[at:at+8], uint64(value-least))
			at += width
		}
	}
	for _, row := range rows {
		binary.LittleEndian.PutUint64(to[at:at+8], uint64(values[row]-least))
		at += width
	}
	return to[:at]
}

func boundsAt(values []int64, rows []int32) (least, most int64) {
	least, most = math.MaxInt64, math.MinInt64
	if rows == nil {
		for _, value := range values {
			least, most = min(least, value), max(most, value)
		}
	}
	for _, row := range rows {
		least, most = min(least, values[row]), max(most, values[row])
	}
	return least, most
}

// Ints reads what AppendInts wrote of as many values as into holds.
func (r *Reader) Ints(into []int64) {
	least, width := r.Int(), int(r.Byte())
	if width > 8 {
		r.Fail()
	}
	rest := r.Take(len(into) * width)
	if len(rest) == 0 {
		for i := range into {
			into[i] = least
		}
		return
	}
	mask, i := uint64(1)<<(8*width)-1, 0
	for at := 0; at+8 <= len(rest); i, at = i+1, at+width {
		into[i] = least + int64(binary.LittleEndian.Uint64(rest[at:at+8])&mask)
	}
	for ; i < len(into); i++ {
		var word [8]byte
		copy(word[:], rest[i*width:])
		into[i] = least + int64(binary.LittleEndian.Uint64(word[:])&mask)
	}
}
