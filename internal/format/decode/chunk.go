package decode

import (
	"slices"
	"sort"
	"unsafe"
)

// padding is how many zero bytes follow a chunk's text, so that it can be read a word at a time.
const padding = 64

// span is a part of a chunk's text: a row without its line end, or a value as
// it is written, quotes included.
type span struct{ start, end int32 }

// lineMark gives the line of a row. Rows after it are on the lines that follow.
type lineMark struct {
	row  int
	line int64
}

// Chunk is a run of rows from one file. Its zero value is empty.
type Chunk struct {
	layout *layout
	data   []byte
	rows   []span
	marks  []lineMark
	// quoted says that a CSV row may hold a quote.
	quoted bool
	// overlong says that the only row was dropped for its length.
	overlong bool
}

// Rows returns the number of rows.
func (c *Chunk) Rows() int { return len(c.rows) }

// Size returns the bytes of memory that c holds.
func (c *Chunk) Size() int { return cap(c.data) + 8*cap(c.rows) + 16*cap(c.marks) }

// Reset empties c, and keeps its memory unless an unusually long row grew it.
func (c *Chunk) Reset() {
	if cap(c.data) > 8*chunkBytes {
		c.data = nil
	}
	*c = Chunk{data: c.data[:0], rows: c.rows[:0], marks: c.marks[:0]}
}

// Append copies at most count rows of from, starting with first, and returns
// how many. That is 0 if c is full or holds rows of another file. From may be c.
func (c *Chunk) Append(from *Chunk, first, count int) int {
	if len(c.rows) > 0 && (c.layout != from.layout || c.overlong || from.overlong || len(c.data) >= chunkBytes) {
		return 0
	}
	c.layout, c.quoted, c.overlong = from.layout, c.quoted || from.quoted, from.overlong
	rows := from.rows[first:min(first+count, len(from.rows))]
	m := from.markOf(first)
	c.marks = append(c.marks, lineMark{len(c.rows), from.marks[m].line + int64(first-from.marks[m].row)})
	for m++; m < len(from.marks) && from.marks[m].row < first+len(rows); m++ {
		c.marks = append(c.marks, lineMark{len(c.rows) + from.marks[m].row - first, from.marks[m].line})
	}
	shift := int32(len(c.data)) - rows[0].start
	c.data = append(append(c.data, from.data[rows[0].start:rows[len(rows)-1].end]...), '\n')
	c.pad()
	held := len(c.rows)
	c.rows = slices.Grow(c.rows, len(rows))[:held+len(rows)]
	added := c.rows[held:][:len(rows)]
	for i, row := range rows {
		added[i] = span{row.start + shift, row.end + shift}
	}
	return len(rows)
}

func (c *Chunk) pad() {
	c.data = slices.Grow(c.data, padding)
	*(*[padding]byte)(c.data[len(c.data) : len(c.data)+padding]) = [padding]byte{}
}

// text returns the data and its padding, without copying.
func (c *Chunk) text() string { return view(c.data[:len(c.data)+padding]) }

func (c *Chunk) markOf(row int) int {
	if len(c.marks) == 1 {
		return 0
	}
	return sort.Search(len(c.marks), func(m int) bool { return c.marks[m].row > row }) - 1
}

func (c *Chunk) line(row int) int64 {
	mark := c.marks[c.markOf(row)]
	return mark.line + int64(row-mark.row)
}

// view returns b as a string that is valid until b changes.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Masks that repeat a byte through a word.
const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
)

// word returns the eight bytes at i, the first of them lowest.
func word(text string, i int) uint64 {
	b := text[i : i+8]
	return uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
		uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
}

// zeroBytes sets the high bit of exactly those bytes of w that are zero.
func zeroBytes(w uint64) uint64 { return ^((w&^highs + 0x7f*ones) | w) & highs }
