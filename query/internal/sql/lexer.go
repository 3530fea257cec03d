package sql

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	wordToken
	quotedToken
	stringToken
	numberToken
	symbolToken
)

type token struct {
	kind tokenKind
	// text is without its quotes, if it had any.
	text       string
	start, end int
	// keyword is set once the parser knows that the word's letter case means
	// nothing, and noise if the word is no part of the canonical form.
	keyword, noise bool
}

const byteOrderMark = '\uFEFF'

type lexer struct {
	text string
	at   int
}

// statement returns the tokens up to the next semicolon, and then an end token.
func (l *lexer) statement() ([]token, error) {
	var tokens []token
	for {
		t, err := l.next()
		if err != nil {
			return nil, err
		}
		if t.kind == endToken {
			if len(tokens) > 0 {
				t.start = tokens[len(tokens)-1].end
			}
			return append(tokens, t), nil
		}
		tokens = append(tokens, t)
		if t.end-tokens[0].start > maxStatementBytes {
			return nil, Errorf(tokens[0].start, "this statement is longer than the limit of %d KiB", maxStatementBytes>>10)
		}
	}
}

func (l *lexer) next() (token, error) {
	if err := l.skipBlanks(); err != nil {
		return token{}, err
	}
	start, rest := l.at, l.text[l.at:]
	r, size := utf8.DecodeRuneInString(rest)
	kind := symbolToken
	switch {
	case rest == "" || r == ';':
		kind = endToken
	case r == utf8.RuneError && size == 1:
		return token{}, Errorf(start, "this is not UTF-8 text: save the SQL as UTF-8")
	case r == '\'':
		return l.quoted(stringToken, "string")
	case r == '"' || r == '`':
		return l.quoted(quotedToken, "quoted name")
	case isDigit(rest, 0) || r == '.' && isDigit(rest, 1):
		kind, size = numberToken, numberLength(rest)
	case r == '_' || unicode.IsLetter(r):
		kind = wordToken
		if size = strings.IndexFunc(rest, endsWord); size < 0 {
			size = len(rest)
		}
	case len(rest) > 1:
		switch rest[:2] {
		case "<=", ">=", "<>", "!=", "==", "||", "::", "=>", "->":
			size = 2
		}
	}
	l.at += size
	return token{kind: kind, text: rest[:size], start: start, end: l.at}, nil
}

func (l *lexer) skipBlanks() error {
	for {
		rest := strings.TrimLeftFunc(l.text[l.at:], func(r rune) bool { return unicode.IsSpace(r) || r == byteOrderMark })
		l.at = len(l.text) - len(rest)
		switch {
		case strings.HasPrefix(rest, "--"):
			length := strings.IndexAny(rest, "\r\n")
			if length < 0 {
				length = len(rest)
			}
			l.at += length
		case strings.HasPrefix(rest, "/*"):
			length := strings.Index(rest[2:], "*/")
			if length < 0 {
				return Errorf(l.at, "this comment is never closed: add */")
			}
			l.at += length + len("/**/")
		default:
			return nil
		}
	}
}

// quoted reads up to the closing quote. A doubled quote stands for itself.
func (l *lexer) quoted(kind tokenKind, what string) (token, error) {
	start, quote := l.at, l.text[l.at:l.at+1]
	for closed := false; !closed; {
		length := strings.Index(l.text[l.at+1:], quote)
		if length < 0 {
			return token{}, Errorf(start, "this %s is never closed: add %s", what, quote)
		}
		l.at += length + 2
		closed = !strings.HasPrefix(l.text[l.at:], quote)
	}
	text := strings.ReplaceAll(l.text[start+1:l.at-1], quote+quote, quote)
	if !utf8.ValidString(text) {
		return token{}, Errorf(start, "this %s is not UTF-8 text: save the SQL as UTF-8", what)
	}
	return token{kind: kind, text: text, start: start, end: l.at}, nil
}

func endsWord(r rune) bool {
	return r != '_' && r != '$' && !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r)
}

func isDigit(s string, i int) bool { return i < len(s) && '0' <= s[i] && s[i] <= '9' }

func skipDigits(s string, i int) int {
	for isDigit(s, i) {
		i++
	}
	return i
}

func numberLength(s string) int {
	i := skipDigits(s, 0)
	if i < len(s) && s[i] == '.' {
		i = skipDigits(s, i+1)
	}
	if i < len(s) && (s[i] == 'e' || s[i] == 'E') {
		exponent := i + 1
		if exponent < len(s) && (s[exponent] == '+' || s[exponent] == '-') {
			exponent++
		}
		if isDigit(s, exponent) {
			i = skipDigits(s, exponent)
		}
	}
	return i
}
