package sql

import (
	"strings"
	"unicode"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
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
	length, err := format.ParseInterval(text)
	if err != nil {
		p.fail(at, "%v", err)
	}
	return literal(at, batch.Interval, batch.Value{Int: int64(length)})
}
