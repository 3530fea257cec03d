package query

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/query/internal/sql"
)

// Error is a fault at one place in SQL text.
type Error struct {
	// Line and Column count from 1, and Column counts characters.
	Line, Column int
	// Message says what is wrong, without the place.
	Message string
	// Source is the whole of that line.
	Source string

	cause error
}

// Error gives the place and the message, then the line, then a caret under the
// place. It is safe to print on a terminal.
func (e *Error) Error() string {
	const reach = 80
	line := []rune(e.Source)
	at := min(max(e.Column-1, 0), len(line))
	first, last := max(at-reach, 0), min(at+reach, len(line))
	before, after := printable(string(line[first:at])), printable(string(line[at:last]))
	if first > 0 {
		before = "..." + before
	}
	if last < len(line) {
		after += "..."
	}
	return fmt.Sprintf("line %d, column %d: %s\n%s%s\n%*s^", e.Line, e.Column, printable(e.Message), before, after, format.TextWidth(before), "")
}

// Unwrap returns the error of the catalog or the caller, if one was the cause.
func (e *Error) Unwrap() error { return e.cause }

// locate places err in text: at its own offset if it has one, and else at this one.
func locate(text string, at int, err error) *Error {
	e := &Error{Message: err.Error(), cause: err}
	if placed, ok := errors.AsType[*sql.Error](err); ok {
		at, e.cause = placed.At, placed.Cause
	}
	before := text[:at]
	e.Line = 1 + strings.Count(before, "\n") + strings.Count(before, "\r") - strings.Count(before, "\r\n")
	before = strings.TrimPrefix(before[strings.LastIndexAny(before, "\r\n")+1:], "\uFEFF")
	e.Column = 1 + utf8.RuneCountInString(before)
	e.Source = text[at-len(before):]
	if end := strings.IndexAny(e.Source, "\r\n"); end >= 0 {
		e.Source = e.Source[:end]
	}
	return e
}

// printable replaces whatever could move a terminal's cursor or reorder its text.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.NewReplacer("\t", "    ", "\n", " ").Replace(s))
}
