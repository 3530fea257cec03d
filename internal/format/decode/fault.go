package decode

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weir-stream/weir/internal/format"
)

// Fault is a row, or one value in it, that could not be read.
type Fault struct {
	// Row is an index into the decoded vectors.
	Row int
	// Column is the table's column, or -1 if the whole row is at fault.
	Column int
	// Err stays valid after the chunk is reused.
	Err error
}

// The causes of faults in rows.
var (
	errOverlong   = fmt.Errorf("the row is longer than the limit of %d MB", MaxRowBytes>>20)
	errTooDeep    = fmt.Errorf("the row nests deeper than the limit of %d levels", MaxDepth)
	errNotJSON    = errors.New("the row is not valid JSON")
	errNotObject  = errors.New("the row is not a JSON object")
	errOpenQuote  = errors.New("a quote is never closed")
	errAfterQuote = errors.New(`text follows a closing quote (inside quotes, a quote is written "")`)
)

type fieldCountError struct{ found, wanted int32 }

func (e fieldCountError) Error() string {
	return fmt.Sprintf("the row should have %d fields but has %d", e.wanted, e.found)
}

// The causes of faults in values. They read on from the quoted value.
var (
	errNotNumber     = errors.New("is not a number")
	errNotWhole      = errors.New("is not a whole number")
	errNumberRange   = errors.New("is too large for its type")
	errAmbiguousMark = errors.New("may have a decimal mark or a thousands separator; set decimal = '.' or decimal = ','")
	errNotBool       = errors.New("is not true or false")
	errNotUTF8       = errors.New("is not UTF-8; set encoding, as in encoding = 'windows-1252'")
	errBadJSON       = errors.New("is not valid JSON")
	errSerialDay     = errors.New("may count a spreadsheet's days or seconds; set time_format = 'excel' or 'epoch_s'")
)

// faultError puts off making its message, since most are only counted.
type faultError struct {
	layout *layout
	line   int64
	column int
	cause  error
	// value holds a little more than a message shows, so that the cut is marked.
	value  [64]byte
	length int
}

func (e *faultError) Unwrap() error { return e.cause }

func (e *faultError) Error() string {
	place, value := fmt.Sprintf("%s:%d", e.layout.name, e.line), format.Quote(string(e.value[:e.length]))
	switch {
	case e.column >= 0:
		return fmt.Sprintf("%s: column %q: %s %v%s", place, e.layout.columns[e.column].Name, value, e.cause, e.advice())
	case e.length == 0:
		return fmt.Sprintf("%s: %v", place, e.cause)
	default:
		// A row of JSON is easier to read without its quotes escaped.
		return fmt.Sprintf("%s: %v: %s", place, e.cause, strings.ReplaceAll(value, `\"`, `"`))
	}
}

func (e *faultError) advice() string {
	is := func(cause error) bool { return errors.Is(e.cause, cause) }
	switch {
	case is(format.ErrAmbiguousDate):
		return "; set time_format, as in 'dd/MM/yyyy HH:mm' or 'MM/dd/yyyy HH:mm'"
	case is(format.ErrZoneName):
		return "; set time_zone, and put the name in quotes in time_format"
	case is(errAmbiguousMark) || is(errNotUTF8) || is(errSerialDay):
		return ""
	case e.layout.spec.Inferred:
		return fmt.Sprintf("; %v was inferred from the first rows, so declare the column in CREATE TABLE", e.layout.columns[e.column].Type)
	case is(format.ErrNotTime) || is(format.ErrPattern):
		return "; set time_format to how it is written"
	}
	return ""
}
