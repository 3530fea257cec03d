package format

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/weir-stream/weir/internal/batch"
)

var leadingNumber = regexp.MustCompile(`^\d*(\.\d*)?([eE][+-]?\d+)?`)

// maxDuration keeps sums of times and lengths far from overflow.
const maxDuration = 3_652_500 * batch.Day

func timeUnit(word string) (batch.Duration, error) {
	switch strings.ToLower(word) {
	case "us", "µs", "microsecond", "microseconds":
		return 1, nil
	case "ms", "millisecond", "milliseconds":
		return batch.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return batch.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return batch.Minute, nil
	case "h", "hr", "hour", "hours":
		return batch.Hour, nil
	case "d", "day", "days":
		return batch.Day, nil
	case "w", "week", "weeks":
		return 7 * batch.Day, nil
	case "month", "months", "quarter", "quarters", "year", "years":
		return 0, errors.New("months and years have no fixed length: use days, or TIMESTAMPADD or DATE_TRUNC")
	case "":
		return 0, errors.New("a length of time needs a unit, as in '10 seconds'")
	}
	return 0, fmt.Errorf("unknown unit %q: use millisecond, second, minute, hour, day or week", word)
}

// ParseInterval reads lengths such as "2s", "-1.5 hours" and "1 day 6 hours".
func ParseInterval(text string) (batch.Duration, error) {
	rest, negative := strings.CutPrefix(strings.TrimSpace(text), "-")
	rest = strings.TrimPrefix(rest, "+")
	var total batch.Duration
	for more := true; more; more = rest != "" {
		digits := len(leadingNumber.FindString(rest))
		amount, err := strconv.ParseFloat(rest[:digits], 64)
		if err != nil {
			return 0, fmt.Errorf("%.40q is not a length of time, such as '10 seconds'", text)
		}
		word := strings.TrimSpace(rest[digits:])
		rest = strings.TrimLeftFunc(word, unicode.IsLetter)
		unit, err := timeUnit(word[:len(word)-len(rest)])
		if err != nil {
			return 0, err
		}
		length := math.Round(amount * float64(unit))
		if length > float64(maxDuration-total) {
			return 0, errors.New("this length of time is over the limit of 10,000 years")
		}
		total += batch.Duration(length)
		rest = strings.TrimSpace(rest)
	}
	if negative {
		total = -total
	}
	return total, nil
}

// ParseDuration reads the length of time in an option or a flag: an interval, or a bare 0.
func ParseDuration(text string) (time.Duration, error) {
	if text == "0" {
		return 0, nil
	}
	d, err := ParseInterval(text)
	if max(d, -d) > batch.DurationOf(math.MaxInt64) {
		return 0, errors.New("this length of time is over the limit of 292 years")
	}
	return d.Std(), err
}
