package sql

import (
	"fmt"
	"strconv"
	"strings"
)

// Parse returns the statements of text, or an *Error.
func Parse(text string) ([]*Statement, error) {
	var statements []*Statement
	for l := (lexer{text: text}); l.at < len(text); {
		tokens, err := l.statement()
		if err != nil {
			return nil, err
		}
		if len(tokens) == 1 {
			continue
		}
		p := parser{text: text, tokens: tokens}
		s := p.statement()
		if p.peek().kind != endToken {
			p.expected("the end of the statement")
		}
		if p.err != nil {
			return nil, p.err
		}
		s.Text, s.Canonical = p.since(tokens[0].start), p.canonical()
		statements = append(statements, s)
	}
	return statements, nil
}

// parser reads one statement. After the first error it sees only the end token,
// so every rule returns at once and callers need not check.
type parser struct {
	text   string
	tokens []token
	next   int
	depth  int
	err    error
}

func (p *parser) peek() token { return p.ahead(0) }

func (p *parser) ahead(n int) token { return p.tokens[min(p.next+n, len(p.tokens)-1)] }

func (p *parser) at() int { return p.peek().start }

func (p *parser) take() token {
	t := p.peek()
	if t.kind != endToken {
		p.next++
	}
	return t
}

// keyword takes a word whose letter case does not matter, and gives it in lower case.
func (p *parser) keyword() string {
	p.tokens[p.next].keyword = true
	return strings.ToLower(p.take().text)
}

// since returns the source from start to the end of the last token taken.
func (p *parser) since(start int) string {
	return p.text[start:max(start, p.tokens[max(p.next-1, 0)].end)]
}

func (t token) is(text string) bool {
	return (t.kind == wordToken || t.kind == symbolToken) && strings.EqualFold(t.text, text)
}

// sees reports whether these words and symbols come next.
func (p *parser) sees(texts ...string) bool {
	for i, text := range texts {
		if !p.ahead(i).is(text) {
			return false
		}
	}
	return true
}

func (p *parser) accept(texts ...string) bool {
	if !p.sees(texts...) {
		return false
	}
	for range texts {
		p.keyword()
	}
	return true
}

func (p *parser) acceptAny(texts ...string) bool {
	for _, text := range texts {
		if p.accept(text) {
			return true
		}
	}
	return false
}

// acceptNoise accepts words that the canonical form leaves out.
func (p *parser) acceptNoise(texts ...string) bool {
	first := p.next
	found := p.accept(texts...)
	for i := first; i < p.next; i++ {
		p.tokens[i].noise = true
	}
	return found
}

func (p *parser) expect(texts ...string) {
	for _, text := range texts {
		if p.accept(text) {
			continue
		}
		if endsWord(rune(text[0])) {
			text = strconv.Quote(text)
		}
		p.expected(text)
	}
}

func (p *parser) fail(at int, format string, args ...any) {
	if p.err == nil {
		p.err = Errorf(at, format, args...)
	}
	p.next = len(p.tokens) - 1
}

func (p *parser) expected(what string) {
	const longest = 40
	t, found := p.peek(), "the end of the statement"
	if t.kind != endToken {
		found = fmt.Sprintf("%.*q", longest, p.text[t.start:t.end])
	}
	switch {
	case t.kind == symbolToken && strings.ContainsAny(t.text, "‘’“”"):
		found += ": use straight quotes"
	case t.is("CREATE") || t.is("DROP") || t.is("INSERT") || t.is("SELECT"):
		found += `: is a ";" missing before it?`
	}
	p.fail(t.start, "expected %s, but found %s", what, found)
}

// refuse fails if these words come next.
func (p *parser) refuse(wayOut string, texts ...string) {
	if !p.sees(texts...) {
		return
	}
	if wayOut != "" {
		wayOut = ": " + wayOut
	}
	p.fail(p.at(), "%s is not supported%s", strings.TrimSuffix(strings.Join(texts, " "), " ("), wayOut)
}

func (p *parser) enter() {
	if p.depth++; p.depth > MaxDepth {
		p.tooDeep(p.at())
	}
}

func (p *parser) leave() { p.depth-- }

func (p *parser) tooDeep(at int) {
	p.fail(at, "this is nested more deeply than the limit of %d levels", MaxDepth)
}

func (t token) isName() bool {
	return t.kind == quotedToken || t.kind == wordToken && !reserved(t.text)
}

func reserved(word string) bool {
	switch strings.ToUpper(word) {
	case "AND", "AS", "BETWEEN", "CASE", "CREATE", "CROSS", "DISTINCT", "ELSE", "EXCEPT", "FALSE", "FROM", "GROUP",
		"HAVING", "IN", "INNER", "INTERSECT", "INTO", "IS", "JOIN", "LIKE", "LIMIT", "NOT", "NULL", "ON", "OR",
		"ORDER", "SELECT", "THEN", "TRUE", "UNION", "USING", "WHEN", "WHERE", "WITH":
		return true
	}
	return false
}

func (p *parser) name(what string) Name {
	if t := p.peek(); t.kind == wordToken && reserved(t.text) {
		p.fail(t.start, "expected %s, but found the keyword %s: if it is a name, write %q", what, strings.ToUpper(t.text), t.text)
	}
	return p.anyName(what)
}

// anyName is for places where a reserved word can only be a name.
func (p *parser) anyName(what string) Name {
	if t := p.peek(); t.kind != wordToken && t.kind != quotedToken {
		p.expected(what)
	} else if t.text == "" {
		p.fail(t.start, "a name cannot be empty: text goes in single quotes")
	}
	t := p.take()
	return Name{Text: t.text, Quoted: t.kind == quotedToken, At: t.start}
}

func (p *parser) names() []Name {
	p.expect("(")
	names := list(p, func() Name { return p.name("a column name") })
	p.expect(")")
	return names
}

// list reads one or more entries with commas between them.
func list[T any](p *parser, entry func() T) []T {
	entries := []T{entry()}
	for p.accept(",") {
		entries = append(entries, entry())
	}
	return entries
}

func (p *parser) count(what string) int64 {
	n, err := strconv.ParseInt(p.peek().text, 10, 32)
	if p.peek().kind != numberToken || err != nil {
		p.expected(what + ", as a whole number from 0 to 2147483647")
	}
	p.take()
	return n
}

func (p *parser) quotedText(what string) string {
	if p.peek().kind != stringToken {
		p.expected(what + " in single quotes")
	}
	return p.take().text
}

func (p *parser) canonical() string {
	var words []string
	for _, t := range p.tokens {
		switch {
		case t.noise || t.kind == endToken:
		case t.keyword && t.kind == wordToken:
			words = append(words, strings.ToUpper(t.text))
		default:
			words = append(words, p.text[t.start:t.end])
		}
	}
	return strings.Join(words, " ")
}
