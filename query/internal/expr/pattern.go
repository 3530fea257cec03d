package expr

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/format"
)

// maxPattern limits a regular expression, in bytes and with its repeats written out.
const maxPattern = 16 << 10

func patternFunctions() table {
	return table{
		"like":           {def(boolean, buildLike, varchar, varchar), def(boolean, buildLike, varchar, varchar, varchar)},
		"ilike":          {def(boolean, buildLike, varchar, varchar), def(boolean, buildLike, varchar, varchar, varchar)},
		"regexp_like":    {def(boolean, buildRegexpLike, varchar, varchar)},
		"regexp_extract": {def(varchar, buildRegexpExtract, varchar, varchar, bigint)},
		"regexp_replace": {def(varchar, buildRegexpReplace, varchar, varchar, varchar)},
	}
}

// pattern holds the compiled form of the text that it was last given.
type pattern[P comparable] struct {
	compile  func(string) (P, error)
	source   string
	compiled P
}

// newPattern stands for the call's second argument, which it compiles at once if
// that is a literal.
func newPattern[P comparable](c *call, compile func(string) (P, error)) (p *pattern[P], err error) {
	p = &pattern[P]{compile: compile}
	if arg := c.Args[1]; isLiteral(arg) && !arg.Literal.Null {
		_, err = p.get(arg.Literal.Text)
	}
	return p, err
}

func (p *pattern[P]) get(source string) (_ P, err error) {
	var none P
	if p.compiled == none || source != p.source {
		p.source = strings.Clone(source)
		p.compiled, err = p.compile(p.source)
	}
	return p.compiled, err
}

func compileRegexp(source string) (*regexp.Regexp, error) {
	tooLarge := len(source) > maxPattern
	if !tooLarge {
		tree, err := syntax.Parse(source, syntax.Perl)
		if fault := (*syntax.Error)(nil); errors.As(err, &fault) {
			return nil, fmt.Errorf("cannot read the regular expression %s: %s at %s; the syntax is RE2's, without look-around or back-references",
				format.Quote(source), fault.Code, format.Quote(fault.Expr))
		}
		tooLarge = err == nil && expandedSize(tree) > maxPattern
	}
	if tooLarge {
		return nil, fmt.Errorf("the pattern %s is longer than the limit of %d, repeats included", format.Quote(source), maxPattern)
	}
	return regexp.Compile(source)
}

func expandedSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += expandedSize(sub)
	}
	return min(size*max(1, tree.Min, tree.Max), maxPattern+1)
}

// likePattern is the plain text around each %, or else a regular expression.
type likePattern struct {
	pieces  []string
	general *regexp.Regexp
}

func buildLike(c *call) (node, error) {
	escape := rune(-1)
	if len(c.Args) == 3 {
		v, err := c.literal(2, "ESCAPE")
		if err != nil {
			return nil, err
		}
		if length(v.Text) != 1 {
			return nil, fmt.Errorf("ESCAPE takes one character, not %s", format.Quote(v.Text))
		}
		escape, _ = utf8.DecodeRuneInString(v.Text)
	}
	p, err := newPattern(c, func(source string) (*likePattern, error) { return compileLike(source, escape, c.Func == "ilike") })
	return c.strict(c.nodes[:2], each2(c.arena, func(_ *arena, s, source string) (int64, error) {
		like, err := p.get(source)
		return bit(err == nil && like.matches(s)), err
	})), err
}

func compileLike(source string, escape rune, anyCase bool) (*likePattern, error) {
	var pieces []string
	var piece, general []byte
	plain, escaped := !anyCase, false
	for _, r := range source {
		switch {
		case !escaped && r == escape:
			escaped = true
		case !escaped && r == '%':
			pieces, piece = append(pieces, string(piece)), piece[:0]
			general = append(general, ".*"...)
		case !escaped && r == '_':
			plain, general = false, append(general, '.')
		default:
			escaped, piece = false, utf8.AppendRune(piece, r)
			general = append(general, regexp.QuoteMeta(string(r))...)
		}
	}
	if escaped {
		return nil, fmt.Errorf("the LIKE pattern %s ends in its escape character; write that twice to match it", format.Quote(source))
	}
	if plain {
		return &likePattern{pieces: append(pieces, string(piece))}, nil
	}
	flags := "(?s)"
	if anyCase {
		flags = "(?is)"
	}
	compiled, err := compileRegexp(flags + "^" + string(general) + "$")
	if err != nil {
		return nil, err
	}
	return &likePattern{general: compiled}, nil
}

func (p *likePattern) matches(s string) bool {
	if p.general != nil {
		return p.general.MatchString(s)
	}
	last := len(p.pieces) - 1
	if last == 0 {
		return s == p.pieces[0]
	}
	s, found := strings.CutPrefix(s, p.pieces[0])
	for i := 1; found && i < last; i++ {
		_, s, found = strings.Cut(s, p.pieces[i])
	}
	return found && strings.HasSuffix(s, p.pieces[last])
}

func buildRegexpLike(c *call) (node, error) {
	p, err := newPattern(c, compileRegexp)
	return c.strict(c.nodes, each2(c.arena, func(_ *arena, s, source string) (int64, error) {
		re, err := p.get(source)
		return bit(err == nil && re.MatchString(s)), err
	})), err
}

func checkGroup(re *regexp.Regexp, group int64) error {
	if group < 0 || group > int64(re.NumSubexp()) {
		return fmt.Errorf("the regular expression %s has no group %d", format.Quote(re.String()), group)
	}
	return nil
}

func buildRegexpExtract(c *call) (node, error) {
	p, err := newPattern(c, compileRegexp)
	if group := c.Args[2]; p.compiled != nil && isLiteral(group) {
		err = checkGroup(p.compiled, group.Literal.Int)
	}
	return c.strict(c.nodes, each3(c.arena, func(_ *arena, s, source string, group int64) (string, error) {
		re, err := p.get(source)
		if err != nil {
			return "", err
		}
		if err := checkGroup(re, group); err != nil {
			return "", err
		}
		bounds := re.FindStringSubmatchIndex(s)
		if bounds == nil || bounds[2*group] < 0 {
			return "", errNull
		}
		return s[bounds[2*group]:bounds[2*group+1]], nil
	})), err
}

func buildRegexpReplace(c *call) (node, error) {
	p, err := newPattern(c, compileRegexp)
	if with := c.Args[2]; p.compiled != nil && isLiteral(with) {
		_, err = expand(new(arena), nil, p.compiled, with.Literal.Text, "", make([]int, 2*p.compiled.NumSubexp()+2))
	}
	return c.strict(c.nodes, each3(c.arena, func(a *arena, s, source, with string) (string, error) {
		re, err := p.get(source)
		if err != nil {
			return "", err
		}
		// The bounds of each match take about as much memory as this much text.
		most := maxArena / (16*re.NumSubexp() + 64)
		matches := re.FindAllStringSubmatchIndex(s, most+1)
		if len(matches) > most {
			return "", fmt.Errorf("the regular expression %s matches one text more than %d times", format.Quote(source), most)
		}
		text, done := a.bytes, 0
		for _, bounds := range matches {
			if text, err = expand(a, append(text, s[done:bounds[0]]...), re, with, s, bounds); err != nil {
				return "", err
			}
			done = bounds[1]
		}
		return a.keep(append(text, s[done:]...))
	})), err
}

// expand appends a replacement, in which $1 and \1 stand for a group, and a
// backslash makes any other character plain.
func expand(a *arena, to []byte, re *regexp.Regexp, with, s string, bounds []int) ([]byte, error) {
	for i := 0; i < len(with); i++ {
		c, more := with[i], i+1 < len(with)
		switch {
		case more && (c == '$' || c == '\\') && '0' <= with[i+1] && with[i+1] <= '9':
			i++
			group := int64(with[i] - '0')
			if err := checkGroup(re, group); err != nil {
				return nil, err
			}
			if start := bounds[2*group]; start >= 0 {
				to = append(to, s[start:bounds[2*group+1]]...)
			}
		case more && c == '\\':
			i++
			to = append(to, with[i])
		default:
			to = append(to, c)
		}
		if a.tooLong(to) {
			return nil, errLongText
		}
	}
	return to, nil
}
