package format

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unsafe"

	"github.com/weir-stream/weir/internal/batch"
)

// Style is a way to write results.
type Style uint8

// The styles.
const (
	JSONLines Style = iota
	CSV
	Table
)

// ParseStyle reads the name of a style.
func ParseStyle(name string) (Style, error) {
	switch strings.ToLower(name) {
	case "jsonl", "json", "ndjson":
		return JSONLines, nil
	case "csv":
		return CSV, nil
	case "table":
		return Table, nil
	}
	return 0, fmt.Errorf("unknown format %s; use table, jsonl or csv", Quote(name))
}

// WriterOptions adjusts CSV and tables.
type WriterOptions struct {
	NoHeader bool
	// NoFormulaGuard leaves CSV text that a spreadsheet would run as it is.
	// Otherwise an apostrophe is put before it.
	NoFormulaGuard bool
	// Delimiter separates CSV cells; 0 is a comma.
	Delimiter byte
}

// Writer writes the selected rows of batches. It buffers, and passes on whole
// rows only. After an error it writes no more, and returns that error again.
type Writer interface {
	Write(b *batch.Batch) error
	Flush() error
}

// NewWriter returns a writer of batches that have the given columns.
func NewWriter(w io.Writer, style Style, columns []batch.Column, options WriterOptions) Writer {
	switch style {
	case CSV:
		return newCSVWriter(w, columns, options)
	case Table:
		return newTableWriter(w, columns, options)
	default:
		return newJSONWriter(w, columns)
	}
}

// outputSize is how many bytes a writer gathers before it passes them on.
const outputSize = 64 << 10

type output struct {
	to      io.Writer
	pending []byte
	err     error
}

func (o *output) Flush() error {
	if o.err == nil && len(o.pending) > 0 {
		_, o.err = o.to.Write(o.pending)
	}
	o.pending = o.pending[:0]
	return o.err
}

// endRow takes the pending bytes with one more row appended.
func (o *output) endRow(pending []byte) error {
	pending = append(pending, '\n')
	if o.pending = pending; len(o.pending) >= outputSize {
		return o.Flush()
	}
	return o.err
}

// listsSites reports whether c is the list of sites that a result lacks.
func listsSites(c batch.Column) bool { return c.Name == "_missing" && c.Type == batch.JSON }

// siteNames shows a JSON list of sites as plain names. It remembers the last
// list, since a window's rows all have the same.
type siteNames struct{ list, plain string }

func (s *siteNames) of(list string) string {
	if list != s.list {
		s.list = strings.Clone(list)
		s.plain = s.list
		var names []string
		if json.Unmarshal([]byte(list), &names) == nil {
			s.plain = strings.Join(names, " ")
		}
	}
	return s.plain
}

// appendScalar appends a value that is not text and not NULL.
func appendScalar(to []byte, v *batch.Vector, row int) []byte {
	switch v.Type {
	case batch.Bool:
		return strconv.AppendBool(to, v.Ints[row] != 0)
	case batch.Float:
		return appendFloat(to, v.Floats[row])
	case batch.Timestamp:
		return AppendTime(to, batch.Time(v.Ints[row]))
	case batch.Interval:
		return appendFloat(to, batch.Duration(v.Ints[row]).Seconds())
	default:
		return strconv.AppendInt(to, v.Ints[row], 10)
	}
}

// appendFloat appends the shortest text that reads back as f.
func appendFloat(to []byte, f float64) []byte {
	size := math.Abs(f)
	switch {
	case size < 1e15 && f == float64(int64(f)):
		return strconv.AppendInt(to, int64(f), 10)
	case math.IsInf(f, 1):
		return append(to, "Infinity"...)
	case math.IsInf(f, -1):
		return append(to, "-Infinity"...)
	case size < 1e-6 || size >= 1e18:
		return strconv.AppendFloat(to, f, 'e', -1, 64)
	default:
		return strconv.AppendFloat(to, f, 'f', -1, 64)
	}
}

func isNull(v *batch.Vector, row int) bool { return v.Type == batch.Null || v.IsNull(row) }

// view returns b as a string that is valid until b changes.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
