package expr

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/format"
)

// maxLayout is the longest time format, in bytes.
const maxLayout = 256

// timeField writes one part of a formatted time.
type timeField func(to []byte, t time.Time) []byte

func formatting(compile func(string) ([]timeField, error)) builder {
	return func(c *call) (node, error) {
		source, err := c.literal(1, "format")
		if err != nil {
			return nil, err
		}
		if len(source.Text) > maxLayout {
			return nil, fmt.Errorf("a time format is longer than the limit of %d bytes", maxLayout)
		}
		fields, err := compile(source.Text)
		if err != nil {
			return nil, fmt.Errorf("cannot use the time format %s: %w", format.Quote(source.Text), err)
		}
		zone, err := c.zone(2)
		return over(c, 0, func(a *arena, instant int64) (string, error) {
			text, t := a.bytes, local(instant, zone)
			for _, field := range fields {
				text = field(text, t)
			}
			return a.keep(text)
		}), err
	}
}

func verbatim(s string) timeField {
	return func(to []byte, _ time.Time) []byte { return append(to, s...) }
}

func standard(layout string) timeField {
	return func(to []byte, t time.Time) []byte { return t.AppendFormat(to, layout) }
}

func padded(value func(time.Time) int, width int) timeField {
	return func(to []byte, t time.Time) []byte {
		var room [20]byte
		digits := strconv.AppendInt(room[:0], int64(value(t)), 10)
		for range width - len(digits) {
			to = append(to, '0')
		}
		return append(to, digits...)
	}
}

func fraction(digits int) timeField {
	unit := int(math.Pow10(9 - digits))
	return padded(func(t time.Time) int { return t.Nanosecond() / unit }, digits)
}

func hour12(t time.Time) int { return (t.Hour()+11)%12 + 1 }

func javaLayout(source string) (fields []timeField, err error) {
	quoted := false
	for source != "" {
		c, n := source[0], 1
		switch isLetter := 'a' <= c|0x20 && c|0x20 <= 'z'; {
		case strings.HasPrefix(source, "''"):
			fields, n = append(fields, verbatim("'")), 2
		case c == '\'':
			quoted = !quoted
		case !quoted && c == '%':
			return nil, errors.New("it takes letters, as in 'yyyy-MM-dd HH:mm:ss'; STRFTIME takes those with %")
		case quoted || !isLetter || c == 'T':
			fields = append(fields, verbatim(source[:1]))
		default:
			n = len(source) - len(strings.TrimLeft(source, source[:1]))
			field := javaField(c, n)
			if field == nil {
				return nil, fmt.Errorf("%q is not a known field; put plain letters in single quotes", source[:n])
			}
			fields = append(fields, field)
		}
		source = source[n:]
	}
	if quoted {
		return nil, errors.New("a quote is not closed")
	}
	return fields, nil
}

// javaField returns the field for a run of n letters, or nil.
func javaField(letter byte, n int) timeField {
	switch run := strings.Repeat(string(letter), n); {
	// People write DD for the day of the month, and YYYY for the calendar year.
	case run == "DD":
		return padded(time.Time.Day, n)
	case letter == 'S' && n <= 9:
		return fraction(n)
	default:
		layout, found := map[string]string{
			"yy": "06", "YY": "06", "uu": "06", "MMM": "Jan", "MMMM": "January", "E": "Mon", "EE": "Mon", "EEE": "Mon",
			"EEEE": "Monday", "a": "PM", "z": "MST", "Z": "-0700", "X": "Z07", "XX": "Z0700", "XXX": "Z07:00",
			"x": "-07", "xx": "-0700", "xxx": "-07:00",
		}[run]
		if found {
			return standard(layout)
		}
	}
	value, found := map[byte]func(time.Time) int{
		'y': time.Time.Year, 'Y': time.Time.Year, 'u': time.Time.Year, 'Q': quarter, 'M': month, 'w': isoWeek,
		'd': time.Time.Day, 'D': time.Time.YearDay, 'H': time.Time.Hour, 'h': hour12, 'm': time.Time.Minute, 's': time.Time.Second,
	}[letter]
	if !found {
		return nil
	}
	return padded(value, n)
}

func strftimeLayout(source string) (fields []timeField, err error) {
	for {
		plain, rest, found := strings.Cut(source, "%")
		fields = append(fields, verbatim(plain))
		if !found {
			return fields, nil
		}
		rest, bare := strings.CutPrefix(rest, "-")
		code := left(rest, 1)
		field := strftimeField(code, bare)
		if field == nil {
			return nil, fmt.Errorf("%q is not a known field", "%"+code)
		}
		fields, source = append(fields, field), rest[len(code):]
	}
}

// strftimeField returns the field for what follows a %, or nil. A bare number has
// no leading zeros.
func strftimeField(code string, bare bool) timeField {
	type number struct {
		value func(time.Time) int
		width int
	}
	if n, found := map[string]number{
		"Y": {time.Time.Year, 4}, "G": {isoYear, 4}, "m": {month, 2}, "V": {isoWeek, 2}, "d": {time.Time.Day, 2},
		"j": {time.Time.YearDay, 3}, "u": {isoWeekday, 1}, "w": {func(t time.Time) int { return int(t.Weekday()) }, 1},
		"H": {time.Time.Hour, 2}, "I": {hour12, 2}, "M": {time.Time.Minute, 2}, "S": {time.Time.Second, 2},
	}[code]; found {
		if bare {
			n.width = 1
		}
		return padded(n.value, n.width)
	}
	if layout, found := map[string]string{
		"y": "06", "b": "Jan", "B": "January", "a": "Mon", "A": "Monday", "e": "_2", "p": "PM", "z": "-0700", "Z": "MST",
		"F": time.DateOnly, "T": time.TimeOnly, "R": "15:04",
	}[code]; found {
		return standard(layout)
	}
	return map[string]timeField{
		"g": fraction(3), "f": fraction(6), "%": verbatim("%"),
		"s": func(to []byte, t time.Time) []byte { return strconv.AppendInt(to, t.Unix(), 10) },
	}[code]
}
