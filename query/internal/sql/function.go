package sql

import (
	"strconv"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
)

// function reads a call, and rewrites those with a syntax of their own as plain ones.
func (p *parser) function() *Expr {
	at, name := p.at(), p.keyword()
	if wayOut := insteadOf(name); wayOut != "" {
		p.fail(at, "%s is not supported: %s", strings.ToUpper(name), wayOut)
	}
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
	return p.respell(e)
}

// insteadOf says what to write for a function that other dialects have.
func insteadOf(name string) string {
	switch name {
	case "median", "quantile", "quantile_cont", "quantile_disc", "percentile", "percentile_cont", "percentile_disc":
		return "APPROX_PERCENTILE(value, 0.5) is within 1%"
	case "time_bucket", "date_bin":
		return "use TUMBLE(table, time, size) in FROM, and group by window_start"
	case "listagg", "string_agg", "group_concat", "array_agg", "collect":
		return "add the value to GROUP BY, to get a row for each"
	case "overlay":
		return "join the parts with SUBSTRING and ||"
	case "convert_tz":
		return "DATE_FORMAT(time, pattern, zone) gives the local time in a zone"
	}
	return ""
}

// respell turns other dialects' names for a function into those that the planner knows.
func (p *parser) respell(e *Expr) *Expr {
	switch n := len(e.Args); {
	case n == 2 && (e.Func == "arg_max" || e.Func == "max_by"):
		e.Func = "last_value"
	case n == 2 && (e.Func == "arg_min" || e.Func == "min_by"), n == 1 && e.Func == "any_value":
		e.Func = "first_value"
	case n == 1 && e.Func == "count_if" && !e.Distinct:
		condition := e.Args[0]
		if e.Filter != nil {
			condition = p.call(e.At, "and", e.Filter, condition)
		}
		e.Func, e.Args, e.Filter = "count", nil, condition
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
	case (name == "ceil" || name == "ceiling") && p.sees("TO"):
		p.fail(at, "CEIL(time TO unit) is not supported: use FLOOR(time TO unit), and add an INTERVAL")
	case (name == "first_value" || name == "last_value") && p.accept("ORDER", "BY"):
		args = append(args, p.expression())
		if !p.accept("ASC") && p.accept("DESC") {
			name = map[string]string{"first_value": "last_value", "last_value": "first_value"}[name]
		}
	}
	if p.sees("ORDER", "BY") {
		p.fail(p.at(), "ORDER BY inside %s is not supported", strings.ToUpper(name))
	}
	p.nullTreatment(name)
	e := p.call(at, name, args...)
	e.Distinct = distinct
	return e
}

// nullTreatment accepts IGNORE NULLS where it says what happens anyway.
func (p *parser) nullTreatment(name string) {
	if name == "first_value" || name == "last_value" {
		p.accept("IGNORE", "NULLS")
	}
	p.refuse("", "IGNORE", "NULLS")
	p.refuse("", "RESPECT", "NULLS")
}

func (p *parser) modifiers(e *Expr) {
	p.refuse("for a percentile use APPROX_PERCENTILE(value, 0.95)", "WITHIN", "GROUP")
	p.nullTreatment(e.Func)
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
	places, rounded := p.scale()
	e := p.measured(&Expr{Kind: Cast, At: at, Args: []*Expr{value}, Type: p.dataType(), Try: try})
	e.Date = toDate && e.Type.Type == batch.Timestamp
	if rounded && e.Type.Type == batch.Float {
		return p.call(at, "round", e, literal(at, batch.Int, batch.Value{Int: places}))
	}
	return e
}

// scale returns the decimal places of a type such as DECIMAL(9, 2), if one comes next.
func (p *parser) scale() (places int64, given bool) {
	if !p.sees("DECIMAL", "(") && !p.sees("DEC", "(") && !p.sees("NUMERIC", "(") {
		return 0, false
	}
	if !p.ahead(3).is(",") {
		return 0, true
	}
	places, err := strconv.ParseInt(p.ahead(4).text, 10, 32)
	return places, err == nil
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
