package decode

import (
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The skip functions check one piece of JSON that starts at at, and return
// where it ends, or one of these.
const (
	malformed = -1
	tooDeep   = -2
)

func isDigit(b byte) bool { return b-'0' <= 9 }

// byteAt returns 0 past the end of text.
func byteAt(text string, at int) byte {
	if uint(at) < uint(len(text)) {
		return text[at]
	}
	return 0
}

func skipSpace(text string, at int) int {
	for at < len(text) && text[at] <= ' ' && (text[at] == ' ' || text[at] == '\n' || text[at] == '\t' || text[at] == '\r') {
		at++
	}
	return at
}

func skipValue(text string, at, depth int) int {
	switch b := byteAt(text, at); {
	case b == '"':
		return skipString(text, at)
	case isDigit(b) || (b == '-' && byteAt(text, at+1) != 'I'):
		return skipNumber(text, at)
	case b == '{' || b == '[':
		return skipNested(text, at, depth+1)
	}
	for _, literal := range [...]string{"null", "true", "false"} {
		if strings.HasPrefix(text[at:], literal) {
			return at + len(literal)
		}
	}
	// Python writes these. They are taken as a row's own fields only, so that JSON columns stay valid.
	for _, literal := range [...]string{"NaN", "Infinity", "-Infinity"} {
		if depth == 0 && strings.HasPrefix(text[at:], literal) {
			return at + len(literal)
		}
	}
	return malformed
}

func skipString(text string, at int) int {
	for at++; ; {
		for ; at+8 <= len(text); at += 8 {
			// Only the lowest bit of found is exact, and only that is used.
			w := word(text, at)
			if found := ((w ^ '"'*ones - ones) | (w ^ '\\'*ones - ones) | (w - ' '*ones)) &^ w & highs; found != 0 {
				at += bits.TrailingZeros64(found) >> 3
				break
			}
		}
		switch b := byteAt(text, at); {
		case b == '"':
			return at + 1
		case b < ' ':
			return malformed
		case b != '\\':
			at++
		case strings.IndexByte(`"\/bfnrt`, byteAt(text, at+1)) >= 0:
			at += 2
		case escapedUnit(text[at:]) >= 0:
			at += len(`\u0000`)
		default:
			return malformed
		}
	}
}

// escapedUnit returns the code unit of the \u escape that starts text, or -1.
func escapedUnit(text string) rune {
	if len(text) < len(`\u0000`) || text[:2] != `\u` {
		return -1
	}
	unit, err := strconv.ParseUint(text[2:6], 16, 16)
	if err != nil {
		return -1
	}
	return rune(unit)
}

// skipDigits passes over one or more digits.
func skipDigits(text string, at int) int {
	if !isDigit(byteAt(text, at)) {
		return malformed
	}
	for isDigit(byteAt(text, at)) {
		at++
	}
	return at
}

func skipNumber(text string, at int) int {
	if text[at] == '-' {
		at++
	}
	if byteAt(text, at) == '0' {
		at++
	} else {
		at = skipDigits(text, at)
	}
	if byteAt(text, at) == '.' {
		at = skipDigits(text, at+1)
	}
	if byteAt(text, at)|0x20 == 'e' {
		if sign := byteAt(text, at+1); sign == '+' || sign == '-' {
			at++
		}
		at = skipDigits(text, at+1)
	}
	return at
}

func skipNested(text string, at, depth int) int {
	_, end := scanNested(nil, false, text, at, depth)
	return end
}

// member is a field of an object, whose key leaves out the quotes, or an element of an array.
type member struct{ key, value span }

// scanNested checks an object or array and, if keep is set, appends its members.
func scanNested(members []member, keep bool, text string, at, depth int) ([]member, int) {
	if depth > MaxDepth {
		return members, tooDeep
	}
	closing := text[at] + ('}' - '{') // brackets are as far apart as braces
	if at = skipSpace(text, at+1); byteAt(text, at) == closing {
		return members, at + 1
	}
	for {
		var key span
		if closing == '}' {
			if key, at = scanKey(text, at); at < 0 {
				return members, at
			}
		}
		end := skipValue(text, at, depth)
		if end < 0 {
			return members, end
		}
		if keep {
			members = append(members, member{key, span{int32(at), int32(end)}})
		}
		switch at = skipSpace(text, end); byteAt(text, at) {
		case closing:
			return members, at + 1
		case ',':
			at = skipSpace(text, at+1)
		default:
			return members, malformed
		}
	}
}

// scanKey returns a key and where its value starts.
func scanKey(text string, at int) (key span, value int) {
	if byteAt(text, at) != '"' {
		return key, malformed
	}
	end := skipString(text, at)
	if end < 0 {
		return key, end
	}
	colon := skipSpace(text, end)
	if byteAt(text, colon) != ':' {
		return key, malformed
	}
	return span{int32(at + 1), int32(end - 1)}, skipSpace(text, colon+1)
}

// scanRow appends the members of the object that fills text from at on.
func scanRow(members []member, text string, at int) ([]member, error) {
	// Files that were joined keep their byte order marks.
	if strings.HasPrefix(text[at:], "\ufeff") {
		at += len("\ufeff")
	}
	if at = skipSpace(text, at); byteAt(text, at) != '{' {
		return members, errNotObject
	}
	found, end := scanNested(members, true, text, at, 0)
	switch {
	case end == tooDeep:
		return found[:0], errTooDeep
	case end < 0 || skipSpace(text, end) != len(text):
		return found[:0], errNotJSON
	}
	return found, nil
}

// appendUnescaped appends the text between the quotes of a string that has been checked.
func appendUnescaped(to []byte, text string) []byte {
	for {
		n := strings.IndexByte(text, '\\')
		if n < 0 {
			return append(to, text...)
		}
		to, text = append(to, text[:n]...), text[n:]
		if short := strings.IndexByte(`"\/bfnrt`, text[1]); short >= 0 {
			to, text = append(to, "\"\\/\b\f\n\r\t"[short]), text[2:]
			continue
		}
		r := escapedUnit(text)
		text = text[len(`\u0000`):]
		if pair := utf16.DecodeRune(r, escapedUnit(text)); pair != utf8.RuneError {
			r, text = pair, text[len(`\u0000`):]
		}
		to = utf8.AppendRune(to, r)
	}
}
