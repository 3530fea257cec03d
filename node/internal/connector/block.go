package connector

import "github.com/weir-stream/weir/internal/batch"

// Block is a run of at most batch.MaxRows rows, framed but not decoded.
type Block struct {
	// First is the position of the first row in the table, counted from 0.
	First int64
	Rows  int
	// CanWait says that the rows lose nothing by being read later, so that they
	// are never shed: a finite file, a pipe, or what a followed file held at first.
	CanWait bool

	// arrived is when the rows arrived or, if rate is set, when row 0 was due.
	arrived batch.Time
	rate    int64
}

// Arrival returns the _time of the block's i-th row. It never falls.
func (b *Block) Arrival(i int) batch.Time {
	if b.rate == 0 {
		return b.arrived
	}
	position := b.First + int64(i)
	second := int64(batch.Second)
	return b.arrived + batch.Time(position/b.rate*second+position%b.rate*second/b.rate)
}
