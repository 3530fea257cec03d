package expr

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/hex"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
)

func textFunctions() table {
	test := func(f func(s, part string) bool) []overload {
		return []overload{def(boolean, total2(func(s, part string) int64 { return bit(f(s, part)) }), varchar, varchar)}
	}
	return table{
		"||":           {def(varchar, buildConcat, printed, printed)},
		"concat":       {def(varchar, buildConcat, printed).repeating()},
		"concat_ws":    {def(varchar, buildJoin, varchar, printed).repeating()},
		"lower":        {def(varchar, unary(mapRunes(unicode.ToLower)), varchar)},
		"upper":        {def(varchar, unary(mapRunes(unicode.ToUpper)), varchar)},
		"length":       {def(bigint, total1(length), varchar)},
		"octet_length": {def(bigint, total1(func(s string) int64 { return int64(len(s)) }), varchar)},
		"trim":         {def(varchar, total2(strings.Trim), varchar, varchar)},
		"ltrim":        {def(varchar, total2(strings.TrimLeft), varchar, varchar)},
		"rtrim":        {def(varchar, total2(strings.TrimRight), varchar, varchar)},
		"substring":    {def(varchar, total2(suffixFrom), varchar, bigint), def(varchar, ternary(substring), varchar, bigint, bigint)},
		"left":         {def(varchar, total2(left), varchar, bigint)},
		"right":        {def(varchar, total2(right), varchar, bigint)},
		"position":     {def(bigint, total2(func(part, s string) int64 { return position(s, part) }), varchar, varchar)},
		"instr":        {def(bigint, total2(position), varchar, varchar)},
		"starts_with":  test(strings.HasPrefix),
		"ends_with":    test(strings.HasSuffix),
		"contains":     test(strings.Contains),
		"replace":      {def(varchar, ternary(replace), varchar, varchar, varchar)},
		"lpad":         {def(varchar, ternary(padding(true)), varchar, bigint, varchar)},
		"rpad":         {def(varchar, ternary(padding(false)), varchar, bigint, varchar)},
		"repeat":       {def(varchar, binary(repeat), varchar, bigint)},
		"reverse":      {def(varchar, unary(reverse), varchar)},
		"split_index":  {def(varchar, ternary(splitIndex), varchar, varchar, bigint)},
		"split_part":   {def(varchar, ternary(splitPart), varchar, varchar, bigint)},
		"split":        {def(document, binary(split), varchar, varchar)},
		"ascii":        {def(bigint, total1(firstCode), varchar)},
		"chr":          {def(varchar, unary(character), bigint)},
		"md5":          {def(varchar, unary(md5Hex), varchar)},
		"sha256":       {def(varchar, unary(sha256Hex), varchar)},
	}
}

func buildConcat(c *call) (node, error) {
	return c.strict(c.nodes, func(out *batch.Vector, args []*batch.Vector) error {
		return joinRows(c.arena, out, nil, args)
	}), nil
}

// buildJoin is CONCAT_WS, which skips NULL values.
func buildJoin(c *call) (node, error) {
	return lenient(func(out *batch.Vector, args []*batch.Vector) error {
		addNulls(out, args[0])
		return joinRows(c.arena, out, args[0], args[1:])
	})(c)
}

func joinRows(a *arena, out, separator *batch.Vector, parts []*batch.Vector) (err error) {
	for i := range out.Texts {
		if out.IsNull(i) {
			continue
		}
		text, first := a.bytes, true
		for _, part := range parts {
			if part.IsNull(i) || a.tooLong(text) {
				continue
			}
			if separator != nil && !first {
				text = append(text, separator.Texts[i]...)
			}
			text, first = append(text, part.Texts[i]...), false
		}
		if out.Texts[i], err = a.keep(text); err != nil {
			return err
		}
	}
	return nil
}

func mapRunes(f func(rune) rune) func(*arena, string) (string, error) {
	var ascii [utf8.RuneSelf]byte
	for c := range ascii {
		ascii[c] = byte(f(rune(c)))
	}
	return func(a *arena, s string) (string, error) {
		text := a.bytes
		for _, r := range s {
			if r < utf8.RuneSelf {
				text = append(text, ascii[r])
			} else {
				text = utf8.AppendRune(text, f(r))
			}
		}
		return a.keep(text)
	}
}

func length(s string) int64 { return int64(utf8.RuneCountInString(s)) }

func left(s string, n int64) string {
	if n >= int64(len(s)) {
		return s
	}
	for i := range s {
		if n <= 0 {
			return s[:i]
		}
		n--
	}
	return s
}

func right(s string, n int64) string {
	start := len(s)
	for ; n > 0 && start > 0; n-- {
		_, size := utf8.DecodeLastRuneInString(s[:start])
		start -= size
	}
	return s[start:]
}

// suffixFrom counts from 1, or from the end if start is negative.
func suffixFrom(s string, start int64) string {
	switch {
	case start >= 0:
		return s[len(left(s, start-1)):]
	case start < -length(s):
		return ""
	}
	return right(s, -start)
}

func substring(_ *arena, s string, start, n int64) (string, error) {
	if n < 0 {
		return "", errNull
	}
	return left(suffixFrom(s, start), n), nil
}

func position(s, part string) int64 {
	i := strings.Index(s, part)
	if i < 0 {
		return 0
	}
	return length(s[:i]) + 1
}

func replace(a *arena, s, old, with string) (string, error) {
	before, after, found := strings.Cut(s, old)
	if !found || old == "" {
		return s, nil
	}
	text := a.bytes
	for found && !a.tooLong(text) {
		text = append(append(text, before...), with...)
		before, after, found = strings.Cut(after, old)
	}
	return a.keep(append(text, before...))
}

func padding(onLeft bool) func(*arena, string, int64, string) (string, error) {
	return func(a *arena, s string, n int64, pad string) (string, error) {
		if n < 0 || pad == "" {
			return "", errNull
		}
		missing := n - length(s)
		if missing <= 0 {
			return left(s, n), nil
		}
		before, after := s, ""
		if onLeft {
			before, after = "", s
		}
		text := a.bytes
		text = append(text, before...)
		for step := length(pad); missing > 0 && !a.tooLong(text); missing -= step {
			text = append(text, left(pad, missing)...)
		}
		return a.keep(append(text, after...))
	}
}

func repeat(a *arena, s string, n int64) (string, error) {
	if s == "" {
		return "", nil
	}
	if n > int64(maxText/len(s)) {
		return "", errLongText
	}
	text := a.bytes
	for range n {
		text = append(text, s...)
	}
	return a.keep(text)
}

func reverse(a *arena, s string) (string, error) {
	text := a.bytes
	for s != "" {
		r, size := utf8.DecodeLastRuneInString(s)
		text, s = utf8.AppendRune(text, r), s[:len(s)-size]
	}
	return a.keep(text)
}

// splitIndex counts from 0. An empty separator parts the characters.
func splitIndex(_ *arena, s, separator string, index int64) (string, error) {
	for part := range strings.SplitSeq(s, separator) {
		if index == 0 {
			return part, nil
		}
		index--
	}
	return "", errNull
}

// splitPart counts from 1, or from the end, and gives empty text out of range.
func splitPart(a *arena, s, separator string, n int64) (string, error) {
	if n < 0 && separator == "" {
		n += length(s) + 1
	} else if n < 0 {
		n += int64(strings.Count(s, separator)) + 2
	}
	if n <= 0 {
		return "", nil
	}
	part, _ := splitIndex(a, s, separator, n-1)
	return part, nil
}

func split(a *arena, s, separator string) (string, error) {
	text, comma := a.bytes, ""
	text = append(text, '[')
	for part := range strings.SplitSeq(s, separator) {
		text, comma = format.AppendJSONString(append(text, comma...), part), ","
	}
	return a.keep(append(text, ']'))
}

func firstCode(s string) int64 {
	for _, r := range s {
		return int64(r)
	}
	return 0
}

func character(a *arena, code int64) (string, error) {
	if code < 0 || code > math.MaxInt32 || !utf8.ValidRune(rune(code)) {
		return "", errNull
	}
	return a.keep(utf8.AppendRune(a.bytes, rune(code)))
}

func md5Hex(a *arena, s string) (string, error) {
	sum := md5.Sum(readOnly(s))
	return a.keep(hex.AppendEncode(a.bytes, sum[:]))
}

func sha256Hex(a *arena, s string) (string, error) {
	sum := sha256.Sum256(readOnly(s))
	return a.keep(hex.AppendEncode(a.bytes, sum[:]))
}
