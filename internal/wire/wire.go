// Package wire encodes the values and batches that cross edges and links.
//
// Numbers are little-endian or varints. A Reader trusts nothing: it never
// panics, and allocates no more than a small multiple of its input, or one batch.
package wire

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrMalformed is the error for bytes that no writer of this version produces.
var ErrMalformed = errors.New("malformed message")

// AppendUint appends an unsigned varint.
func AppendUint(to []byte, v uint64) []byte { return binary.AppendUvarint(to, v) }

// AppendInt appends a signed varint.
func AppendInt(to []byte, v int64) []byte { return binary.AppendVarint(to, v) }

// AppendFloat appends eight bytes.
func AppendFloat(to []byte, v float64) []byte {
	return binary.LittleEndian.AppendUint64(to, math.Float64bits(v))
}

// AppendBool appends one byte.
func AppendBool(to []byte, v bool) []byte {
	if v {
		return append(to, 1)
	}
	return append(to, 0)
}

// AppendText appends a length and the bytes of v.
func AppendText(to []byte, v string) []byte {
	return append(AppendUint(to, uint64(len(v))), v...)
}

// Reader reads what the Append functions wrote. After its first error it
// returns zeros, so that a caller checks Err once, at the end.
type Reader struct {
	rest []byte
	err  error
}

// NewReader returns a reader of data, which it does not copy.
func NewReader(data []byte) *Reader { return &Reader{rest: data} }

// Err returns the first error.
func (r *Reader) Err() error { return r.err }

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.rest, r.err = nil, ErrMalformed }

// Len returns the number of unread bytes.
func (r *Reader) Len() int { return len(r.rest) }

// Take returns the next n bytes, or nil if there are fewer.
func (r *Reader) Take(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.Fail()
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Take(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

// Bool reads one byte.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		v := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Count reads the number of items that follow, each of at least one byte.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Float reads eight bytes.
func (r *Reader) Float() float64 {
	if b := r.Take(8); len(b) == 8 {
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	return 0
}

// Text reads a copy of what AppendText wrote.
func (r *Reader) Text() string { return string(r.Take(r.Count())) }
