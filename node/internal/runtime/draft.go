package runtime

import (
	"slices"
	"sync"

	"github.com/weir-stream/weir/internal/batch"
)

// draft is room to write a checkpoint in. Estimates of a record's size are generous,
// and clearing that much anew for each costs more than a copy of what was written.
type draft struct {
	room []byte
	// neededAt is when a good part of it was last asked for.
	neededAt batch.Time
}

var drafts = sync.Pool{New: func() any { return new(draft) }}

// begin returns an empty record with room for so many bytes. It gives up room that has long been far too much.
func (d *draft) begin(bytes int, at batch.Time) []byte {
	const goodPart, patience = 4, 10 * batch.Second
	if goodPart*bytes >= cap(d.room) {
		d.neededAt = at
	} else if between(d.neededAt, at) > patience {
		d.room, d.neededAt = nil, at
	}
	return slices.Grow(d.room[:0], bytes)
}

// finish returns the record to keep. One that fills its room takes that with it.
func (d *draft) finish(record []byte) []byte {
	if d.room = nil; 2*len(record) >= cap(record) {
		return record
	}
	d.room = record
	return slices.Clone(record)
}
