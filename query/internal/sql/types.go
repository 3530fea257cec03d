package sql

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/suggest"
)

func scalarType(word string) (batch.Type, bool) {
	switch word {
	case "boolean", "bool":
		return batch.Bool, true
	case "bigint", "int", "integer", "smallint", "tinyint", "long", "int2", "int4", "int8", "int32", "int64":
		return batch.Int, true
	case "double", "float", "real", "decimal", "dec", "numeric", "number", "float4", "float8", "float64":
		return batch.Float, true
	case "varchar", "string", "text", "char", "character", "uuid":
		return batch.Text, true
	case "timestamp", "timestamp_ltz", "timestamptz", "datetime", "date":
		return batch.Timestamp, true
	case "interval":
		return batch.Interval, true
	case "json", "jsonb", "variant":
		return batch.JSON, true
	}
	return batch.Null, false
}

// dataType returns a column with no name.
func (p *parser) dataType() batch.Column {
	p.enter()
	defer p.leave()
	if p.peek().kind != wordToken {
		p.expected("a type")
	}
	at, word := p.at(), p.keyword()
	c := batch.Column{Type: batch.JSON}
	switch word {
	case "row", "struct":
		p.typeArguments(func() { c.Fields = list(p, p.field) })
	case "array":
		p.typeArguments(func() { c.Element = new(p.dataType()) })
	case "map":
		p.typeArguments(func() {
			p.dataType()
			p.expect(",")
			c.Element = new(p.dataType())
		})
	default:
		c.Type = p.scalar(at, word)
	}
	for levels := p.depth; p.accept("[", "]") || p.accept("ARRAY"); levels++ {
		if levels >= MaxDepth {
			p.tooDeep(at)
		}
		c = batch.Column{Type: batch.JSON, Element: new(c)}
	}
	p.accept("NOT", "NULL")
	return c
}

func (p *parser) scalar(at int, word string) batch.Type {
	t, known := scalarType(word)
	switch word {
	case "time", "bytes", "binary", "varbinary", "bytea", "blob", "multiset", "raw":
		p.fail(at, "type %s is not supported: use VARCHAR", strings.ToUpper(word))
	}
	if !known {
		usual := []string{"BOOLEAN", "BIGINT", "INT", "INTEGER", "DOUBLE", "FLOAT", "DECIMAL", "VARCHAR", "STRING", "TIMESTAMP", "JSON"}
		p.fail(at, "unknown type %q%s", word, suggest.Hint(word, usual))
	}
	p.acceptAny("PRECISION", "VARYING")
	if p.accept("(") {
		list(p, func() int64 { return p.count("a length") })
		p.expect(")")
	}
	if t == batch.Timestamp && p.acceptAny("WITH", "WITHOUT") {
		p.accept("LOCAL")
		p.expect("TIME", "ZONE")
	}
	return t
}

func (p *parser) typeArguments(read func()) {
	if p.accept("<") {
		read()
		p.expect(">")
	} else if p.accept("(") {
		read()
		p.expect(")")
	}
}

func (p *parser) field() batch.Column {
	name := p.anyName("a field's name")
	p.accept(":")
	c := p.dataType()
	c.Name = name.Text
	return c
}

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

// ParseDuration reads lengths such as "2s", "-1.5 hours" and "1 day 6 hours".
func ParseDuration(text string) (batch.Duration, error) {
	rest, negative := strings.CutPrefix(strings.TrimSpace(text), "-")
	rest = strings.TrimPrefix(rest, "+")
	var total batch.Duration
	for more := true; more; more = rest != "" {
		digits := numberLength(rest)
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

// interval reads what follows the word INTERVAL.
func (p *parser) interval(at int) *Expr {
	text := ""
	if p.accept("-") {
		text = "-"
	}
	if kind := p.peek().kind; kind != stringToken && kind != numberToken {
		p.expected("a length, as in INTERVAL '10' SECOND")
	}
	text += p.take().text
	if !strings.ContainsFunc(text, unicode.IsLetter) && p.peek().kind == wordToken && !reserved(p.peek().text) {
		text += " " + p.keyword()
		if p.accept("(") {
			p.count("a precision")
			p.expect(")")
		}
		if p.sees("TO") {
			p.fail(at, "INTERVAL ... TO is not supported: write the units out, as in INTERVAL '1 hour 30 minutes'")
		}
	}
	length, err := ParseDuration(text)
	if err != nil {
		p.fail(at, "%v", err)
	}
	return literal(at, batch.Interval, batch.Value{Int: int64(length)})
}
