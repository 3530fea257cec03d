package decode

import (
	"slices"

	"github.com/weir-stream/weir/internal/batch"
)

const (
	// tileRows is how many rows are split before their values are converted,
	// few enough for their text to stay in the processor's cache.
	tileRows = 128
	// unusedSlot takes the cells of fields that nobody wants, which saves a branch.
	unusedSlot = 0
)

// Decoder converts rows into columns. Its zero value is ready to use.
type Decoder struct {
	layout *layout
	chunk  *Chunk
	text   string
	rows   []int32

	// slots holds each column's place among the stride cells of a row.
	slots  []int32
	stride int
	// tile holds the rows from first on, and cells their values. An empty cell is NULL.
	tile     []span
	gathered []span
	first    int
	cells    []span

	fieldSlots []int32
	fields     []span

	index    *columnIndex
	template template
	members  []member
	exact    []bool

	dates   []dateCache
	scratch []byte
	// arena holds the texts that had to be unescaped.
	arena  []byte
	faults []Fault
}

// Decode resets and fills into[c] for each column c where it is not nil, with
// one value for each of rows: ascending indexes into the chunk, or nil for all.
// Texts and the faults, which ascend by row, are valid until the chunk or the
// decoder is next used. A faulty value is NULL.
func (d *Decoder) Decode(chunk *Chunk, rows []int32, into []*batch.Vector) []Fault {
	count := len(rows)
	if rows == nil {
		count = chunk.Rows()
	}
	d.prepare(chunk.layout, into)
	d.chunk, d.text, d.rows, d.arena, d.faults = chunk, chunk.text(), rows, d.arena[:0], d.faults[:0]
	for c, v := range into {
		if v != nil {
			v.Reset(d.layout.columns[c].Type, count)
		}
	}
	for d.first = 0; d.first < count; d.first += tileRows {
		d.split(min(d.first+tileRows, count))
		for c, v := range into {
			if v != nil {
				d.convert(c, v)
			}
		}
	}
	slices.SortStableFunc(d.faults, func(a, b Fault) int { return a.Row - b.Row })
	return d.faults
}

// prepare gives each wanted column a slot, unless that is already done.
func (d *Decoder) prepare(l *layout, into []*batch.Vector) {
	if d.layout == l && slices.EqualFunc(d.slots[:len(into)], into, func(slot int32, v *batch.Vector) bool {
		return (slot == unusedSlot) == (v == nil)
	}) && d.stride == 1+countWanted(into) {
		return
	}
	if l.format == JSON && (d.index == nil || d.layout.spec != l.spec) {
		d.index = newColumnIndex(l.spec.Columns)
	}
	d.layout, d.stride, d.template.steps = l, 1, d.template.steps[:0]
	d.slots = batch.Resize(d.slots, len(l.columns))
	clear(d.slots)
	for c, v := range into {
		if v != nil {
			d.slots[c] = int32(d.stride)
			d.stride++
		}
	}
	d.fieldSlots = batch.Resize(d.fieldSlots, len(l.fields))
	for f, c := range l.fields {
		if d.fieldSlots[f] = unusedSlot; c >= 0 {
			d.fieldSlots[f] = d.slots[c]
		}
	}
	d.cells, d.exact = batch.Resize(d.cells, tileRows*d.stride), batch.Resize(d.exact, d.stride)
	d.dates = batch.Resize(d.dates, d.stride)
}

func countWanted(into []*batch.Vector) (n int) {
	for _, v := range into {
		if v != nil {
			n++
		}
	}
	return n
}

// split finds the cells of the rows from first up to end.
func (d *Decoder) split(end int) {
	if d.rows == nil {
		d.tile = d.chunk.rows[d.first:end]
	} else {
		d.gathered = batch.Gather(d.gathered, d.chunk.rows, d.rows[d.first:end])
		d.tile = d.gathered
	}
	clear(d.cells[:len(d.tile)*d.stride])
	switch {
	case d.chunk.overlong:
		d.failRow(0, errOverlong)
	case d.layout.format == JSON:
		d.splitJSON()
	case d.layout.format == CSV:
		d.splitCSV()
	default:
		for i, row := range d.tile {
			d.cells[i*d.stride+int(d.fieldSlots[0])] = row
		}
	}
}

// failRow reports the tile's i-th row, and makes all its values NULL.
func (d *Decoder) failRow(i int, cause error) {
	clear(d.cells[i*d.stride:][:d.stride])
	d.fail(i, -1, d.text[d.tile[i].start:d.tile[i].end], cause)
}

func (d *Decoder) fail(i, column int, value string, cause error) {
	row := d.first + i
	if d.rows != nil {
		row = int(d.rows[row])
	}
	err := &faultError{layout: d.layout, line: d.chunk.line(row), column: column, cause: cause}
	err.length = copy(err.value[:], value)
	d.faults = append(d.faults, Fault{Row: d.first + i, Column: column, Err: err})
}

// Lines decodes JSON Lines that are made in memory, and so need no sample.
type Lines struct {
	chunk   Chunk
	decoder Decoder
}

// NewLines returns a decoder of rows with the given columns. Name is for messages.
func NewLines(name string, columns []batch.Column) *Lines {
	l := &layout{name: name, spec: &Spec{Format: JSON, Columns: columns}, format: JSON}
	for _, column := range columns {
		l.columns = append(l.columns, convention{Column: column, mark: pointMark})
	}
	return &Lines{chunk: Chunk{layout: l}}
}

// Decode is Decoder.Decode for all the rows that write appends.
func (l *Lines) Decode(write func(to []byte) []byte, into []*batch.Vector) []Fault {
	l.chunk.data = write(l.chunk.data[:0])
	frame(&l.chunk, 1, batch.MaxRows, true)
	return l.decoder.Decode(&l.chunk, nil, into)
}
