package decode

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// decimalMark settles numbers such as 1,234 and 1.234.
type decimalMark byte

const (
	unknownMark decimalMark = 0
	// likelyPoint reads 1.234 as a fraction, but still refuses 1,234.
	likelyPoint decimalMark = 1
	commaMark   decimalMark = ','
	pointMark   decimalMark = '.'
)

func otherMark(mark rune) decimalMark {
	switch mark {
	case '.':
		return commaMark
	case ',':
		return pointMark
	}
	return unknownMark
}

// plainNumber appends a number without thousands separators and with a decimal
// point. It also returns the decimal mark that the text proves, if any; mark
// is used only where it proves none.
func plainNumber(to []byte, text string, mark decimalMark) (plain []byte, proved decimalMark, err error) {
	if sign, size := utf8.DecodeRuneInString(text); sign == '-' || sign == '\u2212' {
		to, text = append(to, '-'), text[size:]
	} else if sign == '+' {
		text = text[size:]
	}
	if first := byteAt(text, 0); !isDigit(first) && ((first != '.' && first != ',') || !isDigit(byteAt(text, 1))) {
		return nil, unknownMark, errNotNumber
	}
	var exponent string
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		if text, exponent = text[:e], text[e:]; !isExponent(exponent) {
			return nil, unknownMark, errNotNumber
		}
	}
	whole, fraction, proved, err := cutFraction(text, mark, exponent != "")
	if err != nil {
		return nil, unknownMark, err
	}
	to, separator, ok := appendUngrouped(to, whole)
	if !ok || (fraction != "" && skipDigits(fraction, 0) != len(fraction)) {
		return nil, unknownMark, errNotNumber
	}
	if proved == unknownMark && strings.Count(whole, string(separator)) > 1 {
		proved = otherMark(separator)
	}
	if fraction != "" {
		to = append(append(to, '.'), fraction...)
	}
	return append(to, exponent...), proved, nil
}

func isExponent(text string) bool {
	at := 1
	if sign := byteAt(text, 1); sign == '+' || sign == '-' {
		at++
	}
	return skipDigits(text, at) == len(text)
}

// cutFraction splits a number at its decimal mark, if it has one.
func cutFraction(text string, mark decimalMark, scaled bool) (whole, fraction string, proved decimalMark, err error) {
	last := max(strings.LastIndexByte(text, '.'), strings.LastIndexByte(text, ','))
	if last < 0 || strings.IndexByte(text, text[last]) != last {
		return text, "", unknownMark, nil
	}
	whole, fraction, written := text[:last], text[last+1:], decimalMark(text[last])
	mayGroup := len(fraction) == 3 && !scaled && len(whole) <= 3 && skipDigits(whole, 0) == len(whole) && whole[0] != '0'
	switch {
	case !mayGroup:
		return whole, fraction, written, nil
	case mark == written || (mark == likelyPoint && written == pointMark):
		return whole, fraction, unknownMark, nil
	case mark == otherMark(rune(written)):
		return text, "", unknownMark, nil
	}
	return "", "", unknownMark, errAmbiguousMark
}

// appendUngrouped appends digits that may be grouped by thousands, or by lakhs as in India.
func appendUngrouped(to []byte, text string) (plain []byte, separator rune, ok bool) {
	group := 0
	for _, r := range text {
		if r >= '0' && r <= '9' {
			to = append(to, byte(r))
			group++
			continue
		}
		first := separator == 0 && group >= 1 && group <= 3 && text[0] != '0' && strings.ContainsRune(",.' \u00a0\u202f\u2009\u2019", r)
		if !first && (r != separator || r == 0 || (group != 3 && (group != 2 || r != ','))) {
			return nil, 0, false
		}
		separator, group = r, 0
	}
	if text == "" {
		to = append(to, '0')
	}
	return to, separator, separator == 0 || group == 3
}

// notFinite reads NaN and the infinities.
func notFinite(text string) (float64, bool) {
	switch {
	case isOneOf(text, "nan", "-nan"):
		return math.NaN(), true
	case isOneOf(text, "inf", "+inf", "infinity", "+infinity"):
		return math.Inf(1), true
	case isOneOf(text, "-inf", "-infinity"):
		return math.Inf(-1), true
	}
	return 0, false
}

func parseFloat(text string, mark decimalMark) (float64, error) {
	var room [64]byte
	plain, _, err := plainNumber(room[:0], text, mark)
	if err != nil {
		if f, ok := notFinite(text); ok {
			return f, nil
		}
		return 0, err
	}
	f, err := strconv.ParseFloat(view(plain), 64)
	if err != nil {
		return 0, errNumberRange
	}
	return f, nil
}

// parseInt also takes 12.0 and 1.2e3. It moves the point in the text, so that no digit is rounded.
func parseInt(text string, mark decimalMark) (int64, error) {
	var room [64]byte
	plain, _, err := plainNumber(room[:0], text, mark)
	if err != nil {
		return 0, err
	}
	shift := 0
	if e := strings.IndexAny(view(plain), "eE"); e >= 0 {
		if shift, err = strconv.Atoi(view(plain[e+1:])); err != nil || shift > 1000 || shift < -1000 {
			return 0, errNumberRange
		}
		plain = plain[:e]
	}
	if point := strings.IndexByte(view(plain), '.'); point >= 0 {
		shift -= len(plain) - point - 1
		plain = append(plain[:point], plain[point+1:]...)
	}
	for ; shift < 0 && len(plain) > 0 && plain[len(plain)-1] == '0'; shift++ {
		plain = plain[:len(plain)-1]
	}
	if len(plain) == 0 || view(plain) == "-" {
		return 0, nil
	}
	if shift < 0 {
		return 0, errNotWhole
	}
	for range shift {
		plain = append(plain, '0')
	}
	n, err := strconv.ParseInt(view(plain), 10, 64)
	if errors.Is(err, strconv.ErrRange) {
		return 0, errNumberRange
	}
	return n, err
}
