// Package format reads and writes values as text: times in the spellings that
// people use, and results as JSON Lines, CSV or a table. Package decode reads rows.
//
// Nothing here guesses in silence: text that can be read in two ways is an
// error. Functions and a TimeParser are safe for concurrent use; a Writer
// belongs to one goroutine at a time.
package format

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/batch"
)

// The causes for which a time is refused. They read on from the quoted value.
var (
	ErrNotTime       = errors.New("is not a time such as 2026-01-31 10:00:00")
	ErrAmbiguousDate = errors.New("has its day, month and year in an order that cannot be told")
	ErrZoneName      = errors.New("ends in a zone name that is not UTC or an offset")
	ErrTimeRange     = errors.New("is not a real date and time in the years 0001 to 9999")
)

// DateOrder settles dates such as 03/04/2026.
type DateOrder uint8

// The orders of day and month.
const (
	UnknownOrder DateOrder = iota
	DayFirst
	MonthFirst
)

// TimeParser reads a date, with or without a time of day. Its zero value takes
// every unambiguous spelling, but no bare number.
type TimeParser struct {
	// Zone holds for times without an offset; nil is UTC.
	Zone  *time.Location
	Order DateOrder
	// Pattern, if set, is the only spelling taken.
	Pattern *TimePattern
}

// Parse reads one time. Its errors cost no allocation and do not quote the text.
func (p *TimeParser) Parse(text string) (batch.Time, error) {
	if p.Pattern != nil {
		return p.Pattern.parse(strings.TrimSpace(text), p.Zone)
	}
	var c civil
	if _, err := c.scan(strings.TrimSpace(text), p.Order); err != nil {
		return 0, err
	}
	return c.instant(p.Zone)
}

// OrderOf returns the order of day and month that text proves, if it does.
func OrderOf(text string) DateOrder {
	var c civil
	order, _ := c.scan(strings.TrimSpace(text), UnknownOrder)
	return order
}

// civil is a time as it is written.
type civil struct {
	year, month, day            int
	hour, minute, second, micro int
	offset                      int // seconds east of UTC
	zoned                       bool
	// half is the AM or PM of a pattern, and what follows it. It may come before the hour.
	half cursor
}

func (c *civil) instant(zone *time.Location) (batch.Time, error) {
	endOfDay := c.hour == 24 && c.minute == 0 && c.second == 0 && c.micro == 0
	if c.year < 1 || c.year > 9999 || c.month < 1 || c.month > 12 || c.day < 1 || c.day > daysIn(c.year, c.month) ||
		(c.hour > 23 && !endOfDay) || c.minute > 59 || c.second > 60 {
		return 0, ErrTimeRange
	}
	seconds := daysFromEpoch(c.year, c.month, c.day)*86400 + int64(c.hour*3600+c.minute*60+c.second-c.offset)
	if !c.zoned && zone != nil {
		t := time.Date(c.year, time.Month(c.month), c.day, c.hour, c.minute, c.second, 0, zone)
		// A time that the clocks skip goes forward, so that a midnight stays in its day. In the west, Go takes it back.
		_, offset := t.Zone()
		seconds = max(t.Unix(), seconds-int64(offset))
	}
	return inRange(batch.Time(seconds*1e6 + int64(c.micro)))
}

func inRange(t batch.Time) (batch.Time, error) {
	if t < batch.FirstTimestamp || t > batch.LastTimestamp {
		return 0, ErrTimeRange
	}
	return t, nil
}

func daysIn(year, month int) int {
	switch {
	case month != 2:
		return 30 + (month+month/8)&1
	case year%4 == 0 && (year%100 != 0 || year%400 == 0):
		return 29
	default:
		return 28
	}
}

// daysFromEpoch counts years from March, so that a leap day ends its year.
func daysFromEpoch(year, month, day int) int64 {
	if month <= 2 {
		year, month = year-1, month+12
	}
	return int64(year*365 + year/4 - year/100 + year/400 + (153*(month-3)+2)/5 + day - 719469)
}

// AppendTime appends t as RFC 3339 in UTC, with milliseconds.
func AppendTime(to []byte, t batch.Time) []byte {
	t = min(max(t, batch.FirstTimestamp), batch.LastTimestamp)
	midnight := t.Floor(batch.Day)
	year, month, day := midnight.Std().Date()
	millis := int((t - midnight) / 1000)
	seconds := millis / 1000
	to = appendPair(appendPair(to, year/100), year%100)
	to = appendPair(append(to, '-'), int(month))
	to = appendPair(append(to, '-'), day)
	to = appendPair(append(to, 'T'), seconds/3600)
	to = appendPair(append(to, ':'), seconds/60%60)
	to = appendPair(append(to, ':'), seconds%60)
	to = appendPair(append(to, '.', byte('0'+millis%1000/100)), millis%100)
	return append(to, 'Z')
}

func appendPair(to []byte, n int) []byte { return append(to, byte('0'+n/10), byte('0'+n%10)) }

// longestQuote is how much of a value a message shows.
const longestQuote = 60

// Quote returns the start of text in quotes, safe to show in a message.
func Quote(text string) string {
	if len(text) > longestQuote {
		return fmt.Sprintf("%q...", strings.ToValidUTF8(text[:longestQuote], ""))
	}
	return fmt.Sprintf("%q", text)
}
