package format

import (
	"io"
	"math"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/batch"
)

const (
	// tableSample is the most rows that a table holds back to size its columns.
	tableSample = 1000
	// widestColumn bounds padding. A longer cell is shown whole, and shifts only its own row.
	widestColumn = 60
	// tableDigits is how many significant digits of a fraction a table shows.
	tableDigits = 6
)

// tableWriter sizes its columns by the rows before the first Flush. From then
// on they only grow, and only when a cell does not fit.
type tableWriter struct {
	output
	columns []batch.Column
	widths  []int
	header  bool // still to be written
	sites   siteNames
	// cells holds the text of the rows held back, and ends where each cell ends.
	cells []byte
	ends  []int
}

func newTableWriter(to io.Writer, columns []batch.Column, options WriterOptions) *tableWriter {
	w := &tableWriter{output: output{to: to}, columns: columns, widths: make([]int, len(columns)), header: !options.NoHeader}
	if w.header {
		for c, column := range columns {
			w.endCell(c, appendPrintable(w.cells, column.Name))
		}
	}
	return w
}

func (w *tableWriter) Write(b *batch.Batch) error {
	for i := range b.Len() {
		row := b.Row(i)
		for c, column := range w.columns {
			to := w.cells
			switch v := b.Columns[c]; {
			case listsSites(column):
				if !isNull(v, row) {
					to = appendPrintable(to, w.sites.of(v.Texts[row]))
				}
			case isNull(v, row):
				to = append(to, "NULL"...)
			case v.Type.InTexts():
				to = appendPrintable(to, v.Texts[row])
			case v.Type == batch.Float:
				to = appendRounded(to, v.Floats[row])
			default:
				to = appendScalar(to, v, row)
			}
			w.endCell(c, to)
		}
		if len(w.ends) >= tableSample*len(w.columns) || len(w.cells) > 16*outputSize {
			w.layOut()
		}
	}
	return w.err
}

func (w *tableWriter) endCell(column int, cells []byte) {
	w.widths[column] = max(w.widths[column], min(TextWidth(view(cells[len(w.cells):])), widestColumn))
	w.cells, w.ends = cells, append(w.ends, len(cells))
}

// Flush holds the header back until there is a row to size it by.
func (w *tableWriter) Flush() error {
	if !w.header || len(w.ends) > len(w.columns) {
		w.layOut()
	}
	return w.output.Flush()
}

func (w *tableWriter) layOut() {
	start, owed := 0, 0
	for i, end := range w.ends {
		c := i % len(w.columns)
		cell := w.cells[start:end]
		padding := max(0, w.widths[c]-TextWidth(view(cell)))
		if w.columns[c].Type.Numeric() {
			owed, padding = owed+padding, 0
		}
		if len(cell) > 0 {
			w.pending, owed = append(appendRepeated(w.pending, ' ', owed), cell...), 0
		}
		start, owed = end, owed+padding+2
		if c == len(w.columns)-1 {
			owed = 0
			w.endLine()
		}
	}
	w.cells, w.ends = w.cells[:0], w.ends[:0]
}

func (w *tableWriter) endLine() {
	if w.header {
		w.header = false
		w.pending = append(w.pending, '\n')
		for c, n := range w.widths {
			w.pending = appendRepeated(appendRepeated(w.pending, ' ', min(c, 1)*2), '-', n)
		}
	}
	w.err = w.endRow(w.pending)
}

func appendRepeated(to []byte, b byte, n int) []byte {
	for range n {
		to = append(to, b)
	}
	return to
}

// appendRounded keeps every digit before the point, and at least two after it.
func appendRounded(to []byte, f float64) []byte {
	size := math.Abs(f)
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0) || f == 0:
		return appendFloat(to, f)
	case size < 1e-5 || size >= 1e15:
		return strconv.AppendFloat(to, f, 'g', tableDigits, 64)
	}
	decimals := max(2, tableDigits-1-int(math.Floor(math.Log10(size))))
	to = strconv.AppendFloat(to, f, 'f', decimals, 64)
	for to[len(to)-1] == '0' {
		to = to[:len(to)-1]
	}
	if to[len(to)-1] == '.' {
		to = to[:len(to)-1]
	}
	return to
}

// appendPrintable escapes whatever could act on a terminal or reorder a line.
func appendPrintable(to []byte, text string) []byte {
	for _, r := range text {
		if r >= ' ' && (r < 0x7f || !unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)) {
			to = utf8.AppendRune(to, r)
			continue
		}
		start := len(to)
		to = strconv.AppendQuoteRuneToASCII(to, r)
		to = append(to[:start], to[start+1:len(to)-1]...)
	}
	return to
}
