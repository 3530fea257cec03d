package connector

import (
	"sort"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
)

// Block is a run of at most batch.MaxRows rows, unless it is stretched, framed but not decoded.
type Block struct {
	// First is the position of the first row in the table, counted from 0.
	First int64
	Rows  int
	// Partition is the index of the one that the rows are from, if the table is partitioned.
	Partition int
	// CanWait says that the rows lose nothing by being read later, so that they
	// are never shed: a finite file, a pipe, or what a followed file held at first.
	CanWait bool
	// Stretch is set by the caller of Next. Above 1, it promises that Decode will be
	// given a list of so few rows that the block may be this many times as long.
	// Then the work for each block does not crowd out that for the rows kept.
	Stretch int
	// Most is set by the caller of Next. Above 0, it is the most rows that the block may have.
	Most int

	timing
	// runs, if there are any, say when the rows arrived instead.
	runs []run
	// chunk holds the rows' text. Generated rows have none.
	chunk decode.Chunk
	// parts, if there are any, hold it instead.
	parts []part
}

// Arrival returns the _time of the block's i-th row. It never falls.
func (b *Block) Arrival(i int) batch.Time {
	if len(b.runs) == 0 {
		return b.of(i)
	}
	return b.runs[sort.Search(len(b.runs)-1, func(r int) bool { return b.runs[r].end > i })].arrived
}

// The limits on a stretched block.
const (
	mostStretch = 32
	mostParts   = 64
)

// longest returns how many rows a paced reader may frame into the block.
func (b *Block) longest(usual int) int {
	return b.limit(usual * min(max(b.Stretch, 1), mostStretch))
}

// part is a run of a stretched block's rows, in a chunk that stays as it is meanwhile.
type part struct {
	chunk       *decode.Chunk
	first, rows int
}

// run is the rows of a block, up to end, that arrived together.
type run struct {
	end     int
	arrived batch.Time
}

// limit returns how many rows the block may have, if its reader allows so many.
func (b *Block) limit(rows int) int {
	if b.Most > 0 {
		return min(rows, b.Most)
	}
	return rows
}

// timing says when a block's rows arrived: all at once or, if rate is set, in
// the second that begins at arrived, after the earlier rows of that second.
type timing struct {
	arrived       batch.Time
	rate, earlier int64
}

func (t timing) of(row int) batch.Time {
	if t.rate == 0 {
		return t.arrived
	}
	return t.arrived + batch.Time((t.earlier+int64(row))*int64(batch.Second)/t.rate)
}

// sequence numbers the blocks of a reader that is not paced.
type sequence struct {
	next    int64
	arrived batch.Time
}

func (s *sequence) stamp(block *Block, rows int, arrived batch.Time, canWait bool) {
	s.arrived = max(s.arrived, arrived)
	block.First, block.Rows, block.CanWait, block.timing = s.next, rows, canWait, timing{arrived: s.arrived}
	block.runs = nil
	s.next += int64(rows)
}

// patient is the part of a Reader whose rows can all wait. They arrive when they are framed.
type patient struct{}

func (patient) Skip(batch.Time) (int64, error) { return 0, nil }

func (patient) Through(now batch.Time) batch.Time { return now }
