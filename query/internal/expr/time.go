package expr

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/suggest"
)

const utc = "UTC"

func timeFunctions() table {
	counted := func(unit batch.Duration) builder {
		return total1(func(t int64) int64 { return floorDivide(t, unit) })
	}
	inSeconds := total1(func(t int64) float64 { return batch.Duration(t).Seconds() })
	return table{
		"extract":        {def(bigint, buildExtract, varchar, timestamp).inZone(), def(bigint, buildExtractInterval, varchar, interval)},
		"date_trunc":     {def(timestamp, buildTrunc, varchar, timestamp).inZone()},
		"date":           {def(timestamp, buildDate, varchar).inZone()},
		"to_date":        {def(timestamp, buildReadDate, varchar, varchar).inZone()},
		"timestampadd":   {def(timestamp, buildAdd, varchar, bigint, timestamp).inZone()},
		"timestampdiff":  {def(bigint, buildDiff, varchar, timestamp, timestamp).inZone()},
		"date_format":    {def(varchar, formatting(javaLayout), timestamp, varchar).inZone()},
		"strftime":       {def(varchar, formatting(strftimeLayout), timestamp, varchar).inZone()},
		"unix_timestamp": {def(bigint, counted(batch.Second), timestamp)},
		"epoch":          {def(double, inSeconds, timestamp), def(double, inSeconds, interval)},
		"epoch_us":       {def(bigint, counted(1), timestamp), def(bigint, counted(1), interval)},
		"epoch_ms": {
			def(bigint, counted(batch.Millisecond), timestamp), def(bigint, counted(batch.Millisecond), interval),
			def(timestamp, unary(func(a *arena, n int64) (int64, error) { return fromEpoch(a, n, 3) }), bigint),
		},
		"to_timestamp": {
			def(timestamp, unary(func(a *arena, n int64) (int64, error) { return fromEpoch(a, n, 0) }), bigint),
			def(timestamp, unary(func(a *arena, x float64) (int64, error) { return fromEpoch(a, x, 0) }), double),
			def(timestamp, unary(readTime(format.TimeParser{})), varchar),
			def(timestamp, unary(readJSONTime), document),
			def(timestamp, buildReadTime, varchar, varchar),
			def(timestamp, unchanged, timestamp),
		},
		"to_timestamp_ltz": {
			def(timestamp, binary(fromEpoch[int64]), bigint, bigint),
			def(timestamp, binary(fromEpoch[float64]), double, bigint),
		},
	}
}

func floorDivide(t int64, unit batch.Duration) int64 {
	return t/int64(unit) - bit(t%int64(unit) < 0)
}

// zone returns the time zone that argument i names, and UTC if there is none.
func (c *call) zone(i int) (*time.Location, error) {
	if i >= len(c.Args) {
		return time.UTC, nil
	}
	name, err := c.literal(i, "time zone")
	if err != nil {
		return nil, err
	}
	return format.LoadZone(name.Text)
}

// pickUnit looks up the first argument, in any letter case and in the plural too.
func pickUnit[U any](c *call, units map[string]U) (unit U, err error) {
	v, err := c.literal(0, "unit")
	if err != nil {
		return unit, err
	}
	unit, known := units[strings.TrimSuffix(strings.ToLower(v.Text), "s")]
	if !known {
		names := slices.Sorted(maps.Keys(units))
		err = fmt.Errorf("%s does not know the unit %s (it has %s)%s",
			strings.ToUpper(c.Func), format.Quote(v.Text), strings.Join(names, ", "), suggest.Hint(v.Text, names))
	}
	return unit, err
}

func local(t int64, zone *time.Location) time.Time { return time.UnixMicro(t).In(zone) }

func isoWeekday(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 }

func isoWeek(t time.Time) int { _, week := t.ISOWeek(); return week }

func isoYear(t time.Time) int { year, _ := t.ISOWeek(); return year }

func month(t time.Time) int { return int(t.Month()) }

func quarter(t time.Time) int { return (month(t) + 2) / 3 }

func buildExtract(c *call) (node, error) {
	// The seconds since the epoch outgrow an int on 32-bit machines.
	wide := func(f func(time.Time) int) func(time.Time) int64 {
		return func(t time.Time) int64 { return int64(f(t)) }
	}
	field, err := pickUnit(c, map[string]func(time.Time) int64{
		"year": wide(time.Time.Year), "quarter": wide(quarter), "month": wide(month), "week": wide(isoWeek),
		"day": wide(time.Time.Day), "doy": wide(time.Time.YearDay), "isodow": wide(isoWeekday), "isoyear": wide(isoYear),
		"hour": wide(time.Time.Hour), "minute": wide(time.Time.Minute), "second": wide(time.Time.Second),
		"dow":         func(t time.Time) int64 { return int64(t.Weekday()) + 1 },
		"millisecond": func(t time.Time) int64 { return int64(t.Nanosecond() / 1e6) },
		"microsecond": func(t time.Time) int64 { return int64(t.Nanosecond() / 1e3) },
		"epoch":       time.Time.Unix,
	})
	if err != nil {
		return nil, err
	}
	zone, err := c.zone(2)
	return over(c, 1, func(_ *arena, t int64) (int64, error) { return field(local(t, zone)), nil }), err
}

func buildExtractInterval(c *call) (node, error) {
	type part struct{ unit, within batch.Duration }
	p, err := pickUnit(c, map[string]part{
		"epoch": {batch.Second, math.MaxInt64}, "day": {batch.Day, math.MaxInt64}, "hour": {batch.Hour, batch.Day},
		"minute": {batch.Minute, batch.Hour}, "second": {batch.Second, batch.Minute},
		"millisecond": {batch.Millisecond, batch.Second}, "microsecond": {1, batch.Second},
	})
	return over(c, 1, func(_ *arena, d int64) (int64, error) { return d % int64(p.within) / int64(p.unit), nil }), err
}

// timeUnit is a fixed length or else a number of months.
type timeUnit struct {
	length batch.Duration
	months int64
}

const week = 7 * batch.Day

// calendar returns the unit in the first argument, and the zone in argument i.
func (c *call) calendar(i int) (timeUnit, *time.Location, error) {
	unit, err := pickUnit(c, map[string]timeUnit{
		"microsecond": {length: 1}, "millisecond": {length: batch.Millisecond}, "second": {length: batch.Second},
		"minute": {length: batch.Minute}, "hour": {length: batch.Hour}, "day": {length: batch.Day}, "week": {length: week},
		"month": {months: 1}, "quarter": {months: 3}, "year": {months: 12},
	})
	if err != nil {
		return unit, nil, err
	}
	zone, err := c.zone(i)
	return unit, zone, err
}

func checkTime(t int64) (int64, error) {
	if !validTime(t) {
		return 0, errTimeRange
	}
	return t, nil
}

func buildTrunc(c *call) (node, error) {
	unit, zone, err := c.calendar(2)
	if unit.months == 0 && unit.length < week && zone == time.UTC {
		return over(c, 1, func(_ *arena, t int64) (int64, error) { return int64(batch.Time(t).Floor(unit.length)), nil }), err
	}
	return over(c, 1, func(_ *arena, t int64) (int64, error) { return checkTime(unit.truncate(local(t, zone))) }), err
}

func (u timeUnit) truncate(t time.Time) int64 {
	if u.months == 0 && u.length < batch.Day {
		_, seconds := t.Zone()
		offset := batch.Duration(seconds) * batch.Second
		return int64(batch.TimeOf(t).Add(offset).Floor(u.length).Add(-offset))
	}
	year, month, day := t.Date()
	if u.months != 0 {
		month, day = month-(month-1)%time.Month(u.months), 1
	} else if u.length == week {
		day -= isoWeekday(t) - 1
	}
	start := time.Date(year, month, day, 0, 0, 0, 0, t.Location())
	// Where clocks jump at midnight, the day begins with the jump.
	if start.Hour() > 12 {
		_, start = start.ZoneBounds()
	}
	return start.UnixMicro()
}

// addMonths stays on the last day of a month that is too short.
func addMonths(t time.Time, n int64) time.Time {
	year, month, day := t.Date()
	month += time.Month(n)
	day = min(day, time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day())
	hour, minute, second := t.Clock()
	return time.Date(year, month, day, hour, minute, second, t.Nanosecond(), t.Location())
}

func buildAdd(c *call) (node, error) {
	const mostMonths = 10000 * 12
	const longest = int64(batch.LastTimestamp - batch.FirstTimestamp)
	unit, zone, err := c.calendar(3)
	return c.strict(c.nodes[1:3], each2(c.arena, func(_ *arena, n, t int64) (int64, error) {
		if unit.months != 0 {
			n = min(max(n, -mostMonths), mostMonths)
			return checkTime(addMonths(local(t, zone), n*unit.months).UnixMicro())
		}
		d, fits := multiply(n, int64(unit.length))
		if !fits || d > longest || d < -longest {
			return 0, errTimeRange
		}
		return checkTime(t + d)
	})), err
}

func buildDiff(c *call) (node, error) {
	unit, zone, err := c.calendar(3)
	return c.strict(c.nodes[1:3], each2(c.arena, func(_ *arena, from, to int64) (int64, error) {
		if unit.months == 0 {
			return (to - from) / int64(unit.length), nil
		}
		first, last := local(min(from, to), zone), local(max(from, to), zone)
		months := int64((last.Year()-first.Year())*12 + month(last) - month(first))
		if months > 0 && addMonths(first, months).After(last) {
			months--
		}
		if to < from {
			months = -months
		}
		return months / unit.months, nil
	})), err
}
