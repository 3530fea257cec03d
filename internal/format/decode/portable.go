package decode

import (
	"bytes"
	"math"

	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/wire"
)

// TextBytes returns the length of the chunk's text.
func (c *Chunk) TextBytes() int { return len(c.data) }

// Pack appends a chunk with rows, and what was detected of its file, for another node to decode.
func (c *Chunk) Pack(to []byte) []byte {
	to = wire.AppendText(to, view(c.layout.describe(nil)))
	to = wire.AppendText(wire.AppendBool(wire.AppendBool(to, c.quoted), c.overlong), view(c.data))
	to = wire.AppendUint(to, uint64(len(c.rows)))
	var end int32
	for _, row := range c.rows {
		to, end = wire.AppendUint(wire.AppendInt(to, int64(row.start-end)), uint64(row.end-row.start)), row.end
	}
	to = wire.AppendUint(to, uint64(len(c.marks)))
	for _, mark := range c.marks {
		to = wire.AppendInt(wire.AppendUint(to, uint64(mark.row)), mark.line)
	}
	return to
}

func (l *layout) describe(to []byte) []byte {
	to = wire.AppendBool(append(wire.AppendText(to, l.name), byte(l.format), l.delimiter), l.document)
	to = wire.AppendUint(to, uint64(len(l.fields)))
	for _, column := range l.fields {
		to = wire.AppendInt(to, int64(column))
	}
	for _, c := range l.columns {
		to = wire.AppendText(wire.AppendBool(append(to, byte(c.mark), byte(c.times.Order)), c.serial), c.digits)
	}
	return to
}

// Unpacker reads the packed chunks of one table.
type Unpacker struct {
	Spec *Spec
	// The last layout is kept, since a decoder prepares for each that is new to it.
	described []byte
	layout    *layout
}

// Unpack replaces a chunk's rows. It fails r if they are not those of the table.
func (u *Unpacker) Unpack(r *wire.Reader, into *Chunk) {
	into.Reset()
	if described := r.Take(r.Count()); u.layout == nil || !bytes.Equal(described, u.described) {
		if u.described, u.layout = bytes.Clone(described), u.readLayout(wire.NewReader(described)); u.layout == nil {
			r.Fail()
		}
	}
	into.layout, into.quoted, into.overlong = u.layout, r.Bool(), r.Bool()
	into.data = append(into.data, r.Take(r.Count())...)
	into.pad()
	var end int64
	for range r.Count() {
		start := end + r.Int()
		if end = start + int64(min(r.Uint(), math.MaxInt32)); start < 0 || start > end || end > int64(len(into.data)) {
			r.Fail()
			return
		}
		into.rows = append(into.rows, span{int32(start), int32(end)})
	}
	for range r.Count() {
		into.marks = append(into.marks, lineMark{int(min(r.Uint(), math.MaxInt32)), r.Int()})
	}
	if len(into.marks) == 0 || into.marks[0].row != 0 {
		r.Fail()
	}
}

func (u *Unpacker) readLayout(r *wire.Reader) *layout {
	l := &layout{spec: u.Spec, name: r.Text(), format: Format(r.Byte()), delimiter: r.Byte(), document: r.Bool()}
	for range r.Count() {
		column := r.Int()
		if column < -1 || column >= int64(len(u.Spec.Columns)) {
			return nil
		}
		l.fields = append(l.fields, int(column))
	}
	for _, column := range u.Spec.Columns {
		c := convention{Column: column, mark: decimalMark(r.Byte())}
		c.times = format.TimeParser{Zone: u.Spec.Zone, Pattern: u.Spec.TimePattern, Order: format.DateOrder(r.Byte())}
		if c.serial, c.digits = r.Bool(), r.Text(); c.digits != "" {
			var err error
			if c.times.Pattern, err = format.CompileTimePattern(c.digits); err != nil {
				return nil
			}
		}
		l.columns = append(l.columns, c)
	}
	if r.Err() != nil || r.Len() > 0 || l.format < JSON || l.format > Text {
		return nil
	}
	return l
}
