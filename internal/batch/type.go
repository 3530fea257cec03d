// Package batch holds the typed column batches in which rows move.
//
// A batch, its vectors and the bytes behind its strings belong to whoever made
// them, and are valid only until the call that received the batch returns. A
// receiver never changes them, since many queries may be reading the same
// batch, and clones whatever it keeps, strings included.
package batch

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// Type is a SQL type. Its numbers are part of the wire format.
type Type uint8

// The SQL types, and the slice of a Vector that holds each.
const (
	Null      Type = iota // an untyped NULL literal; Ints
	Bool                  // Ints, 0 or 1
	Int                   // Ints
	Float                 // Floats
	Text                  // Texts, valid UTF-8
	Timestamp             // Ints, a Time
	Interval              // Ints, a Duration
	JSON                  // Texts, one valid JSON value: a row, an array or a value of mixed type
)

var typeNames = [...]string{"NULL", "BOOLEAN", "BIGINT", "DOUBLE", "VARCHAR", "TIMESTAMP", "INTERVAL", "JSON"}

// Valid reports whether t is a type that this release knows.
func (t Type) Valid() bool { return int(t) < len(typeNames) }

// Numeric reports whether t is BIGINT or DOUBLE.
func (t Type) Numeric() bool { return t == Int || t == Float }

// ReadableAs reports whether a table's column of type t can be read as want. Only numbers widen.
func (t Type) ReadableAs(want Type) bool { return t == want || t == Int && want == Float }

// InTexts reports whether values of t are held in Vector.Texts.
func (t Type) InTexts() bool { return t == Text || t == JSON }

func (t Type) String() string {
	if !t.Valid() {
		return fmt.Sprintf("type %d", uint8(t))
	}
	return typeNames[t]
}

// MarshalText gives the type's SQL name.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a name written by MarshalText.
func (t *Type) UnmarshalText(name []byte) error {
	i := slices.Index(typeNames[:], string(name))
	if i < 0 {
		return fmt.Errorf("unknown type %q", name)
	}
	*t = Type(i)
	return nil
}

// Column names and types one column. A JSON column may know its shape, so
// that its fields and elements have types of their own.
type Column struct {
	Name    string   `json:"name"`
	Type    Type     `json:"type"`
	Fields  []Column `json:"fields,omitempty"`
	Element *Column  `json:"element,omitempty"`
}

// FindColumn returns the index of the column with exactly this name or else
// of the first with it in another letter case, and -1 if there is neither.
func FindColumn(columns []Column, name string) int {
	if i := slices.IndexFunc(columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Time is an instant, in microseconds since the Unix epoch.
type Time int64

// Duration is a length of time in microseconds.
type Duration int64

// Units of Duration.
const (
	Millisecond Duration = 1000
	Second               = 1000 * Millisecond
	Minute               = 60 * Second
	Hour                 = 60 * Minute
	Day                  = 24 * Hour
)

// Watermarks start at MinTime and reach MaxTime when the input ends. Values in
// rows stay within the years 0001 to 9999, so sums of them cannot overflow.
const (
	MinTime        Time = math.MinInt64
	MaxTime        Time = math.MaxInt64
	FirstTimestamp Time = -62135596800_000000
	LastTimestamp  Time = 253402300799_999999
)

// TimeOf converts from the standard library's time.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// Std converts to the standard library's time, in UTC.
func (t Time) Std() time.Time { return time.UnixMicro(int64(t)).UTC() }

// Add returns t+d. MinTime and MaxTime stay as they are.
func (t Time) Add(d Duration) Time {
	if t == MinTime || t == MaxTime {
		return t
	}
	return t + Time(d)
}

// Floor rounds down to a multiple of step, counted from the epoch. MinTime and
// MaxTime stay as they are, as does any time if step is not positive.
func (t Time) Floor(step Duration) Time {
	if step <= 0 || t == MinTime || t == MaxTime {
		return t
	}
	rest := t % Time(step)
	if rest < 0 {
		rest += Time(step)
	}
	return t - rest
}

// DurationOf converts from the standard library's duration.
func DurationOf(d time.Duration) Duration { return Duration(d.Microseconds()) }

// Std converts to the standard library's duration.
func (d Duration) Std() time.Duration { return time.Duration(d) * time.Microsecond }

// Seconds returns d as a number of seconds.
func (d Duration) Seconds() float64 { return float64(d) / float64(Second) }

// Span is the time from Start up to, but not including, End.
type Span struct{ Start, End Time }

// AllTime is the span of a result that has no window and covers all input.
var AllTime = Span{MinTime, MaxTime}

// IsZero reports whether s is unset, as it is for rows that no window closed.
func (s Span) IsZero() bool { return s == Span{} }
