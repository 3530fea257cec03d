package connector

import (
	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
	"github.com/weir-stream/weir/internal/wire"
)

// Generated reports whether the table's blocks hold no text, and so can be packed even if stretched.
func (t *Table) Generated() bool { return t.generator != nil }

// TextBytes returns about what Pack would append.
func (b *Block) TextBytes() int { return b.chunk.TextBytes() }

// Pack appends the block, for another node that has the same definition of its table.
func (b *Block) Pack(to []byte) []byte {
	for _, n := range [...]int64{b.First, int64(b.Rows), int64(b.arrived), b.rate, b.earlier, int64(len(b.runs))} {
		to = wire.AppendUint(to, uint64(n))
	}
	for _, run := range b.runs {
		to = wire.AppendInt(wire.AppendUint(to, uint64(run.end)), int64(run.arrived))
	}
	if to = wire.AppendBool(to, b.CanWait); b.chunk.Rows() > 0 {
		to = b.chunk.Pack(to)
	}
	return to
}

// Unpacker reads a table's packed blocks.
type Unpacker struct {
	table  *Table
	chunks decode.Unpacker
}

// NewUnpacker returns an unpacker for one goroutine at a time.
func (t *Table) NewUnpacker() *Unpacker { return &Unpacker{t, decode.Unpacker{Spec: &t.spec}} }

// Unpack replaces a block, and fails r if it is not one of the table's.
func (u *Unpacker) Unpack(r *wire.Reader, into *Block) {
	first, rows := int64(r.Uint()), r.Uint()
	into.First, into.Rows, into.parts = first, int(rows), into.parts[:0]
	into.timing, into.runs = timing{batch.Time(r.Uint()), int64(r.Uint()), int64(r.Uint())}, into.runs[:0]
	for range r.Count() {
		into.runs = append(into.runs, run{int(r.Uint()), batch.Time(r.Int())})
	}
	into.CanWait = r.Bool()
	if !u.table.Generated() {
		u.chunks.Unpack(r, &into.chunk)
	}
	if first < 0 || rows == 0 || rows > batch.MaxRows*mostStretch || !u.table.Generated() && into.chunk.Rows() != into.Rows {
		r.Fail()
	}
}
