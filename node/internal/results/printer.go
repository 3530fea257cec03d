package results

import (
	"io"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
)

// The columns that follow a query's own.
var (
	sicColumn     = batch.Column{Name: "_sic", Type: batch.Float}
	missingColumn = batch.Column{Name: "_missing", Type: batch.JSON}
	seqColumn     = batch.Column{Name: "_seq", Type: batch.Int}
)

// Columns returns a query's columns as the runtime writes them: with _sic and _missing.
func Columns(selected []batch.Column) []batch.Column {
	return append(selected[:len(selected):len(selected)], sicColumn, missingColumn)
}

// Shape picks the columns that a reader sees, from those of Columns.
type Shape struct {
	Columns []batch.Column
	picks   []int
	shaped  batch.Batch
}

// NewShape keeps the query's own columns, and _sic and _missing if asked for and
// not selected already.
func NewShape(columns []batch.Column, withSIC, withMissing bool) *Shape {
	own := len(columns) - 2
	s := &Shape{}
	for i, column := range columns {
		wanted := i < own || i == own && withSIC || i > own && withMissing
		if wanted && (i < own || batch.FindColumn(columns[:own], column.Name) < 0) {
			s.Columns, s.picks = append(s.Columns, column), append(s.picks, i)
		}
	}
	return s
}

// Apply returns b with the shape's columns. It is valid until the next call.
func (s *Shape) Apply(b *batch.Batch) *batch.Batch {
	columns := s.shaped.Columns[:0]
	for _, i := range s.picks {
		columns = append(columns, b.Columns[i])
	}
	s.shaped = *b
	s.shaped.Columns = columns
	return &s.shaped
}

// Printer writes results for a person or a script.
type Printer struct {
	shape  *Shape
	writer format.Writer
	seq    batch.Vector
}

// NewPrinter prints rows that have the columns of Columns. If numbered, rows get
// _seq, and must be given to WriteNumbered.
func NewPrinter(w io.Writer, style format.Style, options format.WriterOptions, columns []batch.Column, numbered bool) *Printer {
	// Only results from a node can lack a site, and CSV has no way to leave a column out.
	shape := NewShape(columns, true, numbered && style != format.CSV)
	printed := shape.Columns
	if numbered {
		printed = append(printed[:len(printed):len(printed)], seqColumn)
	}
	return &Printer{shape: shape, writer: format.NewWriter(w, style, printed, options)}
}

func (p *Printer) Write(b *batch.Batch) error { return p.writer.Write(p.shape.Apply(b)) }

// WriteNumbered writes b, whose row 0 has the number first.
func (p *Printer) WriteNumbered(b *batch.Batch, first int64) error {
	p.seq.Reset(batch.Int, b.Rows)
	for i := range p.seq.Ints {
		p.seq.Ints[i] = first + int64(i)
	}
	shaped := p.shape.Apply(b)
	shaped.Columns = append(shaped.Columns, &p.seq)
	return p.writer.Write(shaped)
}

// Flush writes out what is buffered.
func (p *Printer) Flush() error { return p.writer.Flush() }
