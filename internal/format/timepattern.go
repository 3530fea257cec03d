package format

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/batch"
)

// ErrPattern is the cause when a time does not follow its pattern.
var ErrPattern = errors.New("does not follow the time format")

// TimePattern is one spelling of times.
type TimePattern struct {
	steps []step
	// unit is set, in place of steps, for numbers.
	unit EpochUnit
}

// step reads a field, named by its strftime letter, or else a literal byte.
type step struct{ field, literal byte }

// EpochUnit is what a time that is written as a number counts.
type EpochUnit uint8

// The units. AnyUnit is told from the number's size.
const (
	AnyUnit EpochUnit = iota
	epochSeconds
	epochMillis
	epochMicros
	epochNanos
	spreadsheetDays
)

// CompileTimePattern reads a Java pattern (yyyy-MM-dd), a strftime pattern
// (%Y-%m-%d), or one of epoch_s, epoch_ms, epoch_us, epoch_ns and excel.
func CompileTimePattern(pattern string) (*TimePattern, error) {
	switch strings.ToLower(pattern) {
	case "epoch_s", "epoch_seconds", "%s":
		return &TimePattern{unit: epochSeconds}, nil
	case "epoch_ms", "epoch_millis":
		return &TimePattern{unit: epochMillis}, nil
	case "epoch_us", "epoch_micros":
		return &TimePattern{unit: epochMicros}, nil
	case "epoch_ns", "epoch_nanos":
		return &TimePattern{unit: epochNanos}, nil
	case "excel":
		return &TimePattern{unit: spreadsheetDays}, nil
	}
	compile := compileJava
	if strings.Contains(pattern, "%") {
		compile = compileStrftime
	}
	steps, err := compile(pattern)
	if err != nil {
		return nil, err
	}
	p := &TimePattern{steps: steps}
	switch {
	case !p.has("Yy") || (!p.has("j") && (!p.has("mb") || !p.has("d"))):
		return nil, errors.New("it needs a year, a month and a day, as in 'dd/MM/yyyy HH:mm' (MM is the month, mm the minute)")
	case p.has("I") && !p.has("p"):
		return nil, errors.New("it has a 12-hour clock but no AM or PM; write HH or %H for hours from 0 to 23")
	case p.has("H") && p.has("S") && !p.has("M"):
		return nil, errors.New("it has hours and seconds but no minutes; write mm or %M for those")
	}
	return p, nil
}

func (p *TimePattern) has(fields string) bool {
	for _, s := range p.steps {
		if s.field != 0 && strings.IndexByte(fields, s.field) >= 0 {
			return true
		}
	}
	return false
}

func compileStrftime(pattern string) ([]step, error) {
	pattern = strings.NewReplacer("%%", "%%", "%F", "%Y-%m-%d", "%T", "%H:%M:%S", "%R", "%H:%M", "%D", "%m/%d/%y",
		"%-", "%", "%:z", "%z", "%Z", "%z", "%e", "%d", "%B", "%b", "%h", "%b", "%A", "%a", "%L", "%f", "%g", "%f").Replace(pattern)
	var steps []step
	for i := 0; i < len(pattern); i++ {
		if pattern[i] != '%' || i+1 == len(pattern) {
			steps = append(steps, step{literal: pattern[i]})
			continue
		}
		switch i++; {
		case pattern[i] == '%':
			steps = append(steps, step{literal: '%'})
		case strings.IndexByte("YymbdjHIMSfpza", pattern[i]) >= 0:
			steps = append(steps, step{field: pattern[i]})
		default:
			return nil, fmt.Errorf("%q is not a known field", pattern[i-1:i+1])
		}
	}
	return steps, nil
}

func compileJava(pattern string) ([]step, error) {
	const letters, fields = "yuYMLdDHhmsSaXxZzE", "YYYmmdjHIMSfpzzzza"
	var steps []step
	quoted := false
	for i := 0; i < len(pattern); {
		b := pattern[i]
		run := 1
		for isLetter(b) && !quoted && i+run < len(pattern) && pattern[i+run] == b {
			run++
		}
		known := strings.IndexByte(letters, b)
		switch {
		case b == '\'':
			quoted = !quoted
		case quoted || !isLetter(b) || b == 'T':
			steps = append(steps, step{literal: b})
		case known < 0:
			return nil, fmt.Errorf("%q is not a known field", pattern[i:i+run])
		case fields[known] == 'Y' && run == 2:
			steps = append(steps, step{field: 'y'})
		case fields[known] == 'm' && run > 2:
			steps = append(steps, step{field: 'b'})
		case b == 'D' && run == 2:
			// DD/MM/YYYY is how most people write a day of the month.
			steps = append(steps, step{field: 'd'})
		default:
			steps = append(steps, step{field: fields[known]})
		}
		i += run
	}
	return steps, nil
}

func (p *TimePattern) parse(text string, zone *time.Location) (batch.Time, error) {
	if p.steps == nil {
		return ParseEpoch(text, p.unit, zone)
	}
	s := cursor(text)
	c := civil{month: 1}
	for _, next := range p.steps {
		if !c.follow(&s, next) {
			return 0, ErrPattern
		}
	}
	if s != "" || !c.scanHalfDay(&c.half) {
		return 0, ErrPattern
	}
	if p.has("j") {
		for c.month < 12 && c.day > daysIn(c.year, c.month) {
			c.day, c.month = c.day-daysIn(c.year, c.month), c.month+1
		}
	}
	return c.instant(zone)
}

func (c *civil) follow(s *cursor, next step) (found bool) {
	read := func(into *int, least, most int) bool {
		value, digits := s.number(most)
		*into = value
		return digits >= least
	}
	before := len(*s)
	switch next.field {
	case 'Y':
		return read(&c.year, 4, 4)
	case 'y':
		c.year = fullYear(s.number(2))
		return c.year != 0
	case 'm':
		return read(&c.month, 1, 2)
	case 'b':
		c.month = s.month()
		return c.month != 0
	case 'd':
		return read(&c.day, 1, 2)
	case 'j':
		return read(&c.day, 1, 3)
	case 'H', 'I':
		return read(&c.hour, 1, 2)
	case 'M':
		return read(&c.minute, 1, 2)
	case 'S':
		return read(&c.second, 1, 2)
	case 'f':
		c.micro, found = s.fraction()
		return found
	case 'p':
		c.half = *s
		return new(civil).scanHalfDay(s) && len(*s) < before
	case 'z':
		c.scanZone(s)
		return c.zoned
	case 'a':
		return s.weekday()
	}
	if next.literal == ' ' {
		s.skip(" ")
		return len(*s) < before
	}
	return s.take(next.literal)
}

// ParseEpoch reads a time written as a number. With AnyUnit, the unit is the
// coarsest that gives a year before 5138. Zone holds for a spreadsheet's days.
func ParseEpoch(text string, unit EpochUnit, zone *time.Location) (batch.Time, error) {
	whole, micro, ok := splitNumber(text)
	if !ok {
		return 0, ErrNotTime
	}
	if unit == AnyUnit {
		unit = epochSeconds
		for size := max(whole, -whole); size >= 1e11 && unit < epochNanos; size /= 1000 {
			unit++
		}
	}
	scale := int64(1)
	switch unit {
	case epochSeconds:
		scale = 1e6
	case epochMillis:
		scale = 1e3
	case epochNanos:
		return batch.Time(whole / 1000), nil
	case spreadsheetDays:
		return spreadsheetTime(text, zone)
	}
	if limit := int64(batch.LastTimestamp) / scale; whole > limit || whole < -limit {
		return 0, ErrTimeRange
	}
	return inRange(batch.Time(whole*scale + micro*scale/1e6))
}

// splitNumber returns a number's whole part and its millionths, with the same sign.
func splitNumber(text string) (whole, micro int64, ok bool) {
	s := cursor(text)
	sign := int64(1)
	if s.take('-') {
		sign = -1
	}
	if !isDigit(s.peek()) {
		return 0, 0, false
	}
	for ; isDigit(s.peek()) && whole < math.MaxInt64/10; s = s[1:] {
		whole = whole*10 + int64(s[0]-'0')
	}
	if s.take('.') || s.take(',') {
		fraction, _ := s.fraction()
		micro = int64(fraction)
	}
	if s.peek()|0x20 != 'e' {
		return sign * whole, sign * micro, s == ""
	}
	// A spreadsheet that shows 1.76723E+12 has rounded the time away.
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.Abs(f) > 9e18 || len(text)-len(s) < len("1.767225") {
		return 0, 0, false
	}
	integer, fraction := math.Modf(f)
	return int64(integer), int64(math.Round(fraction * 1e6)), true
}

func spreadsheetTime(text string, zone *time.Location) (batch.Time, error) {
	const daysBeforeEpoch, lastDay = 25569, 2958465
	days, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	if err != nil || days < 1 || days > lastDay {
		return 0, ErrTimeRange
	}
	t := time.UnixMilli(int64(math.Round((days - daysBeforeEpoch) * 86400e3))).UTC()
	if zone != nil {
		t = time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
	}
	return inRange(batch.TimeOf(t))
}
