// Package decode turns CSV, JSON and plain text, as people really save them,
// into columns.
//
// A Stream finds out how its input is written from a bounded sample, and then
// cuts it into Chunks of whole rows, in order. A Decoder converts only the rows
// and columns that it is asked for, yet checks the syntax of each such row to
// its end. What cannot be read, or can be read in two ways, is a Fault that
// harms no other row.
//
// A Stream, a Decoder and an Inference each belong to one goroutine at a time.
// Any number of decoders may read a chunk that nobody is writing.
package decode

import (
	"time"

	"golang.org/x/text/encoding"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
)

// The limits on input.
const (
	// MaxRowBytes is the length of the longest row.
	MaxRowBytes = 8 << 20
	// MaxDepth is how deep the arrays and objects of a JSON value may nest.
	MaxDepth = 128
	// MaxColumns is the most columns, or fields of one object, that are inferred.
	MaxColumns = 4096

	sampleBytes = 128 << 10
	sampleRows  = 2048
	chunkBytes  = 256 << 10
)

// Format is a way to write rows.
type Format uint8

// The formats. ByExtension falls back on the content.
const (
	ByExtension Format = iota
	JSON
	CSV
	Text
)

// Header says whether CSV has a row of names.
type Header uint8

// The choices of Header. LikelyHeader is one unless the first row is plainly data.
const (
	LikelyHeader Header = iota
	WithHeader
	NoHeader
)

// Spec is what a table says about its input. Zero values are detected.
type Spec struct {
	Format  Format
	Columns []batch.Column
	// Inferred says that the user did not declare Columns.
	Inferred bool
	Encoding encoding.Encoding
	// SkipLines is how many lines to pass over before anything is detected.
	SkipLines int

	Header    Header
	Delimiter byte
	// Decimal is '.' or ','.
	Decimal byte
	// NullText, if not empty, is the only unquoted CSV text that is NULL in a VARCHAR.
	NullText string

	TimePattern *format.TimePattern
	Zone        *time.Location
	// TimeColumn is known to hold times, which helps inference.
	TimeColumn string
}

// layout is how one file is written. It never changes once rows are framed.
type layout struct {
	name   string
	spec   *Spec
	format Format
	// document says that JSON rows are not one to a line.
	document  bool
	delimiter byte
	// fields holds the column of each CSV field, or -1.
	fields []int
	// columns holds how each of the table's columns is written.
	columns []convention
}

// convention is how one column's values are written.
type convention struct {
	batch.Column
	mark  decimalMark
	times format.TimeParser
	// serial says that the numbers of a TIMESTAMP may be a spreadsheet's days.
	serial bool
	// digits is the pattern in times, if that was detected.
	digits string
}
