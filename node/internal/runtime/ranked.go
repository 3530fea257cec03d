package runtime

import (
	"unsafe"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shed"
)

// rankedRows is a copy of a lane's rows in order of their rank, so that each
// smaller sample is a prefix of it. Cursors then read memory in order, where
// each would otherwise pick its rows from all over the block.
type rankedRows struct {
	// rate is the highest that the copy covers, or 0 if there is no copy.
	rate    shed.Rate
	vectors []batch.Vector
	text    []byte
}

// takesPrefix reports whether a cursor could read its sample from a ranked copy.
func (c *Cursor) takesPrefix(most shed.Rate) bool {
	scan := &c.spec.Fragment.Scan
	return scan.Unordered && !scan.Keyed && c.rate > 0 && c.rate < most
}

// rank makes the copy, if enough cursors would gain from it and no row needs a decision of its own.
func (l *lane) rank(most shed.Rate) {
	const leastCursors = 4
	r := &l.ranked
	r.rate = 0
	if l.block.CanWait || l.rows == 0 || len(l.faults) > 0 {
		return
	}
	for column, clock := range l.feed.clocks {
		if clock != nil && len(l.readings[column].watermarks) > 0 {
			return
		}
	}
	var rate shed.Rate
	cursors := 0
	for _, c := range l.feed.cursors {
		if c.takesPrefix(most) {
			rate, cursors = max(rate, c.rate), cursors+1
		}
	}
	if cursors < leastCursors {
		return
	}
	order := l.sampler.Select(rate, false)
	r.rate, r.vectors, r.text = rate, batch.Resize(r.vectors, len(l.vectors)), r.text[:0]
	for column, v := range l.vectors {
		if v == nil {
			continue
		}
		r.vectors[column].Gather(v, order)
		if v.Type.InTexts() {
			r.pack(&r.vectors[column])
		}
	}
}

// pack moves a column's texts next to each other.
func (r *rankedRows) pack(v *batch.Vector) {
	for i, text := range v.Texts {
		if v.IsNull(i) || text == "" {
			continue
		}
		start := len(r.text)
		r.text = append(r.text, text...)
		v.Texts[i] = unsafe.String(&r.text[start], len(text))
	}
}

// prefix makes into the first n values of a column.
func (r *rankedRows) prefix(column, n int, into *batch.Vector) *batch.Vector {
	v := &r.vectors[column]
	*into = batch.Vector{Type: v.Type, Nulls: v.Nulls[:min(n, len(v.Nulls))]}
	switch {
	case v.Type == batch.Float:
		into.Floats = v.Floats[:n]
	case v.Type.InTexts():
		into.Texts = v.Texts[:n]
	default:
		into.Ints = v.Ints[:n]
	}
	return into
}
