package expr

import (
	"fmt"
	"math"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
)

// fromEpoch reads a number of seconds, of which digits decimal places are counted.
func fromEpoch[N int64 | float64](_ *arena, n N, digits int64) (int64, error) {
	if digits < 0 || digits > 9 {
		return 0, fmt.Errorf("the precision of TO_TIMESTAMP_LTZ is 0 for seconds, 3 for milliseconds, 6 or 9, not %d", digits)
	}
	up, down := math.Pow10(int(max(6-digits, 0))), math.Pow10(int(max(digits-6, 0)))
	if rough := float64(n) * up / down; math.Abs(rough) < 2*float64(batch.LastTimestamp) {
		whole := n / N(down)
		fraction := math.Round(float64(whole-N(int64(whole))) * up)
		if t := int64(whole)*int64(up) + int64(fraction); validTime(t) {
			return t, nil
		}
	}
	return 0, fmt.Errorf("%w (from %v); for milliseconds, use TO_TIMESTAMP_LTZ(n, 3)", errTimeRange, n)
}

// readTime gives NULL for text that is not a time.
func readTime(parser format.TimeParser) func(*arena, string) (int64, error) {
	return func(_ *arena, s string) (int64, error) {
		t, err := parser.Parse(s)
		if err != nil {
			return 0, errNull
		}
		return int64(t), nil
	}
}

func readJSONTime(a *arena, value string) (int64, error) {
	s, err := jsonText(a, value)
	if err != nil {
		return 0, err
	}
	t, err := parseJSONTime(s)
	if err != nil {
		return 0, errNull
	}
	return t, nil
}

// timePattern returns the format in the second argument.
func (c *call) timePattern() (*format.TimePattern, error) {
	source, err := c.literal(1, "format")
	if err != nil {
		return nil, err
	}
	compiled, err := format.CompileTimePattern(source.Text)
	if err != nil {
		return nil, fmt.Errorf("cannot use the time format %s: %w", format.Quote(source.Text), err)
	}
	return compiled, nil
}

func buildReadTime(c *call) (node, error) {
	pattern, err := c.timePattern()
	return over(c, 0, readTime(format.TimeParser{Pattern: pattern})), err
}

// readDay gives the start, in the parser's zone, of the day that text names.
func readDay(parser *format.TimeParser, s string) (int64, error) {
	t, err := parser.Parse(s)
	if err != nil {
		return 0, err
	}
	return checkTime(timeUnit{length: batch.Day}.truncate(local(int64(t), parser.Zone)))
}

// buildDate is DATE of text, which fails as a cast does.
func buildDate(c *call) (node, error) {
	zone, err := c.zone(1)
	if err != nil {
		return nil, err
	}
	parser := &format.TimeParser{Zone: zone}
	return fallible(func(_ *arena, s string) (int64, error) { return readDay(parser, s) })(c)
}

// buildReadDate is TO_DATE, which gives NULL instead. An empty format takes any spelling.
func buildReadDate(c *call) (_ node, err error) {
	parser := &format.TimeParser{}
	if source := c.Args[1]; !isLiteral(source) || *source.Literal != (batch.Value{}) {
		if parser.Pattern, err = c.timePattern(); err != nil {
			return nil, err
		}
	}
	parser.Zone, err = c.zone(2)
	return over(c, 0, func(_ *arena, s string) (int64, error) {
		day, err := readDay(parser, s)
		if err != nil {
			return 0, errNull
		}
		return day, nil
	}), err
}
