package format

import (
	"cmp"
	"io"

	"github.com/weir-stream/weir/internal/batch"
)

type csvWriter struct {
	output
	columns   []batch.Column
	guard     bool
	delimiter byte
	sites     siteNames
	scratch   []byte
	// times has each column's last time, which the next row mostly shares.
	times []writtenTime
}

func newCSVWriter(to io.Writer, columns []batch.Column, options WriterOptions) *csvWriter {
	w := &csvWriter{output: output{to: to}, columns: columns, guard: !options.NoFormulaGuard, delimiter: cmp.Or(options.Delimiter, ',')}
	if w.times = make([]writtenTime, len(columns)); !options.NoHeader {
		for i, c := range columns {
			if i > 0 {
				w.pending = append(w.pending, w.delimiter)
			}
			w.pending = w.appendText(w.pending, c.Name, w.guard)
		}
		w.pending = append(w.pending, '\n')
	}
	return w
}

func (w *csvWriter) Write(b *batch.Batch) error {
	for i := range b.Len() {
		row, to := b.Row(i), w.pending
		for c := range w.columns {
			if c > 0 {
				to = append(to, w.delimiter)
			}
			switch v := b.Columns[c]; {
			case isNull(v, row):
			case v.Type == batch.Text:
				to = w.appendText(to, v.Texts[row], w.guard)
			case v.Type == batch.Timestamp:
				// In CSV a time has no quotes.
				quoted := w.times[c].of(v, row)
				to = append(to, quoted[1:len(quoted)-1]...)
			case v.Type != batch.JSON:
				to = appendScalar(to, v, row)
			case listsSites(w.columns[c]):
				to = w.appendText(to, w.sites.of(v.Texts[row]), w.guard)
			default:
				// No JSON value is a formula: at worst it is a negative number.
				w.scratch = appendCompact(w.scratch[:0], v.Texts[row])
				to = w.appendText(to, view(w.scratch), false)
			}
		}
		if err := w.endRow(to); err != nil {
			return err
		}
	}
	return w.err
}

// appendText appends one cell. Empty text is quoted, which tells it from NULL.
func (w *csvWriter) appendText(to []byte, text string, guard bool) []byte {
	guard = guard && isFormula(text)
	if !guard && !needsQuotes(text, w.delimiter) {
		return append(to, text...)
	}
	if to = append(to, '"'); guard {
		to = append(to, '\'')
	}
	for i := range len(text) {
		if to = append(to, text[i]); text[i] == '"' {
			to = append(to, '"')
		}
	}
	return append(to, '"')
}

func needsQuotes(text string, delimiter byte) bool {
	if text == "" || text[0] == ' ' || text[len(text)-1] == ' ' {
		return true
	}
	for i := range len(text) {
		// Spreadsheets in many countries split at semicolons.
		if b := text[i]; b < ' ' || b == '"' || b == ',' || b == ';' || b == delimiter {
			return true
		}
	}
	return false
}

func isFormula(text string) bool {
	for i := range len(text) {
		switch text[i] {
		case '=', '+', '-', '@', '\t', '\r':
			return true
		case ' ', '\n':
		default:
			return false
		}
	}
	return false
}
