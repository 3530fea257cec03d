package expr

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The functions here walk text that was checked to be JSON when it was read. On
// anything else, which only a peer could send, they end without a panic.

const jsonNull = "null"

func validJSON(s string) bool { return json.Valid(readOnly(s)) }

// Elements appends the raw elements of a JSON array to into[:0], and reports
// whether it was an array. They share the array's memory.
func Elements(array string, into []string) ([]string, bool) {
	into = into[:0]
	items, ok := enter(array, '[')
	for item := items.next(); item != ""; item = items.next() {
		into = append(into, item)
	}
	return into, ok
}

// members is what remains of an array, or of an object, whose keys and values
// then alternate.
type members struct{ rest string }

func enter(value string, bracket byte) (members, bool) {
	value = strings.TrimSpace(value)
	if value == "" || value[0] != bracket {
		return members{}, false
	}
	return members{value[1:]}, true
}

func isSeparator(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

// next returns the next raw value, and nothing at the end.
func (m *members) next() string {
	s := m.rest
	for s != "" && isSeparator(s[0]) {
		s = s[1:]
	}
	end := valueEnd(s)
	m.rest = s[end:]
	return s[:end]
}

func valueEnd(s string) int {
	depth := 0
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"':
			if i = closingQuote(s, i); depth == 0 {
				return min(i+1, len(s))
			}
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			if depth <= 1 {
				return i + depth
			}
			depth--
		case depth == 0 && isSeparator(c):
			return i
		}
	}
	return len(s)
}

func closingQuote(s string, opening int) int {
	for i := opening + 1; i < len(s); i++ {
		switch s[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return len(s)
}

// jsonText gives the content of a JSON string, and any other value as it is.
func jsonText(a *arena, value string) (string, error) {
	if value == jsonNull {
		return "", errNull
	}
	if len(value) < 2 || value[0] != '"' {
		return value, nil
	}
	content := value[1 : len(value)-1]
	if !strings.Contains(content, `\`) {
		return content, nil
	}
	return a.keep(appendUnescaped(a.bytes, content))
}

func appendUnescaped(to []byte, s string) []byte {
	for {
		plain, escaped, _ := strings.Cut(s, `\`)
		to = append(to, plain...)
		if escaped == "" {
			return to
		}
		c := escaped[0]
		s = escaped[1:]
		if c != 'u' {
			if i := strings.IndexByte("bfnrt", c); i >= 0 {
				c = "\b\f\n\r\t"[i]
			}
			to = append(to, c)
			continue
		}
		var r rune
		r, s = cutHex(s)
		if after, found := strings.CutPrefix(s, `\u`); found {
			low, rest := cutHex(after)
			if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
				r, s = pair, rest
			}
		}
		to = utf8.AppendRune(to, r)
	}
}

func cutHex(s string) (r rune, rest string) {
	if len(s) >= 4 {
		if n, err := strconv.ParseUint(s[:4], 16, 16); err == nil {
			return rune(n), s[4:]
		}
	}
	return utf8.RuneError, s
}
