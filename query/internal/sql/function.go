package sql

import (
	"strings"

	"github.com/weir-stream/weir/internal/batch"
)

// function reads a call, and rewrites those with a syntax of their own as plain ones.
func (p *parser) function() *Expr {
	at, name := p.at(), p.keyword()
	p.expect("(")
	var e *Expr
	switch name {
	case "cast", "try_cast":
		value := p.expression()
		p.expect("AS")
		e = p.cast(at, value, name == "try_cast")
	case "extract":
		unit := p.unit()
		if !p.accept(",") {
			p.expect("FROM")
		}
		e = p.call(at, name, unit, p.expression())
	case "timestampadd", "timestampdiff", "date_trunc", "date_part":
		unit := p.unit()
		p.expect(",")
		e = p.call(at, name, append([]*Expr{unit}, list(p, p.expression)...)...)
	case "position":
		needle := p.above(comparePower)
		if !p.accept(",") {
			p.expect("IN")
		}
		e = p.call(at, name, needle, p.expression())
	case "trim":
		e = p.trim(at)
	default:
		e = p.arguments(at, name)
	}
	p.expect(")")
	if e.Kind == Call {
		p.modifiers(e)
	}
	return e
}

func (p *parser) arguments(at int, name string) *Expr {
	distinct := !p.accept("ALL") && p.accept("DISTINCT")
	if p.sees("*") && name != "count" && name != "count_kept" {
		p.fail(p.at(), "%s does not take *: name a column", strings.ToUpper(name))
	}
	var args []*Expr
	if !p.accept("*") && !p.sees(")") {
		args = list(p, p.expression)
	}
	switch {
	case len(args) != 1:
	case (name == "substring" || name == "substr") && p.accept("FROM"):
		if args = append(args, p.expression()); p.accept("FOR") {
			args = append(args, p.expression())
		}
	case name == "floor" && p.accept("TO"):
		name, args = "date_trunc", []*Expr{p.unit(), args[0]}
	case (name == "first_value" || name == "last_value") && p.accept("ORDER", "BY"):
		args = append(args, p.expression())
		if !p.accept("ASC") && p.accept("DESC") {
			name = map[string]string{"first_value": "last_value", "last_value": "first_value"}[name]
		}
	}
	if p.sees("ORDER", "BY") {
		p.fail(p.at(), "ORDER BY inside %s is not supported", strings.ToUpper(name))
	}
	p.refuseNullTreatment()
	e := p.call(at, name, args...)
	e.Distinct = distinct
	return e
}

func (p *parser) refuseNullTreatment() {
	p.refuse("", "IGNORE", "NULLS")
	p.refuse("", "RESPECT", "NULLS")
}

func (p *parser) modifiers(e *Expr) {
	p.refuse("for a percentile use APPROX_PERCENTILE(value, 0.95)", "WITHIN", "GROUP")
	p.refuseNullTreatment()
	if p.accept("FILTER", "(") {
		p.expect("WHERE")
		e.Filter = p.expression()
		p.expect(")")
	}
	if p.accept("OVER") {
		e.Over = p.over()
	}
}

// unit reads a unit of time, bare or quoted, as a literal.
func (p *parser) unit() *Expr {
	at := p.at()
	if p.peek().kind == wordToken {
		return text(at, p.keyword())
	}
	return text(at, strings.ToLower(p.quotedText("a unit of time, bare or")))
}

// cast reads the type to which value is cast.
func (p *parser) cast(at int, value *Expr, try bool) *Expr {
	toDate := p.sees("DATE")
	e := p.measured(&Expr{Kind: Cast, At: at, Args: []*Expr{value}, Type: p.dataType(), Try: try})
	if toDate && e.Type.Type == batch.Timestamp {
		return p.call(at, "date_trunc", text(at, "day"), e)
	}
	return e
}

func (p *parser) trim(at int) *Expr {
	name := "trim"
	switch {
	case p.accept("LEADING"):
		name = "ltrim"
	case p.accept("TRAILING"):
		name = "rtrim"
	default:
		p.accept("BOTH")
	}
	if p.accept("FROM") {
		return p.call(at, name, p.expression())
	}
	args := list(p, p.expression)
	if len(args) == 1 && p.accept("FROM") {
		args = []*Expr{p.expression(), args[0]}
	}
	return p.call(at, name, args...)
}
