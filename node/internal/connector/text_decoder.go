package connector

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
)

// textDecoder decodes the blocks of every table that is read from text.
type textDecoder struct {
	// decoders has one for each part, since a part's texts may point into it.
	decoders []*decode.Decoder
	faults   []Fault

	// The rest is for one part at a time.
	rows    []int32
	vectors []batch.Vector
	into    []*batch.Vector
}

func (d *textDecoder) decoder(i int) *decode.Decoder {
	for len(d.decoders) <= i {
		d.decoders = append(d.decoders, new(decode.Decoder))
	}
	return d.decoders[i]
}

func (d *textDecoder) Decode(block *Block, rows []int32, into []*batch.Vector) []Fault {
	if len(block.parts) == 0 {
		d.faults = convertFaults(d.faults, d.decoder(0).Decode(&block.chunk, rows, into))
		return d.faults
	}
	d.faults, d.vectors, d.into = d.faults[:0], batch.Resize(d.vectors, len(into)), batch.Resize(d.into, len(into))
	for c, v := range into {
		if d.into[c] = nil; v != nil {
			d.into[c] = &d.vectors[c]
		}
	}
	start, done := 0, 0
	for i, p := range block.parts {
		count, _ := slices.BinarySearch(rows[done:], int32(start+p.rows))
		// It is never nil, which would mean all rows.
		d.rows = batch.Resize(d.rows, count+1)[:count]
		for j := range d.rows {
			d.rows[j] = rows[done+j] + int32(p.first-start)
		}
		for _, fault := range d.decoder(i).Decode(p.chunk, d.rows, d.into) {
			fault.Row += done
			d.faults = append(d.faults, Fault(fault))
		}
		for c, v := range into {
			if v == nil {
				continue
			}
			if i == 0 {
				v.Reset(d.into[c].Type, len(rows))
			}
			copyInto(v, done, d.into[c])
		}
		start, done = start+p.rows, done+count
	}
	return d.faults
}

func copyInto(v *batch.Vector, at int, from *batch.Vector) {
	switch {
	case len(from.Ints) > 0:
		copy(v.Ints[at:], from.Ints)
	case len(from.Floats) > 0:
		copy(v.Floats[at:], from.Floats)
	case len(from.Texts) > 0:
		copy(v.Texts[at:], from.Texts)
	}
	for i, null := range from.Nulls {
		if null {
			v.SetNull(at + i)
		}
	}
}

func convertFaults(into []Fault, faults []decode.Fault) []Fault {
	into = into[:0]
	for _, fault := range faults {
		into = append(into, Fault(fault))
	}
	return into
}
