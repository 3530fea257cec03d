package sql

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
)

func (p *parser) statement() *Statement {
	s := &Statement{Kind: plan.BareQuery, Name: Name{At: p.at()}}
	p.refuse("use CREATE OR REPLACE", "ALTER")
	p.refuse("use weir explain", "EXPLAIN")
	p.refuse("use weir tables or weir queries", "SHOW")
	p.refuse("give options as CREATE QUERY name WITH (...) AS SELECT ...", "SET")
	p.refuse("SELECT * with LIMIT 1 shows the columns", "DESCRIBE")
	p.refuse("write the statements by themselves, and they run together", "EXECUTE")
	for _, word := range []string{"UPDATE", "DELETE", "MERGE", "TRUNCATE", "USE", "BEGIN"} {
		p.refuse("", word)
	}
	switch {
	case p.accept("CREATE"):
		p.create(s)
	case p.accept("DROP"):
		s.Kind = p.objectKind(plan.DropTable, plan.DropView, plan.DropQuery, plan.DropFunction)
		s.IfExists = p.accept("IF", "EXISTS")
		s.Name = p.objectName()
	case p.sees("INSERT") || p.seesQuery():
		p.insertOrQuery(s)
	default:
		p.expected("SELECT, CREATE, INSERT or DROP")
	}
	return s
}

func (p *parser) objectKind(table, view, query, function plan.StatementKind) plan.StatementKind {
	p.refuse("use CREATE QUERY", "MATERIALIZED", "VIEW")
	switch {
	case p.accept("TABLE"):
		return table
	case p.accept("VIEW"):
		return view
	case p.accept("FUNCTION"):
		return function
	case !p.accept("QUERY"):
		p.expected("TABLE, VIEW, FUNCTION or QUERY")
	}
	return query
}

func (p *parser) objectName() Name {
	name := p.name("a name")
	switch {
	case utf8.RuneCountInString(name.Text) > maxNameLength:
		p.fail(name.At, "this name is longer than the limit of %d characters", maxNameLength)
	case strings.ContainsFunc(name.Text, func(r rune) bool { return r == '/' || unicode.IsControl(r) }):
		p.fail(name.At, `a name cannot hold "/" or a control character`)
	case p.sees("."):
		p.fail(name.At, "a site's name cannot be given here: a statement applies at the site where it is deployed")
	}
	p.refuseDash()
	return name
}

// refuseDash explains what is wrong with a bare name such as box-1.
func (p *parser) refuseDash() {
	if p.sees("-") && p.at() == p.tokens[p.next-1].end {
		p.fail(p.at(), `a name with "-" goes in double quotes, as in "box-1"`)
	}
}

func (p *parser) create(s *Statement) {
	s.Replace = p.acceptNoise("OR", "REPLACE")
	p.acceptAny("TEMPORARY", "TEMP")
	s.Kind = p.objectKind(plan.CreateTable, plan.CreateView, plan.CreateQuery, plan.CreateFunction)
	if s.Replace && p.sees("IF", "NOT", "EXISTS") {
		p.fail(p.at(), "OR REPLACE and IF NOT EXISTS contradict each other: keep one")
	}
	s.IfNotExists = p.acceptNoise("IF", "NOT", "EXISTS")
	s.Name = p.objectName()
	switch s.Kind {
	case plan.CreateTable:
		p.table(s)
	case plan.CreateFunction:
		p.functionBody(s)
	case plan.CreateView:
		if p.sees("(") {
			s.Names = p.names()
		}
		p.comment()
		s.Options = p.options()
		p.expect("AS")
		s.Query = p.query()
	default:
		s.Options = p.options()
		p.expect("AS")
		p.insertOrQuery(s)
	}
}

func (p *parser) insertOrQuery(s *Statement) {
	p.refuse("use INSERT INTO", "INSERT", "OVERWRITE")
	if p.accept("INSERT") {
		p.expect("INTO")
		s.Sink = p.objectName()
		if p.sees("(") && !p.seesQuery() {
			s.Names = p.names()
		}
	}
	s.Query = p.query()
}

func (p *parser) comment() {
	if p.accept("COMMENT") {
		p.quotedText("a comment")
	}
}

func (p *parser) table(s *Statement) {
	if p.accept("(") {
		seen := map[string]bool{}
		for more := true; more && !p.sees(")"); more = p.accept(",") {
			p.tableElement(s, seen)
		}
		p.expect(")")
	}
	p.comment()
	p.refuse("", "PARTITIONED", "BY")
	s.Options = p.options()
	p.refuse("list the columns", "LIKE")
	if p.sees("AS") {
		p.fail(p.at(), "CREATE TABLE ... AS is not supported: use CREATE VIEW, or CREATE TABLE and INSERT INTO")
	}
	if s.Watermark != nil && len(s.Columns) > 0 {
		p.checkWatermark(&s.Watermark.Column, s.Columns)
	}
}

func (p *parser) checkWatermark(name *Name, columns []batch.Column) {
	switch i := batch.FindColumn(columns, name.Text); {
	case name.Matches(plan.TimeColumn):
		p.fail(name.At, "%s needs no WATERMARK: remove the clause", plan.TimeColumn)
	case i < 0:
		var known []string
		for _, c := range columns {
			known = append(known, c.Name)
		}
		p.fail(name.At, "unknown column %q%s", name.Text, suggest.Hint(name.Text, known))
	case columns[i].Type != batch.Timestamp:
		p.fail(name.At, "a WATERMARK needs a TIMESTAMP, but %q is %s: declare it as TIMESTAMP, which reads text and epoch numbers too",
			name.Text, columns[i].Type)
	default:
		name.Text = columns[i].Name
	}
}

func (p *parser) tableElement(s *Statement, seen map[string]bool) {
	switch at := p.at(); {
	case p.accept("WATERMARK", "FOR"):
		if s.Watermark != nil {
			p.fail(at, "a table has only one WATERMARK")
		}
		s.Watermark = p.watermark()
	case p.sees("PRIMARY", "KEY") || p.sees("CONSTRAINT") && p.ahead(2).is("PRIMARY"):
		if p.accept("CONSTRAINT") {
			p.name("a name")
		}
		p.expect("PRIMARY", "KEY")
		for _, name := range p.names() {
			s.addKey(name.Text)
		}
		p.accept("NOT", "ENFORCED")
	default:
		s.Columns = append(s.Columns, p.column(s, seen))
	}
}

func (p *parser) column(s *Statement, seen map[string]bool) batch.Column {
	name := p.name("a column name")
	folded := strings.ToLower(name.Text)
	switch {
	case folded == plan.SiteColumn || folded == plan.TimeColumn:
		p.fail(name.At, "every table has %[1]s already: leave it out, or write %[1]s_ for the input's own field of that name", folded)
	case seen[name.Text] || !name.Quoted && seen[folded]:
		p.fail(name.At, "there are two columns named %q", name.Text)
	case p.sees("AS", "PROCTIME"):
		p.fail(name.At, "PROCTIME() is not supported: remove this column and use _time, when the row arrived, which every table has")
	case p.sees("AS"):
		p.fail(name.At, "computed columns are not supported: compute it in a view, or declare an epoch number or a text time as TIMESTAMP")
	}
	p.refuseDash()
	seen[name.Text] = true
	seen[folded] = seen[folded] || !name.Quoted
	column := p.dataType()
	column.Name = name.Text
	for more := true; more; {
		if more = p.accept("PRIMARY", "KEY"); more {
			s.addKey(name.Text)
		}
		more = more || p.accept("NOT", "NULL") || p.accept("NULL") || p.accept("NOT", "ENFORCED")
	}
	p.refuse("_site and _time say where and when a row arrived, and options such as topic_column fill a column from a broker", "METADATA")
	p.refuse("use COALESCE in the query", "DEFAULT")
	p.comment()
	return column
}

func (p *parser) watermark() *Watermark {
	w := &Watermark{Column: p.name("a column name")}
	p.expect("AS")
	at := p.at()
	same := strings.EqualFold(p.name("a column name").Text, w.Column.Text)
	if p.accept("-") {
		delay := p.operand()
		same = same && delay.Kind == Literal && delay.Type.Type == batch.Interval && delay.Value.Int >= 0
		w.Delay = batch.Duration(delay.Value.Int)
	}
	if !same || !p.sees(",") && !p.sees(")") {
		p.fail(at, "a watermark is its column less a delay, as in %s - INTERVAL '2' SECOND", w.Column.Text)
	}
	return w
}

func (p *parser) options() []Option {
	if !p.accept("WITH") {
		return nil
	}
	const most = 200
	var options []Option
	p.expect("(")
	for more := true; more && !p.sees(")"); more = p.accept(",") {
		o := p.option()
		if slices.ContainsFunc(options, func(earlier Option) bool { return earlier.Key == o.Key }) {
			p.fail(o.At, "option %q is given twice", o.Key)
		}
		if options = append(options, o); len(options) > most {
			p.fail(o.At, "there are more options than the limit of %d", most)
		}
	}
	p.expect(")")
	return options
}

func (p *parser) option() Option {
	o, first := Option{At: p.at()}, p.next
	o.Key = strings.ToLower(p.optionText("an option's name", "="))
	for i := first; i < p.next; i++ {
		p.tokens[i].keyword = true
	}
	p.expect("=")
	o.ValueAt = p.at()
	if p.accept("(") {
		o.Value = strings.Join(list(p, func() string { return p.optionText("a value", ",") }), ",")
		p.expect(")")
	} else {
		o.Value = p.optionText("a value", ",")
	}
	return o
}

// optionText reads quoted text, or bare text up to a space, such as a.b or 2s.
func (p *parser) optionText(what, stop string) string {
	first := p.peek()
	if first.kind == stringToken || first.kind == quotedToken {
		return p.take().text
	}
	end := first.start
	for t := first; t.start == end && t.kind != endToken && !t.is(stop) && !t.is(")"); t = p.peek() {
		end = p.take().end
	}
	if end == first.start {
		p.expected(what)
	}
	return p.text[first.start:end]
}

// addKey takes a column of the primary key, which may be declared both at the column and for the table.
func (s *Statement) addKey(column string) {
	if !slices.ContainsFunc(s.Key, func(known string) bool { return strings.EqualFold(known, column) }) {
		s.Key = append(s.Key, column)
	}
}
