package sql

import (
	"strconv"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
)

// How tightly operators bind, loosest first.
const (
	noPower = iota
	orPower
	andPower
	notPower
	isPower
	comparePower
	concatPower
	sumPower
	productPower
	signPower
)

func (p *parser) expression() *Expr { return p.above(noPower) }

// above reads an expression whose operators all bind more tightly than floor.
func (p *parser) above(floor int) *Expr {
	p.enter()
	defer p.leave()
	start := p.at()
	e := p.prefixed()
	for power := p.power(); power > floor; power = p.power() {
		e = p.infix(e, power)
	}
	e.Text = p.since(start)
	return e
}

// power is that of the operator that comes next, if one does.
func (p *parser) power() int {
	t := p.peek()
	if t.is("NOT") {
		if t = p.ahead(1); t.kind != wordToken || t.is("AND") || t.is("OR") || t.is("IS") {
			return noPower
		}
	}
	if t.kind != wordToken && t.kind != symbolToken {
		return noPower
	}
	switch strings.ToUpper(t.text) {
	case "OR":
		return orPower
	case "AND":
		return andPower
	case "IS":
		return isPower
	case "=", "==", "<>", "!=", "<", "<=", ">", ">=", "IN", "BETWEEN", "LIKE", "ILIKE", "SIMILAR", "RLIKE", "REGEXP", "~":
		return comparePower
	case "||":
		return concatPower
	case "+", "-":
		return sumPower
	case "*", "/", "%":
		return productPower
	}
	return noPower
}

func (p *parser) infix(left *Expr, power int) *Expr {
	at := p.at()
	if p.accept("NOT") {
		return p.call(at, "not", p.infix(left, power))
	}
	p.refuse("use LIKE or REGEXP_LIKE", "SIMILAR", "TO")
	switch operator := p.keyword(); operator {
	case "and", "or":
		operands := []*Expr{left, p.above(power)}
		for p.accept(operator) {
			operands = append(operands, p.above(power))
		}
		return p.balanced(at, operator, operands)
	case "is":
		return p.is(at, left)
	case "in":
		p.refuseSubquery()
		p.expect("(")
		values := list(p, p.expression)
		p.expect(")")
		return p.call(at, "in", append([]*Expr{left}, values...)...)
	case "between":
		p.refuse("", "SYMMETRIC")
		low := p.above(power)
		p.expect("AND")
		return p.call(at, "and", p.call(at, ">=", left, low), p.call(at, "<=", left, p.above(power)))
	case "like", "ilike":
		args := []*Expr{left, p.above(power)}
		if p.accept("ESCAPE") {
			args = append(args, p.above(power))
		}
		return p.call(at, operator, args...)
	case "rlike", "regexp", "~":
		return p.call(at, "regexp_like", left, p.above(power))
	case "!=":
		return p.call(at, "<>", left, p.above(power))
	case "==":
		return p.call(at, "=", left, p.above(power))
	default:
		return p.call(at, operator, left, p.above(power))
	}
}

// balanced keeps a long run of AND or OR within the limit on depth.
func (p *parser) balanced(at int, operator string, operands []*Expr) *Expr {
	if len(operands) == 1 {
		return operands[0]
	}
	half := (len(operands) + 1) / 2
	return p.call(at, operator, p.balanced(at, operator, operands[:half]), p.balanced(at, operator, operands[half:]))
}

func (p *parser) is(at int, left *Expr) *Expr {
	negated, e := p.accept("NOT"), left
	switch {
	case p.acceptAny("NULL", "UNKNOWN"):
		e = p.call(at, "is_null", left)
	case p.accept("DISTINCT", "FROM"):
		e = p.call(at, "is_distinct", left, p.above(isPower))
	case p.sees("TRUE") || p.sees("FALSE"):
		e, negated = p.call(at, "is_distinct", left, p.operand()), !negated
	default:
		p.expected("NULL, TRUE, FALSE or DISTINCT FROM")
	}
	if negated {
		return p.call(at, "not", e)
	}
	return e
}

func (p *parser) prefixed() *Expr {
	switch at := p.at(); {
	case p.accept("NOT"):
		return p.call(at, "not", p.above(notPower))
	case p.sees("-") && p.ahead(1).kind == numberToken && !p.ahead(2).is("::"):
		p.take()
		return p.number(at, "-")
	case p.accept("-"):
		return p.call(at, "neg", p.above(signPower))
	case p.accept("+"):
		return p.above(signPower)
	}
	e := p.operand()
	for {
		switch at := p.at(); {
		case p.accept("."):
			e = p.measured(&Expr{Kind: Field, At: p.at(), Args: []*Expr{e}, Path: []Name{p.anyName("a field's name")}})
		case p.accept("["):
			e = p.call(at, "[]", e, p.expression())
			p.expect("]")
		case p.accept("::"):
			e = p.cast(at, e, false)
		default:
			p.refuse("write column.field", "->")
			p.refuse("set the query's time_zone", "AT", "TIME", "ZONE")
			p.refuse("", "COLLATE")
			return e
		}
	}
}

func (p *parser) operand() *Expr {
	t := p.peek()
	at, quoteFollows := t.start, p.ahead(1).kind == stringToken
	p.refuseSubquery()
	switch {
	case t.kind == numberToken:
		return p.number(at, "")
	case t.kind == stringToken:
		return text(at, p.take().text)
	case p.accept("NULL"):
		return literal(at, batch.Null, batch.Value{Null: true})
	case p.accept("TRUE"):
		return literal(at, batch.Bool, batch.Value{Int: 1})
	case p.accept("FALSE"):
		return literal(at, batch.Bool, batch.Value{})
	case p.accept("("):
		e := p.expression()
		if p.sees(",") {
			p.fail(at, "a list of values in parentheses is not supported here: write each by itself")
		}
		p.expect(")")
		return e
	case p.accept("CASE"):
		return p.choice(at)
	case (quoteFollows || p.ahead(1).kind == numberToken || p.ahead(1).is("-") && p.ahead(2).kind == stringToken) && p.accept("INTERVAL"):
		return p.interval(at)
	case quoteFollows && p.acceptAny("TIMESTAMP", "TIMESTAMPTZ", "DATE"):
		return p.measured(&Expr{Kind: Cast, At: at, Args: []*Expr{p.operand()}, Type: batch.Column{Type: batch.Timestamp}, Date: t.is("DATE")})
	case quoteFollows && t.is("TIME"):
		p.fail(at, "TIME values are not supported: use HOUR(time) and MINUTE(time) or, to shift day windows, the query's time_zone")
		return literal(at, batch.Null, batch.Value{Null: true})
	case t.kind == wordToken && !t.isName() && (p.ahead(1).is(",") || p.ahead(1).is("FROM") || p.ahead(1).is("=")):
		p.name("an expression")
		return literal(at, batch.Null, batch.Value{Null: true})
	case !t.isName():
		p.expected("an expression")
		return literal(at, batch.Null, batch.Value{Null: true})
	case t.kind == wordToken && p.ahead(1).is("("):
		return p.function()
	case t.is("CURRENT_TIMESTAMP") || t.is("CURRENT_DATE") || t.is("LOCALTIMESTAMP"):
		return p.call(at, p.keyword())
	}
	return p.reference()
}

func (p *parser) reference() *Expr {
	if p.sees("ARRAY", "[") || p.sees("MAP", "[") {
		p.fail(p.at(), "%s[...] values are not supported", strings.ToUpper(p.peek().text))
	}
	e := &Expr{Kind: Reference, At: p.at()}
	for more := true; more; more = p.accept(".") {
		if e.Path = append(e.Path, p.anyName("a name")); len(e.Path) > MaxDepth {
			p.tooDeep(e.At)
		}
	}
	return e
}

func (p *parser) refuseSubquery() {
	if p.sees("(", "SELECT") || p.sees("(", "WITH") || p.sees("EXISTS", "(") || p.ahead(1).is("(") && p.ahead(2).is("SELECT") && p.peek().isName() {
		p.fail(p.at(), "a subquery in an expression is not supported: put it in FROM and JOIN it")
	}
}

func (p *parser) number(at int, sign string) *Expr {
	t := p.take()
	if after := p.peek(); after.start == t.end && after.kind == wordToken && !reserved(after.text) {
		p.fail(at, "%.40q is not a number: a name that starts with a digit goes in double quotes, and a length of time is INTERVAL '10' SECOND",
			t.text+after.text)
	}
	if skipDigits(t.text, 0) == len(t.text) {
		n, err := strconv.ParseInt(sign+t.text, 10, 64)
		if err != nil {
			p.fail(at, "this number does not fit in a BIGINT: add .0 to make it a DOUBLE")
		}
		return literal(at, batch.Int, batch.Value{Int: n})
	}
	x, err := strconv.ParseFloat(sign+t.text, 64)
	if err != nil {
		p.fail(at, "this number does not fit in a DOUBLE")
	}
	return literal(at, batch.Float, batch.Value{Float: x})
}

// choice reads what follows the word CASE.
func (p *parser) choice(at int) *Expr {
	var subject *Expr
	if !p.sees("WHEN") {
		subject = p.expression()
	}
	var args []*Expr
	for more := true; more; more = p.sees("WHEN") {
		p.expect("WHEN")
		condition := p.expression()
		if subject != nil && p.accept(",") {
			condition = p.call(condition.At, "in", append([]*Expr{subject, condition}, list(p, p.expression)...)...)
		} else if subject != nil {
			condition = p.call(condition.At, "=", subject, condition)
		}
		p.expect("THEN")
		args = append(args, condition, p.expression())
	}
	otherwise := literal(at, batch.Null, batch.Value{Null: true})
	if p.accept("ELSE") {
		otherwise = p.expression()
	}
	p.expect("END")
	return p.call(at, "case", append(args, otherwise)...)
}

func literal(at int, t batch.Type, v batch.Value) *Expr {
	return &Expr{Kind: Literal, At: at, Type: batch.Column{Type: t}, Value: v}
}

func text(at int, s string) *Expr { return literal(at, batch.Text, batch.Value{Text: s}) }

func (p *parser) call(at int, name string, args ...*Expr) *Expr {
	return p.measured(&Expr{Kind: Call, At: at, Func: name, Args: args})
}

// measured bounds the height of trees that loops build, such as a+b+c+...
func (p *parser) measured(e *Expr) *Expr {
	for _, arg := range e.Args {
		e.height = max(e.height, arg.height+1)
	}
	if e.height > MaxDepth {
		p.tooDeep(e.At)
	}
	return e
}
